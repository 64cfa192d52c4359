#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linear.h>

#include <cmath>

#include "worker/position/encoding.h"

namespace ropewalk {
namespace {

// Fire (Li et al. 2024) adds a small network's output for the distance, measured against the query's position
// or a threshold.
class Fire : public PositionEncoding {
 public:
  Fire(const position::Fire& spec, const EncodingSetup& setup)
      : first_threshold_(spec.first_threshold),
        c_(setup.add_per_layer("c", {1}, Initializer::constant(0.1))),
        threshold_(setup.add_per_layer("threshold", {1}, Initializer::constant(1))),
        hidden_(setup.add_per_layer("hidden", {kHiddenUnits, 1}, Initializer::uniform(-1, 1))),
        hidden_bias_(setup.add_per_layer("hidden.bias", {kHiddenUnits}, Initializer::uniform(-1, 1))),
        out_(setup.add_per_layer(
            "out", {setup.shape.heads, kHiddenUnits},
            Initializer::uniform(-1 / std::sqrt(kHiddenUnits), 1 / std::sqrt(kHiddenUnits)))),
        out_bias_(setup.add_per_layer("out.bias", {setup.shape.heads}, Initializer::constant(0))) {}

  void apply(int64_t layer, Attention& attention) const override {
    attention.block_bias = [this, layer](const AttentionBlock& block) {
      const Tensor relative = squash(layer, block.distances()) / normalizers(layer, block);
      const Tensor hidden = at::linear(relative.unsqueeze(2), hidden_[layer], hidden_bias_[layer]).relu();
      return at::linear(hidden, out_[layer], out_bias_[layer]).permute({2, 0, 1});
    };
    // The output's bias is one more unit, which is always 1.
    attention.curve = [this, layer](const AttentionBlock& block) {
      return fused::Curve{squash(layer, block.key_positions() - block.first_key),
                          normalizers(layer, block).flatten().reciprocal(),
                          at::constant_pad_nd(hidden_[layer].flatten(), {0, 1}, 0),
                          at::constant_pad_nd(hidden_bias_[layer], {0, 1}, 1),
                          at::cat({out_[layer], out_bias_[layer].unsqueeze(1)}, 1)};
    };
  }

 private:
  static constexpr int64_t kHiddenUnits = position::Fire::kHiddenUnits;

  Tensor squash(int64_t layer, const Tensor& x) const { return (c_[layer] * x).abs().log1p(); }

  // Returns what the squashed distances are divided by, as [queries, 1].
  Tensor normalizers(int64_t layer, const AttentionBlock& block) const {
    // It is learned as a multiple of its first value, so that steps of Adam's size can move it.
    const Tensor threshold = (threshold_[layer] * first_threshold_).abs();
    return squash(layer, block.query_positions().to(at::kFloat).maximum(threshold)) + 1e-6;
  }

  double first_threshold_;
  std::vector<Tensor> c_, threshold_, hidden_, hidden_bias_, out_, out_bias_;
};

}  // namespace

std::unique_ptr<PositionEncoding> make_encoding(const position::Fire& spec, const EncodingSetup& setup) {
  return std::make_unique<Fire>(spec, setup);
}

}  // namespace ropewalk
