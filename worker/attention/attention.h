#pragma once

#include <ATen/core/Tensor.h>

// Causal attention. q is [B, heads, T, d]; k and v are [B, kv heads, T, d], each shared by a run of
// neighbouring query heads. `bias` is [heads, at least T] by distance, in fp32, or undefined.
namespace ropewalk {

// Picks the fastest of the ways below.
at::Tensor attend(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, const at::Tensor& bias);

// A block of queries at a time, so that evaluation needs memory linear in T.
at::Tensor attend_in_blocks(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v,
                            const at::Tensor& bias, int64_t block_queries);

// LibTorch's flash or memory-efficient kernel, which takes no bias.
at::Tensor attend_fused(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v);

}  // namespace ropewalk
