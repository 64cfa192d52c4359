// Attention by our CPU kernel, which works a tile at a time and keeps no weights.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

namespace ropewalk::fused {

// Curve is a bias of the sum over units of gain x relu(weight x input + offset). The input is a number for
// the distance, which never falls, times a positive one for the query. There are at most 64 units.
struct Curve {
  // These are [keys] and [queries].
  at::Tensor by_distance, by_query;
  // These are [units], [units] and [heads, units].
  at::Tensor weights, offsets, gains;
};

// Tiles is the input of such attention. Its tensors are as in Attention, and all but q, k and v may be
// undefined. The values may have another size than the keys.
struct Tiles {
  at::Tensor q, k, v;
  double scale = 1;
  double cap = 0;
  int64_t window = 0;
  // If `is_causal`, the queries are those of the last keys. Otherwise every query sees every key, with no
  // bias.
  bool is_causal = true;
  at::Tensor bias, gate_sums, sink_logits;
  Curve curve;
};

// Returns [B, heads, queries, d], with gradients. Logits and sums are fp32. A processor that multiplies bf16
// rounds the weights to that, if q, k and v are bf16.
at::Tensor tiled_attention(const Tiles& tiles);

// These are its two passes, outside autograd. The first returns the output and the log-sum-exp. The second
// takes those, or those of a softmax over more keys, and returns a gradient in the place of each tensor that
// needs one.
std::array<at::Tensor, 2> tiles_forward(const Tiles& tiles);
Tiles tiles_backward(const Tiles& tiles, const at::Tensor& out, const at::Tensor& logsumexp,
                     const at::Tensor& out_gradient);

}  // namespace ropewalk::fused
