// The decoder's parameters, and its forward pass from the embedding through the blocks to the loss.
#include "worker/model/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "schema/huggingface/tensor_rules.h"
#include "worker/model/experts.h"
#include "worker/tensors/job_thread.h"

namespace ropewalk {
namespace {

fused::Activation activation_named(const std::string& name) {
  using enum fused::Activation;
  return name == "silu" ? kSilu : name == "relu" ? kRelu : name == "gelu_tanh" ? kGeluTanh : kGelu;
}

// An encoding's terms are for all of the model's `heads`. This keeps those of the heads that q has.
void keep_own_heads(Attention& attention, int64_t heads) {
  const int64_t count = attention.q.size(1);
  if (count == heads) return;
  const auto own = [=, first = attention.first_head](const Tensor& x, int64_t dim) {
    return x.defined() && x.size(dim) == heads ? x.narrow(dim, first, count) : x;
  };
  for (Tensor* by_head : {&attention.bias, &attention.slopes, &attention.sink_logits})
    *by_head = own(*by_head, 0);
  attention.gate_sums = own(attention.gate_sums, 1);
  if (attention.block_bias)
    attention.block_bias = [own, all = attention.block_bias](const AttentionBlock& block) {
      return own(all(block), -3);
    };
  if (attention.curve)
    attention.curve = [own, all = attention.curve](const AttentionBlock& block) {
      fused::Curve curve = all(block);
      curve.gains = own(curve.gains, 0);
      return curve;
    };
}

}  // namespace

Decoder::Decoder(const ModelSpec& spec, int64_t length, at::Device device, ParameterSource source)
    : shape_(spec.shape),
      compute_type_(type_of(spec.precision)),
      activation_(activation_named(shape_.activation)),
      has_finetuned_matrices_(spec.has_finetuned_matrices()),
      lora_(spec.lora),
      length_(length),
      parameters_(std::move(source)) {
  const int64_t positions = std::max(length, spec.positions.range);
  if (const std::vector<double> gains = spec.query_scale.gains(positions); !gains.empty())
    query_gains_ = at::tensor(gains, at::kDouble).unsqueeze(1).to(device, at::kFloat);
  if (spec.positions.kind == PositionDraw::Kind::kRandom && length < positions) {
    Random random{length};
    drawn_positions_ = at::tensor(spec.positions.draw(length, random), at::kLong).unsqueeze(0).to(device);
  }
  const int64_t dim = shape_.dim;
  parameters_.begin_group();
  embedding_ = parameters_.add("embedding", {shape_.vocabulary, dim});
  embedding_norm_ = add_norm("embedding_norm", shape_.norms_embedding, dim, shape_.has_norm_bias);
  const EncodingSetup setup{shape_, spec.precision, positions, device, parameters_};
  position_ = make_position_encoding(spec.encoding, setup);
  modules_ = Modules(spec, setup);
  for (int64_t layer = 0; layer < shape_.layers; ++layer) {
    parameters_.begin_group();
    blocks_.push_back(add_block(fmt::format("blocks.{}.", layer)));
  }
  parameters_.begin_group();
  norm_ = add_norm("norm", true, dim, shape_.has_norm_bias);
  head_ = shape_.is_tied ? Layer{embedding_}
                         : add_projection("head", shape_.vocabulary, dim, shape_.has_head_bias);
  parameters_.close();
}

Decoder::Layer Decoder::add_norm(const std::string& name, bool is_present, int64_t size, bool has_bias) {
  if (!is_present) return {};
  return {parameters_.add(name, {size}, Initializer::constant(1)),
          has_bias ? parameters_.add(name + ".bias", {size}, Initializer::constant(0)) : Tensor()};
}

Decoder::Layer Decoder::add_projection(const std::string& name, int64_t outputs, int64_t inputs,
                                       bool has_bias) {
  return {parameters_.add(name, {outputs, inputs}),
          has_bias ? parameters_.add(name + ".bias", {outputs}, Initializer::constant(0)) : Tensor()};
}

// The adapters start as PEFT's do, with a product of 0.
Decoder::Layer Decoder::add_adapted(const std::string& name, const std::vector<int64_t>& module_rows,
                                    int64_t inputs, bool has_bias) {
  const int64_t outputs = std::reduce(module_rows.begin(), module_rows.end());
  Layer layer = add_projection(name, outputs, inputs, has_bias);
  if (!lora_) return layer;
  const double bound = 1 / std::sqrt(inputs);
  layer.adapters = {
      parameters_.add(name + std::string(Lora::kA), {std::ssize(module_rows) * lora_->rank, inputs},
                      Initializer::uniform(-bound, bound)),
      parameters_.add(name + std::string(Lora::kB), {outputs, lora_->rank}, Initializer::constant(0)),
      module_rows, lora_->scale()};
  return layer;
}

Decoder::Block Decoder::add_block(const std::string& prefix) {
  const ModuleRows rows = module_rows(shape_);
  const int64_t dim = shape_.dim;
  const auto norm = [&](const char* name, bool is_present) {
    return add_norm(prefix + name, is_present, dim, shape_.has_norm_bias);
  };
  const auto head_norm = [&](const char* name, int64_t heads) {
    return add_norm(prefix + name, shape_.has_qk_norm,
                    (shape_.norms_heads_together ? heads : 1) * shape_.head_dim, false);
  };
  const int64_t mixed = shape_.heads * shape_.head_dim;
  const std::string up = shape_.is_gated ? "gate_up" : "up";
  const bool has_bias = shape_.has_ffn_bias;
  Block block{.attention_norm = norm("attention_norm", shape_.norms_inputs),
              .qkv = add_adapted(prefix + "qkv", rows.qkv, dim, shape_.has_qkv_bias),
              .q_norm = head_norm("q_norm", shape_.heads),
              .k_norm = head_norm("k_norm", shape_.kv_heads),
              .gate = shape_.has_attention_gate ? add_projection(prefix + "attention_gate", mixed, dim, false)
                                                : Layer{},
              .out = add_adapted(prefix + "out", {dim}, mixed, shape_.has_out_bias),
              .attention_output_norm = norm("attention_output_norm", shape_.norms_outputs),
              .sink_logits = shape_.has_attention_sinks
                                 ? parameters_.add(prefix + "sinks", {shape_.heads}, Initializer::constant(0))
                                 : Tensor(),
              .ffn_norm = norm("ffn_norm", shape_.norms_inputs && !shape_.shares_norm),
              .router = shape_.experts > 0 ? add_projection(prefix + "router", shape_.experts, dim, has_bias)
                                           : Layer{},
              .ffn_output_norm = norm("ffn_output_norm", shape_.norms_outputs)};
  if (shape_.experts == 0)
    block.experts = {{add_adapted(prefix + up, rows.up, dim, has_bias),
                      add_adapted(prefix + "down", {dim}, shape_.ffn_dim, has_bias)}};
  for (int64_t expert = 0; expert < shape_.experts; ++expert) {
    const std::string own = fmt::format("{}experts.{}.", prefix, expert);
    block.experts.push_back({add_projection(own + up, shape_.up_dim(), dim, has_bias),
                             add_projection(own + "down", dim, shape_.ffn_dim, has_bias)});
  }
  return block;
}

void Decoder::cast_weights() {
  if (!acts_as_gpu(embedding_) || compute_type_ == at::kFloat ||
      !job_thread().allowed.contains(FastPath::kRowKernels))
    return;
  const at::NoGradGuard no_grad;
  std::vector<Layer*> projections = {&head_};
  for (Block& block : blocks_) {
    projections.insert(projections.end(), {&block.qkv, &block.out});
    if (shape_.has_attention_gate) projections.push_back(&block.gate);
    for (FeedForward& expert : block.experts)
      projections.insert(projections.end(), {&expert.up, &expert.down});
  }
  std::vector<Tensor> weights;
  std::vector<Tensor> copies;
  for (Layer* layer : projections) {
    if (!layer->weight.requires_grad()) continue;
    if (!layer->narrow.defined())
      layer->narrow = at::empty(layer->weight.sizes(), layer->weight.options().dtype(compute_type_));
    weights.push_back(layer->weight);
    copies.push_back(layer->narrow);
  }
  if (!weights.empty()) at::_foreach_copy_(copies, weights);
}

fused::Normalized Decoder::add_and_normalize(const Tensor& x, const Tensor& update, const Layer& norm,
                                             at::ScalarType type) const {
  if (!norm.weight.defined()) {
    const Tensor sum = Residual{x, update}.sum();
    return {sum, sum.to(type)};
  }
  return fused::add_and_normalize(x, update,
                                  {norm.weight, norm.bias, shape_.norm_epsilon, shape_.has_layer_norm}, type);
}

Tensor Decoder::normalize(const Tensor& x, const Layer& norm, at::ScalarType type) const {
  return norm.weight.defined() ? add_and_normalize(x, {}, norm, type).y : x;
}

Tensor Decoder::normalize_heads(const Tensor& x, const Layer& norm) const {
  if (!norm.weight.defined()) return x.transpose(1, 2);
  const Tensor rows = shape_.norms_heads_together ? x.flatten(2) : x;
  return fused::add_and_normalize(rows, {}, {norm.weight, {}, shape_.norm_epsilon}, compute_type_)
      .y.view(x.sizes())
      .transpose(1, 2);
}

Tensor Decoder::as_update(const Tensor& output, const Layer& norm) const {
  const Tensor update = normalize(output, norm);
  return shape_.residual_scale == 1 ? update : update.to(at::kFloat) * shape_.residual_scale;
}

Tensor Decoder::project(const Tensor& x, const Layer& projection) const {
  const Tensor input = x.to(compute_type_);
  if (const Adapters& adapters = projection.adapters; adapters.a.defined()) {
    const Tensor rows = input.flatten(0, -2);
    const Tensor change =
        fused::linear(fused::linear(rows, adapters.a, Tensor()), adapters.scaled_b(), projection.bias);
    // The change joins the product's sum before that is rounded. Added afterwards, a small one would be lost.
    return fused::linear(rows, projection.weight, change).unflatten(0, x.sizes().slice(0, x.dim() - 1));
  }
  if (projection.narrow.defined())
    return fused::narrow_linear(input, projection.weight, projection.narrow, projection.bias);
  if (has_finetuned_matrices_ && !projection.weight.requires_grad())
    return fused::unrounded_linear(input, projection.weight, projection.bias, compute_type_)
        .to(compute_type_);
  return fused::linear(input, projection.weight, projection.bias);
}

Tensor Decoder::embed(const Tensor& tokens, Positions positions) const {
  if (!positions.ids.defined() && drawn_positions_.defined())
    positions.ids = drawn_positions_.narrow(1, positions.first, tokens.size(1));
  Tensor x = fused::embed(embedding_, tokens);
  if (shape_.embedding_scale != 1) x = x * shape_.embedding_scale;
  return normalize(modules_.embed(position_->embed(x, positions), positions), embedding_norm_);
}

Tensor Decoder::attention(int64_t layer, const Tensor& input, const AttentionHook& hook) const {
  const Block& weights = blocks_.at(layer);
  Tensor projected = project(input, weights.qkv);
  if (shape_.qkv_clip > 0) projected = projected.clamp(-shape_.qkv_clip, shape_.qkv_clip);
  const std::vector<Tensor> qkv = projected.unflatten(2, {-1, shape_.head_dim})
                                      .split_with_sizes({shape_.heads, shape_.kv_heads, shape_.kv_heads}, 2);
  Attention attention{
      .q = normalize_heads(qkv[0], weights.q_norm),
      .k = normalize_heads(qkv[1], weights.k_norm),
      .v = qkv[2].transpose(1, 2),
      .scale = shape_.attention_scale > 0 ? shape_.attention_scale : 1 / std::sqrt(shape_.head_dim),
      .cap = shape_.attention_cap,
      .window = shape_.layer_kinds[layer] == 'L' ? shape_.window : 0,
      .sink_logits = weights.sink_logits,
      .key_features = position_->key_features(layer, input),
      .layer_input = modules_.has(ModuleMethod::kQueriesAndKeys) ? input.unsqueeze(1) : Tensor()};
  Tensor mixed = (hook ? hook : plain_attention())(layer, std::move(attention)).transpose(1, 2).flatten(2);
  if (shape_.has_attention_gate) mixed = mixed * project(input, weights.gate).sigmoid();
  return as_update(project(mixed, weights.out), weights.attention_output_norm);
}

AttentionHook Decoder::plain_attention() const {
  return [this](int64_t layer, Attention attention) {
    return attend(with_positions(layer, std::move(attention)));
  };
}

AttentionHook Decoder::by_token(const Positions& positions, AttentionHook hook) const {
  if (!modules_.has(ModuleMethod::kQueriesAndKeys) || modules_.mixes_tokens(ModuleMethod::kQueriesAndKeys))
    return hook;
  return [this, positions, hook = std::move(hook)](int64_t layer, Attention attention) {
    modules_.change_queries_and_keys(layer, attention, positions);
    return hook(layer, std::move(attention));
  };
}

Attention Decoder::with_positions(int64_t layer, Attention attention) const {
  if (attention.layer_input.defined())
    modules_.change_queries_and_keys(layer, attention, key_positions(attention));
  if (!attention.positions.defined() && drawn_positions_.defined())
    attention.positions = drawn_positions_.slice(1, attention.first_key, attention.end());
  if (query_gains_.defined())
    attention.q =
        (attention.q * query_positions(attention).rows_of(query_gains_, attention.q.size(2)).unsqueeze(-3))
            .to(compute_type_);
  position_->apply(layer, attention);
  modules_.add_terms(layer, attention);
  keep_own_heads(attention, shape_.heads);
  // A module's bias may differ between layers, and so may all that follows from it.
  if (attention.q.size(2) == length_ && !modules_.has(ModuleMethod::kBias)) attention.constants = constants_;
  return attention;
}

Tensor Decoder::pass_through(const Tensor& x, const FeedForward& expert) const {
  const Tensor wide = project(x, expert.up);
  return project(shape_.activation == "clamped_silu"
                     ? clamped_swiglu(wide)
                     : (shape_.is_gated ? fused::gated : fused::activate)(wide, activation_),
                 expert.down);
}

Tensor Decoder::feed_forward(int64_t layer, const Tensor& normalized) const {
  const Block& weights = blocks_.at(layer);
  const auto whole = [&](const Tensor& input) {
    if (shape_.experts == 0)
      return as_update(pass_through(input, weights.experts[0]), weights.ffn_output_norm);
    const Tensor rows = input.flatten(0, -2);
    // Rounded logits would tie, and send tokens to other experts.
    const Tensor logits = fused::linear(rows.to(at::kFloat), weights.router.weight, weights.router.bias);
    const auto output = [&](int64_t expert, const Tensor& own) {
      return pass_through(own, weights.experts[expert]);
    };
    return as_update(mix_experts(rows, logits, shape_, output).view(input.sizes()), weights.ffn_output_norm);
  };
  const int64_t tile = positions_per_feed_forward_tile(!normalized.is_cpu());
  if (at::GradMode::is_enabled() || normalized.numel() <= tile * shape_.dim) return whole(normalized);
  std::vector<Tensor> tiles = normalized.flatten(0, -2).split(tile);
  for (Tensor& rows : tiles) rows = whole(rows);
  return at::cat(tiles).view(normalized.sizes());
}

Decoder::HalfWay Decoder::attention_half(int64_t layer, const Residual& stream,
                                         const AttentionHook& hook) const {
  heartbeat();
  const Block& weights = blocks_.at(layer);
  const auto [x, input] = add_and_normalize(stream.x, stream.update, weights.attention_norm, compute_type_);
  const Tensor update = attention(layer, input, hook);
  if (shape_.shares_norm || shape_.is_parallel)
    return {x + update, shape_.shares_norm ? input : normalize(x, weights.ffn_norm, compute_type_)};
  const auto [attended, normalized] = add_and_normalize(x, update, weights.ffn_norm, compute_type_);
  return {attended, normalized};
}

Decoder::Residual Decoder::block(int64_t layer, const Residual& stream, const AttentionHook& hook) const {
  const auto [x, normalized] = attention_half(layer, stream, hook);
  return {x, feed_forward(layer, normalized)};
}

Tensor Decoder::blocks(Tensor x, const AttentionHook& hook) const {
  Residual stream{std::move(x)};
  for (int64_t layer = 0; layer < layers(); ++layer) stream = block(layer, stream, hook);
  return stream.sum();
}

fused::Head Decoder::head() const {
  return {head_.weight, head_.narrow, head_.bias, shape_.logit_cap, compute_type_};
}

Tensor Decoder::head_input(const Tensor& x, at::ScalarType type) const {
  return shape_.logit_scale == 1 ? normalize(x, norm_, type)
                                 : (normalize(x, norm_) * shape_.logit_scale).to(type);
}

Tensor Decoder::logits(const Tensor& x) const { return fused::logits(head_input(x), head()); }

Tensor Decoder::score(const Tensor& x, const Tensor& targets) const {
  return fused::head_losses(head_input(x.flatten(0, 1)), head(), targets.flatten(),
                            positions_per_logit_block(shape_.vocabulary, !x.is_cpu()))
      .view(targets.sizes());
}

Tensor Decoder::weighted_score(const Tensor& x, const Tensor& targets, const Tensor& gains) const {
  // A head that is being trained takes only the high halves of its inputs.
  const at::ScalarType type = head_.narrow.defined() ? compute_type_ : at::kFloat;
  return fused::weighted_head_loss(head_input(x.flatten(0, 1), type), head(), targets.flatten(),
                                   gains.expand(targets.sizes()).flatten(),
                                   positions_per_logit_block(shape_.vocabulary, !x.is_cpu()));
}

Tensor Decoder::losses(const Tensor& windows) const {
  return score(blocks(embed(inputs_of(windows))), targets_of(windows));
}

}  // namespace ropewalk
