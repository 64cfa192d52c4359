// The operations that work row by row: each one's plain form, and the choice between that and a kernel.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>

#include "worker/kernels/cpu_rows.h"
#include "worker/kernels/glue.h"
#include "worker/kernels/gpu_rows.h"
#include "worker/tensors/self_check.h"

namespace ropewalk::fused {
namespace {

// This gives the norm's backward pass two runs, of unequal length.
constexpr int64_t kCheckedRows = 19;

Tensor plain_norm(const Tensor& x, const Norm& norm, at::ScalarType type) {
  const Tensor wide = at_least_fp32(x);
  return (norm.is_centred ? at::layer_norm(wide, {x.size(-1)}, norm.weight, norm.bias, norm.epsilon)
                          : at::rms_norm(wide, {x.size(-1)}, norm.weight, norm.epsilon))
      .to(type);
}

Tensor plain_gated(const Tensor& x, Activation activation) {
  const Tensors halves = x.chunk(2, -1);
  return activate(halves[0], activation) * halves[1];
}

Tensor plain_rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool is_adjacent) {
  const int64_t axis = is_adjacent ? -1 : -2;
  const int64_t size = 2 * cos.size(1);
  const Tensor both = at::stack({cos, cos}, axis);
  const Tensor pairs = at_least_fp32(x.slice(3, 0, size)).unflatten(3, both.sizes().slice(1));
  const Tensor turned =
      (pairs * both).addcmul(pairs.flip(axis), at::stack({-sin, sin}, axis)).flatten(3).to(x.scalar_type());
  return size == x.size(3) ? turned : at::cat({turned, x.slice(3, size)}, 3);
}

bool takes_norm_kernel(const Tensor& x, const Norm& norm, at::ScalarType type) {
  const int64_t size = x.size(-1);
  if (cuda_kernels_for(x) == nullptr || !cuda::fits_norm_kernel(size)) return false;
  const std::string kind =
      fmt::format("{} {} of {}", toString(type), norm.is_centred ? "LayerNorm" : "RMSNorm", size);
  return takes_fast_path(FastPath::kRowKernels, x.device(), kind, [&] {
    RandomInputs draw(x.device());
    const auto with = [norm](const Tensors& in) { return Norm{in[2], in[3], norm.epsilon, norm.is_centred}; };
    return SelfCheck{
        {draw({kCheckedRows, size}, at::kFloat, true), draw({kCheckedRows, size}, type, true),
         draw({size}, at::kFloat, true), norm.is_centred ? draw({size}, at::kFloat, true) : Tensor()},
        [=](const Tensors& in) {
          const auto [sum, y] = gpu_add_and_normalize(in[0], in[1], with(in), type);
          return Tensors{sum, y};
        },
        [=](const Tensors& in) { return Tensors{in[0] + in[1], plain_norm(in[0] + in[1], with(in), type)}; },
        type};
  });
}

bool takes_gate_kernel(const Tensor& x, Activation activation) {
  if (cuda_kernels_for(x) == nullptr) return false;
  const std::string kind = fmt::format("{} gated activation {} of {}", toString(x.scalar_type()),
                                       static_cast<int>(activation), x.size(-1) / 2);
  return takes_fast_path(FastPath::kRowKernels, x.device(), kind, [&] {
    return SelfCheck{{RandomInputs(x.device())({kCheckedRows, x.size(-1)}, x.scalar_type(), true)},
                     [=](const Tensors& in) { return Tensors{gpu_gated(in[0], activation)}; },
                     [=](const Tensors& in) { return Tensors{plain_gated(in[0], activation)}; },
                     x.scalar_type()};
  });
}

bool takes_rotation_kernel(const Tensor& x, int64_t pairs, bool is_adjacent) {
  if (cuda_kernels_for(x) == nullptr) return false;
  const std::string kind = fmt::format("{} rotation of {} {} pairs in {}", toString(x.scalar_type()), pairs,
                                       is_adjacent ? "adjacent" : "split", x.size(3));
  return takes_fast_path(FastPath::kRowKernels, x.device(), kind, [&] {
    RandomInputs draw(x.device());
    return SelfCheck{
        {draw({2, 3, kCheckedRows, x.size(3)}, x.scalar_type(), true),
         draw({kCheckedRows, pairs}, at::kFloat, true), draw({kCheckedRows, pairs}, at::kFloat, true)},
        [=](const Tensors& in) { return Tensors{gpu_rotate(in[0], in[1], in[2], is_adjacent)}; },
        [=](const Tensors& in) { return Tensors{plain_rotate(in[0], in[1], in[2], is_adjacent)}; },
        x.scalar_type()};
  });
}

}  // namespace

bool has_kernels(const Tensor& x) { return !acts_as_gpu(x) && x.scalar_type() != at::kDouble; }

Normalized add_and_normalize(const Tensor& x, const Tensor& update, const Norm& norm, at::ScalarType type) {
  const bool is_on_cpu = has_kernels(x) && !norm.is_centred;
  const bool has_kernel = is_on_cpu || takes_norm_kernel(x, norm, type);
  const auto kernel = is_on_cpu ? cpu_add_and_normalize : gpu_add_and_normalize;
  if (has_kernel && update.defined() && update.scalar_type() == type)
    return kernel(at_least_fp32(x), update, norm, type);
  const Tensor sum = update.defined() ? x + update : x;
  return has_kernel ? kernel(at_least_fp32(sum), {}, norm, type)
                    : Normalized{sum, plain_norm(sum, norm, type)};
}

Tensor embed(const Tensor& table, const Tensor& tokens) {
  // On a GPU, the backward pass of embedding() sorts the tokens in a dozen launches. That of index_select()
  // has two.
  if (acts_as_gpu(tokens))
    return table.index_select(0, tokens.flatten()).unflatten(0, tokens.sizes()).to(at::kFloat);
  const bool has_sums = table.scalar_type() == at::kFloat && table.is_leaf() && table.grad().defined() &&
                        table.grad().is_contiguous();
  return has_sums ? cpu_embed(table, tokens) : at::embedding(table, tokens).to(at::kFloat);
}

Tensor sum_of_squares(const Tensor& x) { return has_kernels(x) ? cpu_sum_of_squares(x) : x.square().sum(); }

Tensor activate(const Tensor& x, Activation activation) {
  if (activation == Activation::kSilu) return at::silu(x);
  if (activation == Activation::kRelu) return x.relu();
  return at::gelu(x, activation == Activation::kGeluTanh ? "tanh" : "none");
}

Tensor gated(const Tensor& x, Activation activation) {
  if (has_kernels(x) && activation == Activation::kSilu) return cpu_swiglu(x);
  return takes_gate_kernel(x, activation) ? gpu_gated(x, activation) : plain_gated(x, activation);
}

Tensor rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool is_adjacent) {
  // The tables have a gradient only while a scaling is fitted.
  if (has_kernels(x) && !is_adjacent && !cos.requires_grad()) return cpu_rotate(x, cos, sin);
  return takes_rotation_kernel(x, cos.size(1), is_adjacent) ? gpu_rotate(x, cos, sin, is_adjacent)
                                                            : plain_rotate(x, cos, sin, is_adjacent);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& targets) {
  return has_kernels(logits) ? cpu_cross_entropy(logits, targets)
                             : at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
}

}  // namespace ropewalk::fused
