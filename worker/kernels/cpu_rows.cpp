// The CPU's row kernels behind autograd: the embedding, RMSNorm, SwiGLU, RoPE's rotation and cross-entropy.
#include "worker/kernels/cpu_rows.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>

#include <numeric>
#include <span>

#include "worker/kernels/glue.h"

namespace ropewalk::fused {
namespace {

int64_t rows_of(const Tensor& x) { return x.numel() / x.size(-1); }

template <typename Work>
void over_rows(const Tensor& x, const Work& work) {
  in_parallel(rows_of(x), 16384 / x.size(-1), work);
}

// LibTorch's backward pass would fill a whole new table, and add to it a row at a time.
struct Embed : torch::autograd::Function<Embed> {
  static Tensor forward(Context* context, const Tensor& table, const Tensor& tokens) {
    context->save_for_backward({table, tokens});
    return at::embedding(table, tokens);
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    const Tensor rows = upstream[0].contiguous();
    const int64_t size = rows.size(-1);
    float* sums = floats(saved[0].grad());
    for (const float* row = floats(rows);
         const int64_t token : std::span(saved[1].const_data_ptr<int64_t>(), saved[1].numel())) {
      std::transform(row, row + size, sums + token * size, sums + token * size, std::plus());
      row += size;
    }
    return {{}, {}};
  }
};

struct RmsNorm : torch::autograd::Function<RmsNorm> {
  // Returns the normalized rows and, if there is an `update`, the sum.
  static Tensors forward(Context* context, const Tensor& x, const Tensor& weight,
                         const OptionalTensor& update, double epsilon, at::ScalarType type) {
    const Tensor y = at::empty(x.sizes(), x.options().dtype(type));
    const Tensor sum = update ? at::empty(x.sizes(), x.options()) : x;
    const Tensor inverse_roots = at::empty({rows_of(x)}, x.options());
    const simd::NormArrays arrays{is_bf16(y),
                                  x.size(-1),
                                  floats(x),
                                  floats(weight),
                                  floats(inverse_roots),
                                  static_cast<float>(epsilon),
                                  update ? update->const_data_ptr() : nullptr,
                                  floats(sum)};
    over_rows(
        x, [&](int64_t first, int64_t last) { simd::kernels().rms_norm(arrays, y.data_ptr(), first, last); });
    context->save_for_backward({sum, weight, inverse_roots});
    return update ? Tensors{y, sum} : Tensors{y};
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    // Each run of rows has a sum of its own, so the result doesn't depend on the threads.
    constexpr int64_t kRun = 64;
    const Tensors saved = context->get_saved_variables();
    const Tensor& x = saved[0];
    const bool has_update = upstream.size() > 1;
    const Tensor y_gradient = upstream[0].contiguous();
    const Tensor sum_gradient = has_update ? upstream[1].contiguous() : Tensor();
    const Tensor x_gradient = at::empty(x.sizes(), x.options());
    const Tensor update_gradient = has_update ? at::empty(x.sizes(), y_gradient.options()) : Tensor();
    const Tensor sums = at::zeros({(rows_of(x) + kRun - 1) / kRun, x.size(-1)}, x.options());
    const simd::NormArrays arrays{is_bf16(y_gradient), x.size(-1), floats(x), floats(saved[1]),
                                  floats(saved[2])};
    in_parallel(sums.size(0), 2, [&](int64_t first, int64_t last) {
      for (int64_t run = first; run < last; ++run) {
        simd::kernels().rms_norm_backward(
            arrays,
            {y_gradient.const_data_ptr(), has_update ? floats(sum_gradient) : nullptr, floats(x_gradient),
             has_update ? update_gradient.data_ptr() : nullptr, floats(sums) + run * arrays.size},
            run * kRun, std::min((run + 1) * kRun, rows_of(x)));
      }
    });
    return {x_gradient, sums.sum(0), update_gradient, {}, {}};
  }
};

struct SwiGlu : torch::autograd::Function<SwiGlu> {
  static Tensor forward(Context* context, const Tensor& x) {
    std::vector<int64_t> sizes = x.sizes().vec();
    sizes.back() /= 2;
    Tensor y = at::empty(sizes, x.options());
    over_rows(x, [&](int64_t first, int64_t last) {
      simd::kernels().swiglu(is_bf16(x), sizes.back(), x.data_ptr(), y.data_ptr(), first, last);
    });
    context->save_for_backward({x});
    return y;
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensor x = context->get_saved_variables()[0];
    const Tensor y_gradient = upstream[0].contiguous();
    const Tensor x_gradient = at::empty(x.sizes(), x.options());
    over_rows(x, [&](int64_t first, int64_t last) {
      simd::kernels().swiglu_backward(is_bf16(x), x.size(-1) / 2, x.data_ptr(), y_gradient.data_ptr(),
                                      x_gradient.data_ptr(), first, last);
    });
    return {x_gradient};
  }
};

struct Rotate : torch::autograd::Function<Rotate> {
  static Tensor turn(const Tensor& x, const Tensor& cos, const Tensor& sin, float direction) {
    Tensor out = empty_heads(x);
    const simd::RotationArrays arrays{is_bf16(x),  x.size(1),    x.size(2),       x.size(3),
                                      cos.size(1), x.data_ptr(), head_strides(x), floats(cos),
                                      floats(sin), direction,    out.data_ptr()};
    in_parallel(x.size(0) * x.size(2), 128,
                [&](int64_t first, int64_t last) { simd::kernels().rotate(arrays, first, last); });
    return out;
  }

