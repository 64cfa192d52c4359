#include "worker/position/encoding.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include "support/errors.h"

namespace ropewalk {

std::unique_ptr<PositionEncoding> make_position_encoding(const EncodingSetup& setup) {
  const std::string name = setup.settings.word("position.encoding");
  if (name == "none") return std::make_unique<PositionEncoding>();
  if (name == "learned") return make_learned(setup);
  if (name == "sinusoidal") return make_sinusoidal(setup);
  if (name == "rope") return make_rope(setup);
  if (name == "alibi") return make_alibi(setup);
  fail("no position encoding is named {}", name);
}

Tensor angle_table(int64_t length, const std::vector<double>& frequencies) {
  return at::arange(length, at::kDouble).outer(at::tensor(frequencies, at::kDouble));
}

}  // namespace ropewalk
