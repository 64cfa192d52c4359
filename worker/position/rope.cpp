#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "schema/rope_scaling.h"
#include "worker/position/encoding.h"

namespace ropewalk {
namespace {

// Pairs slot i with slot i + d/2, as transformers' Llama does. The tables and the rotation stay in fp32.
class Rope : public PositionEncoding {
 public:
  explicit Rope(const EncodingSetup& setup) {
    const RopeSpectrum spectrum = rope_spectrum(setup.shape.head_dim(), setup.settings);
    const Tensor angles = angle_table(setup.length, spectrum.frequencies);
    const Tensor cos = (angles.cos() * spectrum.attention_factor).to(setup.device, at::kFloat);
    const Tensor sin = (angles.sin() * spectrum.attention_factor).to(setup.device, at::kFloat);
    cos_ = at::cat({cos, cos}, 1);
    signed_sin_ = at::cat({-sin, sin}, 1);
  }

  Tensor transform(const Tensor& x) const override {
    const int64_t length = x.size(2);
    const Tensor wide = x.to(at::kFloat);
    const Tensor partners = wide.unflatten(3, {2, -1}).flip(3).flatten(3);
    return (wide * cos_.narrow(0, 0, length))
        .addcmul(partners, signed_sin_.narrow(0, 0, length))
        .to(x.scalar_type());
  }

 private:
  Tensor cos_;
  Tensor signed_sin_;
};

}  // namespace

std::unique_ptr<PositionEncoding> make_rope(const EncodingSetup& setup) {
  return std::make_unique<Rope>(setup);
}

}  // namespace ropewalk