  static Tensor forward(Context* context, const Tensor& x, const Tensor& cos, const Tensor& sin) {
    context->save_for_backward({cos, sin});
    return turn(with_dense_rows(x), cos, sin, 1);
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    return {turn(with_dense_rows(upstream[0]), saved[0], saved[1], -1), {}, {}};
  }
};

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static Tensor forward(Context* context, const Tensor& logits, const Tensor& targets) {
    const Tensor logsumexp = at::empty({logits.size(0)}, logits.options());
    const int64_t size = logits.size(1);
    over_rows(logits, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row)
        floats(logsumexp)[row] = simd::kernels().log_sum_exp(floats(logits) + row * size, size);
    });
    context->save_for_backward({logits, targets, logsumexp});
    // gather() refuses a target outside the vocabulary.
    return logsumexp - logits.gather(1, targets.unsqueeze(1)).squeeze(1);
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const Tensors saved = context->get_saved_variables();
    const Tensor gains = upstream[0].contiguous();
    const Tensor gradient = at::empty(saved[0].sizes(), saved[0].options());
    const int64_t size = gradient.size(1);
    over_rows(gradient, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) {
        float* out = floats(gradient) + row * size;
        simd::kernels().scaled_exp(floats(saved[0]) + row * size, size, floats(saved[2])[row],
                                   floats(gains)[row], out);
        out[saved[1].const_data_ptr<int64_t>()[row]] -= floats(gains)[row];
      }
    });
    return {gradient, {}};
  }
};

}  // namespace

Normalized cpu_add_and_normalize(const Tensor& x, const Tensor& update, const Norm& norm,
                                 at::ScalarType type) {
  // The kernels know only fp32 and bf16, so here and below fp16 goes through fp32.
  const at::ScalarType own = type == at::kHalf ? at::kFloat : type;
  const Tensors results = RmsNorm::apply(
      at_least_fp32(x).contiguous(), norm.weight.contiguous(),
      update.defined() ? OptionalTensor(update.to(own).contiguous()) : std::nullopt, norm.epsilon, own);
  return {update.defined() ? results[1] : x, results[0].to(type)};
}

Tensor cpu_embed(const Tensor& table, const Tensor& tokens) {
  return Embed::apply(table, tokens.contiguous());
}

// One fp32 sum over a large model would lose its small terms. Each run has a sum of its own, so the result
// doesn't depend on the threads either.
Tensor cpu_sum_of_squares(const Tensor& x) {
  constexpr int64_t kRun = 4096;
  std::vector<double> sums((x.numel() + kRun - 1) / kRun);
  in_parallel(std::ssize(sums), 16, [&](int64_t first, int64_t last) {
    for (int64_t run = first; run < last; ++run)
      sums[run] =
          simd::kernels().sum_of_squares(floats(x) + run * kRun, std::min(kRun, x.numel() - run * kRun));
  });
  // A sum past fp32's range becomes infinite, as it would in LibTorch.
  return at::scalar_tensor(std::accumulate(sums.begin(), sums.end(), 0.0), at::kDouble).to(at::kFloat);
}

Tensor cpu_swiglu(const Tensor& x) {
  return is_fp16(x) ? cpu_swiglu(x.to(at::kFloat)).to(at::kHalf) : SwiGlu::apply(x.contiguous());
}

Tensor cpu_rotate(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  if (is_fp16(x)) return cpu_rotate(x.to(at::kFloat), cos, sin).to(at::kHalf);
  return Rotate::apply(x, cos.contiguous(), sin.contiguous());
}

Tensor cpu_cross_entropy(const Tensor& logits, const Tensor& targets) {
  return CrossEntropy::apply(at_least_fp32(logits).contiguous(), targets.contiguous());
}

}  // namespace ropewalk::fused
