#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "schema/model/execution.h"
#include "worker/kernels/tiles.h"

namespace ropewalk {

// AttentionBlock is a part of the attention matrix: the queries [first, last) against the keys [first_key,
// last).
struct AttentionBlock {
  int64_t first = 0;
  int64_t last = 0;
  int64_t first_key = 0;
  at::Device device = at::kCPU;

  at::Tensor query_positions() const;  // [queries, 1]
  at::Tensor key_positions() const;    // [keys]
  // Returns each key's distance from each query, as [queries, keys]. A key in the future gets 0, since it is
  // masked anyway.
  at::Tensor distances() const;
};

// Attention holds the inputs of one layer's causal attention, with all that a position method can add to it.
// Below, n is a key's distance from the query.
struct Attention {
  // `q` is [B, heads, T or fewer, d]. With a cache, the queries are those of the last keys.
  at::Tensor q;
  // `k` and `v` are [B, kv heads, T, d]. Each of their heads is shared by a run of neighbouring query heads.
  at::Tensor k, v;
  double scale = 1;
  // `cap` is a soft cap on the scaled products, applied before any bias, or 0 for none.
  double cap = 0;
  // A query sees only the keys with n below `window`. With 0, there is no such limit.
  int64_t window = 0;

  // `bias` is added to the logits. It is [heads, at least T] in fp32, indexed by n.
  at::Tensor bias;
  // If `slopes` [heads] in float64 is set, `bias` is minus the slope times n.
  at::Tensor slopes;
  // `gate_sums` is [B, heads, T] in float64, and never rises. A logit gains the query's value less the key's.
  at::Tensor gate_sums;
  // `shrink_rates` is [d] in float64. Each slot's product is multiplied by exp(rate x n). Across
  // `shrink_span` positions, that factor stays within the range of q's type.
  at::Tensor shrink_rates;
  int64_t shrink_span = 0;
  // `block_bias` computes a bias that depends on more than n. Its result must broadcast to
  // [B, heads, queries, keys]. It may be called again in the backward pass, so the only tensors with
  // gradients that it may hold are parameters.
  std::function<at::Tensor(const AttentionBlock&)> block_bias;
  // If `curve` is set, it gives that same bias in the form that the CPU's kernel computes.
  std::function<fused::Curve(const AttentionBlock&)> curve;

  // If `near` is above 0, keys with n of `near` or more are far. `bias` is the same for all of them, `far_q`
  // and `far_k` stand in for q and k if they are set, and with `sinks` only that many first tokens are seen.
  int64_t near = 0;
  at::Tensor far_q, far_k;
  std::optional<int64_t> sinks;

  // If `dual_chunk` is above 0, the positions form chunks of that size. `previous_q` stands in for q before
  // the keys of the chunk before its own, and `far_q` before all earlier ones.
  int64_t dual_chunk = 0;
  at::Tensor previous_q;
  // `sink_logits` is [heads] in fp32. Each is one more logit in its head's softmax, which has no value.
  at::Tensor sink_logits;
  // These tables are [rows, d]. Row min(n, rows - 1) is added to each key and to each value.
  at::Tensor relative_keys, relative_values;
  // `key_features` is [B, heads, T], and holds whatever else a method keeps for each key.
  at::Tensor key_features;
  // `layer_input` is the layer's normalized input, [B, 1, T, D], until a module has used it to change q and
  // k.
  at::Tensor layer_input;
  // If they are set, a module changes a block's logits before they are masked, and takes the place of
  // softmax. Both see every earlier key, even outside a window. Like `block_bias`, they may be called again.
  std::function<at::Tensor(const at::Tensor& logits, const at::Tensor& q, const AttentionBlock&)>
      change_logits;
  std::function<at::Tensor(const at::Tensor& logits, const AttentionBlock&)> weigh;
  // `first_key` is the position of the first key. It is above 0 once a sliding cache has dropped keys.
  int64_t first_key = 0;
  // If `positions` [B or 1, T] is set, it holds each key's position, and those have gaps. Windows still count
  // keys.
  at::Tensor positions;
  // `first_head` is the number, in the whole model, of the first head of q. It is above 0 where a gang
  // divides the heads.
  int64_t first_head = 0;
  // If set, `observe` is called with each block's attention weights, [B, heads, queries, keys].
  std::function<void(const AttentionBlock&, const at::Tensor&)> observe;

  // If set, `constants` keeps what depends on the positions alone, for all layers and passes of this shape.
  std::shared_ptr<std::map<std::string, at::Tensor>> constants;

  // Returns the position after the last key.
  int64_t end() const { return first_key + k.size(2); }
  // Returns the position of the first query.
  int64_t first_query() const { return end() - q.size(2); }
  // Returns how many keys a query sees at most.
  int64_t reach() const { return window > 0 ? std::min(window, k.size(2)) : k.size(2); }
  // Classifies the terms that are set, so that attention_kind() can pick a kernel.
  AttentionTerms terms() const;
  // Returns how many channels the fused kernels need beside a head's own, or nothing if they can't serve.
  std::optional<int64_t> fused_channels() const;

  // Returns the tensors that can have gradients, always in the same order. Some are undefined.
  std::vector<at::Tensor> inputs() const;
  // Returns a copy that has other such tensors.
  Attention with_inputs(const std::vector<at::Tensor>& tensors) const;
  // Returns the attention of the queries [first, last) alone, counted from the first query. Its tensors are
  // views of these, and it has only the keys that those queries can see.
  Attention chunk(int64_t first, int64_t last) const;
  // Returns the positions [first, last) as a sequence of their own. No position
  // encoding may have been applied yet.
  Attention alone(int64_t first, int64_t last) const;
};

// An AttentionHook takes the place of a layer's attention. It computes the result from queries, keys and
// values to which no position has been applied yet.
using AttentionHook = std::function<at::Tensor(int64_t layer, Attention attention)>;

// Returns [B, heads, queries, d], computed in the way that attention_kind() picks.
at::Tensor attend(const Attention& attention);

// Computes attention with plain tensor operations, which serve every method. It takes a block of queries at a
// time, so that evaluation needs memory linear in T. So does training on a GPU or under activation
// checkpointing, which computes each block again in the backward pass.
at::Tensor attend_in_blocks(const Attention& attention);
at::Tensor attend_in_blocks(const Attention& attention, int64_t block_queries);

// Computes attention with our CPU kernel. It supports no term but the window, the cap, the bias by distance,
// the gates, the curve and the sink logits.
at::Tensor attend_in_tiles(const Attention& attention);

// Computes attention from fused kernels, in linear memory. It needs fused_channels() and no cap. Terms that
// grow with the position are centred anew for every `chunk_queries` queries, or as often as their precision
// needs if that is 0.
at::Tensor attend_fused(const Attention& attention, int64_t chunk_queries = 0);
// Says whether the job may use attend_fused() for attention of this kind, which is checked on first use.
bool takes_fused_attention(const Attention& attention);

// Returns exp(rate x position) as [count, d], for `count` positions from `first` on.
at::Tensor shrinking(const at::Tensor& rates, int64_t first, int64_t count);

// Returns x[:, :, first:last]. Where that is all of `x`, it adds no step to the backward pass.
at::Tensor positions_of(const at::Tensor& x, int64_t first, int64_t last);

}  // namespace ropewalk
