#include "worker/model/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <fmt/format.h>

#include "worker/attention/attention.h"

namespace ropewalk {

Decoder::Decoder(const Settings& settings, int64_t length, at::Device device, ParameterSource source)
    : shape_(settings),
      compute_type_(shape_.is_bf16 ? at::kBFloat16 : at::kFloat),
      parameters_(std::move(source)) {
  const int64_t dim = shape_.dim;
  parameters_.begin_group();
  embedding_ = parameters_.add("embedding", {kByteVocabulary, dim});
  position_ = make_position_encoding({settings, shape_, length, device, parameters_});
  for (int64_t layer = 0; layer < shape_.layers; ++layer) {
    parameters_.begin_group();
    const auto add = [&](const char* name, at::IntArrayRef shape) {
      return parameters_.add(fmt::format("blocks.{}.{}", layer, name), shape);
    };
    blocks_.push_back({add("attention_norm", {dim}), add("qkv", {shape_.qkv_dim(), dim}),
                       add("out", {dim, dim}), add("ffn_norm", {dim}),
                       add("gate_up", {2 * shape_.ffn_dim, dim}), add("down", {dim, shape_.ffn_dim})});
  }
  parameters_.begin_group();
  norm_ = parameters_.add("norm", {dim});
  head_ = parameters_.add("head", {kByteVocabulary, dim});
}

Tensor Decoder::normalize(const Tensor& x, const Tensor& gain) const {
  return at::rms_norm(x, {shape_.dim}, gain, 1e-5);
}

Tensor Decoder::project(const Tensor& x, const Tensor& weight) const {
  return at::linear(x.to(compute_type_), weight.to(compute_type_));
}

Tensor Decoder::embed(const Tensor& tokens) const {
  return position_->embed(at::embedding(embedding_, tokens));
}

Tensor Decoder::block(int64_t layer, const Tensor& x) const {
  const Block& weights = blocks_.at(layer);
  const std::vector<Tensor> qkv = project(normalize(x, weights.attention_norm), weights.qkv)
                                      .unflatten(2, {-1, shape_.head_dim()})
                                      .transpose(1, 2)
                                      .split_with_sizes({shape_.heads, shape_.kv_heads, shape_.kv_heads}, 1);
  const Tensor mixed =
      attend(position_->transform(qkv[0]), position_->transform(qkv[1]), qkv[2], position_->bias());
  const Tensor attended = x + project(mixed.transpose(1, 2).flatten(2), weights.out);
  const std::vector<Tensor> gate_up =
      project(normalize(attended, weights.ffn_norm), weights.gate_up).chunk(2, 2);
  return attended + project(at::silu(gate_up[0]) * gate_up[1], weights.down);
}

Tensor Decoder::score(const Tensor& x, const Tensor& targets) const {
  const Tensor logits = project(normalize(x, norm_), head_).to(at::kFloat);
  return at::cross_entropy_loss(logits.flatten(0, 1), targets.flatten(), {}, at::Reduction::None)
      .view(targets.sizes());
}

Tensor Decoder::losses(const Tensor& windows) const {
  Tensor x = embed(inputs_of(windows));
  for (int64_t layer = 0; layer < layers(); ++layer) x = block(layer, x);
  return score(x, targets_of(windows));
}

}  // namespace ropewalk
