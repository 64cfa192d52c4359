#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/stable/c/shim.h>

#include "support/errors.h"
#include "worker/kernels/simd/kernels.h"

// These helpers put a kernel behind LibTorch's autograd.
namespace ropewalk::fused {

using at::Tensor;
using Context = torch::autograd::AutogradContext;
using Tensors = torch::autograd::variable_list;
// An autograd function takes no undefined tensor, but it takes one of these.
using OptionalTensor = std::optional<Tensor>;

inline OptionalTensor if_defined(const Tensor& x) { return x.defined() ? OptionalTensor(x) : std::nullopt; }

// A profiler's scope of this name holds what a CPU does in several operations, and a GPU in one.
inline constexpr const char* kOneLaunch = "one launch";

// Calls work(first, last) for pieces of [0, count), on LibTorch's own threads. at::parallel_for would need a
// second OpenMP runtime in this program.
template <typename Work>
void in_parallel(int64_t count, int64_t grain, Work work) {
  const auto call = [](int64_t first, int64_t last, void* context) {
    (*static_cast<Work*>(context))(first, last);
  };
  if (torch_parallel_for(0, count, std::max<int64_t>(grain, 1), call, &work) != 0) fail("a kernel failed");
}

inline float* floats(const Tensor& tensor) { return tensor.data_ptr<float>(); }

inline bool is_bf16(const Tensor& tensor) { return tensor.scalar_type() == at::kBFloat16; }

inline bool is_fp16(const Tensor& tensor) { return tensor.scalar_type() == at::kHalf; }

inline Tensor at_least_fp32(const Tensor& x) { return is_bf16(x) || is_fp16(x) ? x.to(at::kFloat) : x; }

// Returns `x`, copied if its last dimension is not contiguous.
inline Tensor with_dense_rows(const Tensor& x) { return x.stride(-1) == 1 ? x : x.contiguous(); }

inline simd::HeadStrides head_strides(const Tensor& x) { return {x.stride(0), x.stride(1), x.stride(2)}; }

// Returns an uninitialized [B, heads, T, d] like `like`, but for its `size` and `type`. Its memory is laid
// out as [B, T, heads, d], as the projections on either side have it.
inline Tensor empty_heads(const Tensor& like, int64_t size, at::ScalarType type) {
  const int64_t heads = like.size(1);
  const int64_t length = like.size(2);
  return at::empty_strided({like.size(0), heads, length, size},
                           {length * heads * size, size, heads * size, 1}, like.options().dtype(type));
}
inline Tensor empty_heads(const Tensor& like) { return empty_heads(like, like.size(3), like.scalar_type()); }

}  // namespace ropewalk::fused
