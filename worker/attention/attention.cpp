// What an Attention knows of itself, and the choice among the ways to compute it.
#include "worker/attention/attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>

#include "worker/kernels/fused.h"
#include "worker/tensors/job_thread.h"

namespace ropewalk {
namespace {

using at::Tensor;

constexpr std::array kInputs = {&Attention::q,
                                &Attention::k,
                                &Attention::v,
                                &Attention::bias,
                                &Attention::gate_sums,
                                &Attention::far_q,
                                &Attention::far_k,
                                &Attention::relative_keys,
                                &Attention::relative_values,
                                &Attention::previous_q,
                                &Attention::sink_logits};

// Says whether this is a step of decoding on a CPU, with nothing to add to its logits and no key to hide.
bool is_bare_step(const Attention& attention) {
  const auto is_dense = [](const Tensor& x) {
    return x.scalar_type() == at::kFloat && x.stride(3) == 1 && x.stride(2) == x.size(3);
  };
  return attention.q.size(0) == 1 && attention.q.size(2) == 1 && !at::GradMode::is_enabled() &&
         fused::has_kernels(attention.q) && !attention.observe &&
         attention.terms() < AttentionTerms::kInKernel && !attention.bias.defined() &&
         !attention.far_q.defined() && !attention.relative_keys.defined() &&
         !attention.sink_logits.defined() && attention.cap == 0 && attention.reach() == attention.k.size(2) &&
         is_dense(attention.k) && is_dense(attention.v);
}

}  // namespace

Tensor AttentionBlock::query_positions() const {
  return at::arange(first, last, at::TensorOptions(device).dtype(at::kLong)).unsqueeze(1);
}
Tensor AttentionBlock::key_positions() const {
  return at::arange(first_key, last, at::TensorOptions(device).dtype(at::kLong));
}
Tensor AttentionBlock::distances() const { return (query_positions() - key_positions()).clamp_min_(0); }

AttentionTerms Attention::terms() const {
  if ((block_bias && !curve) || change_logits || weigh || shrink_rates.defined() || sinks)
    return AttentionTerms::kBlockBias;
  // The tiled kernel is slow for a few queries, and never holds the weights that an observer wants.
  const bool fits_tiles = !far_q.defined() && !relative_keys.defined() && !observe && q.size(2) == k.size(2);
  if (curve || gate_sums.defined())
    return fits_tiles ? AttentionTerms::kInKernel : AttentionTerms::kBlockBias;
  return fits_tiles ? AttentionTerms::kByDistance : AttentionTerms::kByPair;
}

std::optional<int64_t> Attention::fused_channels() const {
  // Sinks that drop out of a window make a shape that neither kernel has.
  const bool loses_sinks = sinks && window > near && window < k.size(2);
  // The channels below shift a query's logits alike, which a sink logit would notice.
  const bool shifts_logits = bias.defined() || gate_sums.defined() || relative_keys.defined();
  if (block_bias || change_logits || weigh || observe || loses_sinks ||
      (sink_logits.defined() && shifts_logits) || (dual_chunk > 0 && reach() < k.size(2)))
    return std::nullopt;
  if (slopes.defined() || gate_sums.defined()) return channels_for_sums(q.size(1) / k.size(1));
  if (relative_keys.defined()) return std::min(relative_keys.size(0) - 1, reach());
  if (!bias.defined()) return 0;
  return near > 0 ? std::optional(std::min(near, reach())) : std::nullopt;
}

std::vector<Tensor> Attention::inputs() const {
  std::vector<Tensor> tensors;
  tensors.reserve(kInputs.size());
  for (const auto input : kInputs) tensors.push_back(this->*input);
  return tensors;
}

Attention Attention::with_inputs(const std::vector<Tensor>& tensors) const {
  Attention other = *this;
  for (size_t index = 0; index < kInputs.size(); ++index) other.*kInputs[index] = tensors.at(index);
  return other;
}

Attention Attention::chunk(int64_t first, int64_t last) const {
  const int64_t cached = k.size(2) - q.size(2);
  const int64_t unseen =
      window > 0 && !change_logits && !weigh ? std::max<int64_t>(cached + first - window + 1, 0) : 0;
  Attention part = *this;
  part.first_key += unseen;
  if (last - first < q.size(2)) part.constants.reset();
  for (Tensor* x : {&part.q, &part.far_q, &part.previous_q}) {
    if (x->defined()) *x = positions_of(*x, first, last);
  }
  for (Tensor* x : {&part.k, &part.v, &part.far_k, &part.gate_sums}) {
    if (x->defined()) *x = positions_of(*x, unseen, cached + last);
  }
  return part;
}

Attention Attention::alone(int64_t first, int64_t last) const {
  Attention part = *this;
  for (Tensor* x : {&part.q, &part.k, &part.v, &part.key_features, &part.layer_input}) {
    if (x->defined()) *x = positions_of(*x, first, last);
  }
  return part;
}

Tensor positions_of(const Tensor& x, int64_t first, int64_t last) {
  return first == 0 && last == x.size(2) ? x : x.slice(2, first, last);
}

Tensor attend_in_tiles(const Attention& attention) {
  const AttentionBlock all{attention.first_query(), attention.end(), attention.first_key};
  return fused::tiled_attention(
      {attention.q, attention.k, attention.v, attention.scale, attention.cap, attention.window,
       /*is_causal=*/true, attention.bias, attention.gate_sums, attention.sink_logits,
       attention.curve ? attention.curve(all) : fused::Curve()});
}

Tensor attend(const Attention& attention) {
  const Tensor& q = attention.q;
  if (is_bare_step(attention))
    return fused::one_query_attention(q, attention.k, attention.v, attention.scale);
  const AttentionKind kind = attention_kind(attention.terms(), attention.fused_channels(), attention.cap > 0,
                                            q.size(3), acts_as_gpu(q));
  if (kind == AttentionKind::kTiled && fused::has_kernels(q)) return attend_in_tiles(attention);
  // On a CPU the primitives are our own tiles, which need no check, and take many queries at once.
  constexpr int64_t kLeastQueries = 16;
  if (kind == AttentionKind::kFused && (acts_as_gpu(q) ? takes_fused_attention(attention)
                                                       : fused::has_kernels(q) && q.size(2) >= kLeastQueries))
    return attend_fused(attention);
  return attend_in_blocks(attention);
}

}  // namespace ropewalk
