// Our CPU row kernels behind autograd. fused.h decides when they are used.
#pragma once

#include "worker/kernels/fused.h"

namespace ropewalk::fused {

// The norm is RMSNorm, and `update` is undefined or of `type`.
Normalized cpu_add_and_normalize(const at::Tensor& x, const at::Tensor& update, const Norm& norm,
                                 at::ScalarType type);
// The gradient is added straight to `table.grad()`, which must be there.
at::Tensor cpu_embed(const at::Tensor& table, const at::Tensor& tokens);
at::Tensor cpu_sum_of_squares(const at::Tensor& x);
at::Tensor cpu_swiglu(const at::Tensor& x);
// Pairs are split in halves, and the tables get no gradient.
at::Tensor cpu_rotate(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin);
at::Tensor cpu_cross_entropy(const at::Tensor& logits, const at::Tensor& targets);

}  // namespace ropewalk::fused
