#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/log_sigmoid.h>

#include "worker/position/encoding.h"

namespace ropewalk {
namespace {

// The Forgetting Transformer: each token has a gate for each head, and a logit gains the logarithms of the
// gates that lie after its key, up to its query.
class Fox : public PositionEncoding {
 public:
  Fox(const position::Fox& spec, const EncodingSetup& setup)
      : gate_(setup.add_per_layer("gate", {setup.shape.heads, setup.shape.dim})),
        gate_bias_(setup.add_per_layer("gate.bias", {setup.shape.heads},
                                       Initializer::constant(spec.initial_bias))) {}

  Tensor key_features(int64_t layer, const Tensor& input) const override {
    return at::log_sigmoid(at::linear(input.to(at::kFloat), gate_[layer], gate_bias_[layer])).transpose(1, 2);
  }

  void apply(int64_t /*layer*/, Attention& attention) const override {
    attention.gate_sums = attention.key_features.cumsum(2, at::kDouble);
  }

 private:
  std::vector<Tensor> gate_;
  std::vector<Tensor> gate_bias_;
};

}  // namespace

std::unique_ptr<PositionEncoding> make_encoding(const position::Fox& spec, const EncodingSetup& setup) {
  return std::make_unique<Fox>(spec, setup);
}

}  // namespace ropewalk
