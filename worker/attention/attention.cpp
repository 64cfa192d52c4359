#include "worker/attention/attention.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

namespace ropewalk {
namespace {

using at::Tensor;

// [heads, queries, keys] for the last `queries` of `keys` positions: the bias, or -inf for a key in the
// future.
Tensor causal_bias(const Tensor& by_distance, int64_t queries, int64_t keys) {
  const Tensor future = at::full({by_distance.size(0), queries - 1}, -INFINITY, by_distance.options());
  return at::cat({future, by_distance.narrow(1, 0, keys)}, 1).unfold(1, keys, 1).flip(2);
}

}  // namespace

Tensor attend_in_blocks(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                        int64_t block_queries) {
  const int64_t length = q.size(2);
  const int64_t size = q.size(3);
  const Tensor by_distance = bias.defined() ? bias : at::zeros({1, length}, q.options());
  const Tensor scaled = q / std::sqrt(size);
  std::vector<Tensor> blocks;
  int64_t keys = 0;
  for (const Tensor& queries : scaled.split(block_queries, 2)) {
    const int64_t count = queries.size(2);
    keys += count;
    // The heads that share a key become more rows of one product, so keys are never copied.
    const Tensor grouped = queries.reshape({k.size(0), k.size(1), -1, size});
    const Tensor logits = grouped.matmul(k.narrow(2, 0, keys).mT()).view({q.size(0), q.size(1), count, keys});
    const Tensor weights = (logits + causal_bias(by_distance, count, keys)).softmax(3).to(v.scalar_type());
    blocks.push_back(
        weights.view({k.size(0), k.size(1), -1, keys}).matmul(v.narrow(2, 0, keys)).view(queries.sizes()));
  }
  return blocks.size() == 1 ? blocks[0] : at::cat(blocks, 2);
}

Tensor attend_fused(const Tensor& q, const Tensor& k, const Tensor& v) {
  // With grouped keys in fp32, CUDA would fall back on a kernel that builds the whole T x T matrix.
  const int64_t group = q.size(1) / k.size(1);
  const auto spread = [group](const Tensor& x) { return group == 1 ? x : x.repeat_interleave(group, 1); };
  return at::scaled_dot_product_attention(q, spread(k), spread(v), {}, 0, /*is_causal=*/true);
}

Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias) {
  // On a CPU without AMX the fused bf16 backward pass is far slower than plain products.
  const bool is_slow = q.is_cpu() && q.scalar_type() == at::kBFloat16 && q.requires_grad();
  // CUDA's fused kernels need this alignment, and without it fall back on the whole matrix too.
  const bool is_aligned = q.is_cpu() || q.size(3) % 8 == 0;
  if (!bias.defined() && !is_slow && is_aligned) return attend_fused(q, k, v);
  const int64_t block_logits = q.is_cpu() ? 1 << 21 : 1 << 28;
  return attend_in_blocks(q, k, v, bias,
                          std::max<int64_t>(block_logits / (q.size(0) * q.size(1) * q.size(2)), 16));
}

}  // namespace ropewalk
