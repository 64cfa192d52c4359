// The two fused primitives that composite attention is made of: a causal band, and a full rectangle. This is
// the only place where a CPU that emulates a GPU calls other kernels than a GPU does.
#pragma once

#include "worker/attention/chunks.h"

namespace ropewalk {

// Primitive is plain softmax attention. q is [B, heads, queries, d], k is [B, kv heads, keys, d] and v is
// [B, kv heads, keys, any size].
struct Primitive {
  at::Tensor q, k, v;
  double scale = 1;
  // If `is_causal`, the queries are those of the last keys. Otherwise every query sees every key.
  bool is_causal = true;
  // A causal query sees its own key and the `window` - 1 before it. With 0, there is no such limit.
  int64_t window = 0;
};

Attended primitive_forward(const Primitive& primitive);

// Returns the gradients of q, k and v. `attended` may be the result of a softmax over more keys than the
// primitive has, and the gradients are then its exact share.
std::array<at::Tensor, 3> primitive_backward(const Primitive& primitive, const Attended& attended,
                                             const at::Tensor& out_gradient);

}  // namespace ropewalk
