// Puts our CPU matrix product behind autograd, and shares it among threads.
#include <ATen/core/grad_mode.h>

#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"

namespace ropewalk::fused {
namespace {

// Returns a contiguous tensor as the matrix of its last dimension's rows.
simd::Matrix rows_in(const Tensor& x) { return {x.const_data_ptr(), x.size(-1), 1, is_bf16(x)}; }

Tensor empty_rows(const Tensor& like, int64_t size, at::ScalarType type) {
  at::DimVector sizes(like.sizes());
  sizes.back() = size;
  return at::empty(sizes, type);
}

// Each sum is made in the same order, however the threads split the work.
void multiply(const simd::Product& whole) {
  // With up to this many rows, packing the weight would cost more than it saves.
  constexpr int64_t kFewRows = 16;
  // A thread is worth waking for this many multiplications.
  constexpr int64_t kLeastWork = 1 << 16;
  constexpr int64_t kUnit = 32;
  const simd::Kernels& kernels = simd::kernels();
  const bool has_few_rows = whole.rows <= kFewRows && whole.a.column_stride == 1 && whole.b.row_stride == 1;
  // All threads read the operand that isn't split, so that is the smaller one.
  const bool splits_rows = whole.rows >= whole.columns;
  const int64_t size = splits_rows ? whole.rows : whole.columns;
  const int64_t work = kUnit * whole.depth * std::min(whole.rows, whole.columns);
  if (work == 0) return;
  in_parallel((size + kUnit - 1) / kUnit, kLeastWork / work, [&](int64_t first, int64_t last) {
    const int64_t count = std::min(last * kUnit, size) - first * kUnit;
    const int64_t row = splits_rows ? first * kUnit : 0;
    const int64_t column = splits_rows ? 0 : first * kUnit;
    (has_few_rows ? kernels.multiply_few_rows : kernels.multiply)(
        {whole.a.from(row, 0), whole.b.from(0, column), whole.c.from(row, column),
         whole.addend.from(row, column), splits_rows ? count : whole.rows,
         splits_rows ? whole.columns : count, whole.depth, whole.in_bf16});
  });
}

Tensor projected(const Tensor& x, const Tensor& weight, const Tensor& bias, at::ScalarType type,
                 bool in_bf16) {
  Tensor y = empty_rows(x, weight.size(0), type);
  const Tensor addend = bias.defined() ? bias.to(at::kFloat).contiguous() : bias;
  multiply({rows_in(x), rows_in(weight).transposed(), rows_in(y),
            bias.defined() ? simd::Matrix{floats(addend), bias.dim() == 1 ? 0 : y.size(-1)} : simd::Matrix(),
            x.numel() / x.size(-1), weight.size(0), weight.size(1), in_bf16});
  return y;
}

struct OwnLinear : torch::autograd::Function<OwnLinear> {
  static Tensor forward(Context* context, const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                        at::ScalarType type, bool in_bf16) {
    context->save_for_backward({weight.requires_grad() ? x : Tensor(), weight});
    context->saved_data = {
        {"x_type", x.scalar_type()}, {"bias_dim", bias ? bias->dim() : 0}, {"in_bf16", in_bf16}};
    return projected(x, weight, bias.value_or(Tensor()), type, in_bf16);
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    const Tensor& weight = saved[1];
    const Tensor y_gradient = upstream[0].contiguous();
    const bool in_bf16 = context->saved_data["in_bf16"].toBool();
    const int64_t outputs = weight.size(0);
    const int64_t inputs = weight.size(1);
    const int64_t rows = y_gradient.numel() / outputs;
    Tensors gradients(5);
    if (context->needs_input_grad(0)) {
      gradients[0] = empty_rows(y_gradient, inputs, context->saved_data["x_type"].toScalarType());
      multiply(
          {rows_in(y_gradient), rows_in(weight), rows_in(gradients[0]), {}, rows, inputs, outputs, in_bf16});
    }
    if (context->needs_input_grad(1)) {
      const bool adds =
          weight.is_leaf() && weight.grad().defined() && !is_bf16(weight) && weight.grad().is_contiguous();
      const simd::Matrix sums =
          rows_in(adds ? weight.grad() : gradients[1] = at::empty(weight.sizes(), weight.options()));
      if (rows == 0 && !adds) gradients[1].zero_();
      multiply({rows_in(y_gradient).transposed(), rows_in(saved[0]), sums, adds ? sums : simd::Matrix(),
                outputs, inputs, rows, in_bf16});
    }
    if (const int64_t dim = context->saved_data["bias_dim"].toInt(); dim > 0 && context->needs_input_grad(2))
      gradients[2] = dim == 1 ? y_gradient.view({rows, outputs}).sum(0, false, at::kFloat) : y_gradient;
    return gradients;
  }
};

}  // namespace

Tensor own_linear(const Tensor& x, const Tensor& weight, const Tensor& bias, at::ScalarType type,
                  bool in_bf16) {
  TORCH_CHECK(x.size(-1) == weight.size(1), "a product's sizes differ");
  return at::GradMode::is_enabled()
             ? OwnLinear::apply(x.contiguous(), weight.contiguous(), if_defined(bias), type, in_bf16)
             : projected(x.contiguous(), weight.contiguous(), bias, type, in_bf16);
}

}  // namespace ropewalk::fused
