#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones_like.h>
#include <ATen/record_function.h>

#include "support/hardware.h"
#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"
#include "worker/tensors/gpu.h"
#include "worker/tensors/self_check.h"

namespace ropewalk::fused {
namespace {

struct LinearByHalves : torch::autograd::Function<LinearByHalves> {
  static Tensor forward(Context* context, const Tensor& x, const Tensor& weight, at::ScalarType type) {
    const Tensor x_high = x.to(type);
    const Tensor weight_high = weight.to(type);
    context->save_for_backward({x_high, weight_high});
    Tensor y = fp32_product(x_high, weight_high.t());
    if (weight.requires_grad()) return y;
    if (x.scalar_type() != type) y.add_(fp32_product(x.sub(x_high).to(type), weight_high.t()));
    if (weight.scalar_type() != type) y.add_(fp32_product(x_high, weight.sub(weight_high).to(type).t()));
    return y;
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    const Tensor gradient = upstream[0].to(saved[0].scalar_type());
    return {context->needs_input_grad(0) ? fp32_product(gradient, saved[1]) : Tensor(),
            context->needs_input_grad(1) ? fp32_product(gradient.t(), saved[0]) : Tensor(),
            {}};
  }
};

// Says whether cuBLAS can give an fp32 result from 16-bit matrices like `x`.
bool sums_in_fp32(const Tensor& x) {
  return x.is_cuda() && (is_fp16(x) || (is_bf16(x) && gpu_generation(x.device()) >= 8));
}

struct NarrowLinear : torch::autograd::Function<NarrowLinear> {
  static Tensor forward(Context* context, const Tensor& x, const Tensor& weight, const Tensor& narrow,
                        const OptionalTensor& bias) {
    context->save_for_backward({x, narrow});
    // Autograd would refuse a saved tensor that other layers have added to since.
    context->saved_data["weight_gradient"] = weight.grad();
    context->saved_data["has_bias"] = bias.has_value();
    return linear(x, narrow, bias.value_or(Tensor()));
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    Tensor weight_gradient = context->saved_data["weight_gradient"].toTensor();
    add_product(weight_gradient, upstream[0].t(), saved[0]);
    const bool has_bias = context->saved_data["has_bias"].toBool();
    return {linear(upstream[0], saved[1].t(), Tensor()),
            {},
            {},
            has_bias ? upstream[0].sum(0, false, at::kFloat) : Tensor()};
  }
};

// The weight begins with a gradient, as it does in a second micro-batch.
SelfCheck narrow_linear_check(const Tensor& like) {
  RandomInputs draw(like.device());
  const auto with_gradient = [](const Tensor& weight) {
    weight.mutable_grad() = at::ones_like(weight);
    return weight;
  };
  return {{draw({19, 40}, like.scalar_type(), true), draw({24, 40}, at::kFloat, true),
           draw({24}, at::kFloat, true)},
          [=](const Tensors& in) {
            return Tensors{NarrowLinear::apply(in[0], with_gradient(in[1]), in[1].detach().to(in[0].dtype()),
                                               OptionalTensor(in[2]))};
          },
          [=](const Tensors& in) { return Tensors{linear(in[0], with_gradient(in[1]), in[2])}; },
          like.scalar_type()};
}

}  // namespace

Tensor fp32_product(const Tensor& a, const Tensor& b) {
  RECORD_USER_SCOPE(kOneLaunch);
  return sums_in_fp32(a) ? at::mm(a, b, at::kFloat) : at::mm(at_least_fp32(a), at_least_fp32(b));
}

void add_product(Tensor& total, const Tensor& a, const Tensor& b) {
  RECORD_USER_SCOPE(kOneLaunch);
  if (sums_in_fp32(a)) {
    at::addmm_out(total, total, a, b, at::kFloat);
  } else {
    total.addmm_(at_least_fp32(a), at_least_fp32(b));
  }
}

Tensor narrow_linear(const Tensor& x, const Tensor& weight, const Tensor& narrow, const Tensor& bias) {
  const std::string kind = fmt::format("{} products with fp32 gradients", toString(x.scalar_type()));
  if (!takes_fast_path(FastPath::kRowKernels, x.device(), kind, [&] { return narrow_linear_check(x); }))
    return linear(x, weight, bias);
  return NarrowLinear::apply(x.flatten(0, -2), weight, narrow, if_defined(bias))
      .unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

Tensor linear_by_halves(const Tensor& x, const Tensor& weight, at::ScalarType type) {
  return LinearByHalves::apply(x.flatten(0, -2), weight, type).unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

Tensor unrounded_linear(const Tensor& x, const Tensor& weight, const Tensor& bias, at::ScalarType type) {
  if (has_kernels(x) && type == at::kBFloat16 && simd::multiplies_bf16() && weight.requires_grad() &&
      at::GradMode::is_enabled())
    return own_linear(x, weight, bias, at::kFloat, /*in_bf16=*/true);
  if (!acts_as_gpu(x) || type == at::kFloat) return linear(at_least_fp32(x), weight, bias);
  const Tensor y = linear_by_halves(x, weight, type);
  return bias.defined() ? y.add(bias) : y;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const at::ScalarType type = x.scalar_type();
  // MKL leaves AVX-512 unused on AMD's processors, and our kernel converts a weight as it packs it.
  const bool is_ours_faster = is_bf16(x) ? simd::multiplies_bf16() : processor_is_amd() || is_bf16(weight);
  if (has_kernels(x) && !is_fp16(x) && is_ours_faster)
    return own_linear(x, is_fp16(weight) ? weight.to(type) : weight, bias, type, is_bf16(x));
  const Tensor own_weight = weight.to(type);
  const Tensor own_bias = bias.defined() ? bias.to(type) : bias;
  if (!x.is_cpu() || x.element_size() > 2 || (is_bf16(x) && processor_has_bf16()))
    return at::linear(x, own_weight, own_bias);
  // Where the processor has no 16-bit products, this gives the same sums far sooner.
  RECORD_USER_SCOPE(kOneLaunch);
  return linear(x.to(at::kFloat), own_weight, own_bias).to(type);
}

}  // namespace ropewalk::fused
