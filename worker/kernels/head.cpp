// The head and its loss, a tile of rows at a time.
#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "worker/kernels/glue.h"
#include "worker/kernels/gpu_rows.h"
#include "worker/tensors/self_check.h"

namespace ropewalk::fused {
namespace {

// GpuHead is a head that is made ready for the loss kernel. It multiplies as linear_by_halves() does.
class GpuHead {
 public:
  explicit GpuHead(const Head& head) : head_(head), vocabulary_(head.weight.size(0)) {
    // cuBLAS is several times slower on rows that don't begin at multiples of 16 bytes, as GPT-2's 50,257
    // don't.
    const int64_t padding = vocabulary_ % 8 == 0 ? 0 : 64 - vocabulary_ % 64;
    const auto padded = [&](const Tensor& x) {
      return padding == 0 ? x : at::constant_pad_nd(x, {0, 0, 0, padding});
    };
    const Tensor high = head.narrow.defined() ? head.narrow : head.weight.detach().to(head.type);
    high_ = padded(high);
    if (!is_trained() && head.type != at::kFloat && head.weight.scalar_type() != head.type)
      low_ = padded(head.weight.sub(high).to(head.type));
  }

  bool is_trained() const { return head_.weight.requires_grad(); }
  const Tensor& weight() const { return high_; }

  // Writes each row's loss. With `gains`, returns the gradient of the padded logits.
  Tensor score(const Tensor& x, const Tensor& x_high, const Tensor& targets, const Tensor& gains,
               const Tensor& losses) const {
    Tensor logits = fp32_product(x_high, high_.t());
    if (!is_trained() && x.scalar_type() != head_.type)
      add_product(logits, x.sub(x_high).to(head_.type), high_.t());
    if (low_.defined()) add_product(logits, x_high, low_.t());
    if (head_.bias.defined()) logits.narrow(1, 0, vocabulary_).add_(head_.bias);
    Tensor gradient = gains.defined() ? at::empty(logits.sizes(), high_.options()) : Tensor();
    launch(cuda_kernels_for(x)->loss, x,
           {cuda_type(head_.type), logits.size(0), static_cast<int>(vocabulary_),
            static_cast<int>(logits.size(1)), static_cast<float>(head_.cap), floats(logits),
            targets.const_data_ptr<int64_t>(), floats(losses), gains.defined() ? floats(gains) : nullptr,
            gains.defined() ? gradient.data_ptr() : nullptr});
    return gradient;
  }

 private:
  const Head& head_;
  int64_t vocabulary_;
  Tensor high_, low_;
};

Tensor gpu_losses(const Tensor& x, const Head& head, const Tensor& targets, int64_t tile_rows) {
  const at::NoGradGuard no_grad;
  const GpuHead ready(head);
  const Tensor answers = targets.contiguous();
  Tensor losses = at::empty({x.size(0)}, x.options().dtype(at::kFloat));
  for (int64_t first = 0; first < x.size(0); first += tile_rows) {
    const auto tile = [&](const Tensor& all) { return all.slice(0, first, first + tile_rows); };
    ready.score(tile(x), tile(x).to(head.type), tile(answers), {}, tile(losses));
    heartbeat();
  }
  return losses;
}

// The gains are known beforehand, so a weighted loss computes its gradients while it has each tile's logits.
// It saves those of x, the weight and the bias, and this is all that is left for the backward pass.
Tensors scaled_gradients(Context* context, const Tensor& upstream) {
  constexpr size_t kInputs = 7;
  Tensors gradients = context->get_saved_variables();
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient.mul_(upstream);
  }
  gradients.resize(kInputs);
  return gradients;
}

struct PlainWeightedLoss : torch::autograd::Function<PlainWeightedLoss> {
  static Tensor forward(Context* context, const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                        const Head& head, const Tensor& targets, const Tensor& gains, int64_t tile_rows) {
    const auto leaf = [](const Tensor& input) {
      return input.detach().requires_grad_(input.requires_grad());
    };
    const Head own{leaf(weight), {}, bias ? leaf(*bias) : Tensor(), head.cap, head.type};
    const Tensor x_gradient = at::empty(x.sizes(), x.options());
    Tensor total = at::zeros({}, gains.options());
    for (int64_t first = 0; first < x.size(0); first += tile_rows) {
      const auto tile = [&](const Tensor& all) { return all.detach().slice(0, first, first + tile_rows); };
      const at::AutoGradMode with_gradients(true);
      const Tensor rows = tile(x).requires_grad_();
      const Tensor loss = cross_entropy(logits(rows, own), tile(targets)).dot(tile(gains));
      loss.backward();
      tile(x_gradient).copy_(rows.grad());
      total += loss.detach();
      heartbeat();
    }
    context->save_for_backward({x_gradient, own.weight.grad(), bias ? own.bias.grad() : Tensor()});
    return total;
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    return scaled_gradients(context, upstream[0]);
  }
};

struct GpuWeightedLoss : torch::autograd::Function<GpuWeightedLoss> {
  static Tensor forward(Context* context, const Tensor& x, const Tensor& weight, const OptionalTensor& bias,
                        const Head& head, const Tensor& targets, const Tensor& gains, int64_t tile_rows) {
    const GpuHead ready(head);
    const Tensor losses = at::empty(gains.sizes(), gains.options());
    const Tensor x_gradient = at::empty(x.sizes(), x.options());
    Tensor weight_gradient;
    Tensor bias_gradient =
        bias && bias->requires_grad() ? at::zeros(bias->sizes(), gains.options()) : Tensor();
    for (int64_t first = 0; first < x.size(0); first += tile_rows) {
      const auto tile = [&](const Tensor& all) { return all.slice(0, first, first + tile_rows); };
      const Tensor x_high = tile(x).to(head.type);
      const Tensor gradient = ready.score(tile(x), x_high, tile(targets), tile(gains), tile(losses));
      tile(x_gradient).copy_(fp32_product(gradient, ready.weight()));
      if (bias_gradient.defined())
        bias_gradient.add_(gradient.sum(0, false, at::kFloat).narrow(0, 0, weight.size(0)));
      if (ready.is_trained() && first > 0) add_product(weight_gradient, gradient.t(), x_high);
      if (ready.is_trained() && first == 0) weight_gradient = fp32_product(gradient.t(), x_high);
      heartbeat();
    }
    if (ready.is_trained()) weight_gradient = weight_gradient.narrow(0, 0, weight.size(0));
    context->save_for_backward({x_gradient, weight_gradient, bias_gradient});
    return losses.dot(gains);
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    return scaled_gradients(context, upstream[0]);
  }
};

Tensor gpu_weighted_loss(const Tensor& x, const Head& head, const Tensor& targets, const Tensor& gains,
                         int64_t tile_rows) {
  return GpuWeightedLoss::apply(x, head.weight, if_defined(head.bias), head, targets.contiguous(),
                                gains.contiguous(), tile_rows);
}

Tensor plain_losses(const Tensor& x, const Head& head, const Tensor& targets, int64_t tile_rows) {
  if (x.size(0) <= tile_rows) return cross_entropy(logits(x, head), targets);
  Tensor losses =
      at::empty(targets.sizes(), x.options().dtype(c10::promoteTypes(x.scalar_type(), at::kFloat)));
  for (int64_t first = 0; first < x.size(0); first += tile_rows) {
    const auto tile = [&](const Tensor& all) { return all.slice(0, first, first + tile_rows); };
    tile(losses).copy_(cross_entropy(logits(tile(x), head), tile(targets)));
    heartbeat();
  }
  return losses;
}

bool takes_loss_kernel(const Tensor& x, const Head& head) {
  if (cuda_kernels_for(x) == nullptr) return false;
  const int64_t vocabulary = head.weight.size(0);
  const std::string kind =
      fmt::format("the {} loss over {} tokens of a {} {} head{}", toString(head.type), vocabulary,
                  head.weight.requires_grad() ? "trained" : "frozen", toString(head.weight.scalar_type()),
                  head.cap > 0 ? " with a cap" : "");
  return takes_fast_path(FastPath::kRowKernels, x.device(), kind, [&] {
    constexpr int64_t kRows = 11;
    constexpr int64_t kTileRows = 8;
    RandomInputs draw(x.device());
    // The last target is the last token.
    const Tensor targets = (at::arange(1, kRows + 1) * (vocabulary - 1)).floor_divide(kRows).to(x.device());
    const Tensor gains = draw({kRows}, at::kFloat).abs();
    const auto with = [head](const Tensors& in) { return Head{in[1], {}, in[2], head.cap, head.type}; };
    return SelfCheck{{draw({kRows, 8}, x.scalar_type(), true), draw.like(head.weight, {vocabulary, 8}),
                      draw.like(head.bias, {vocabulary})},
                     [=](const Tensors& in) {
                       return Tensors{gpu_losses(in[0], with(in), targets, kTileRows),
                                      gpu_weighted_loss(in[0], with(in), targets, gains, kTileRows)};
                     },
                     [=](const Tensors& in) {
                       const Tensor losses = plain_losses(in[0], with(in), targets, kTileRows);
                       return Tensors{losses.detach(), losses.dot(gains)};
                     },
                     head.type};
  });
}

}  // namespace

Tensor logits(const Tensor& x, const Head& head) {
  const Tensor uncapped = unrounded_linear(x, head.weight, head.bias, head.type);
  return head.cap > 0 ? (uncapped / head.cap).tanh() * head.cap : uncapped;
}

Tensor head_losses(const Tensor& x, const Head& head, const Tensor& targets, int64_t tile_rows) {
  const bool needs_gradients =
      at::GradMode::is_enabled() && (x.requires_grad() || head.weight.requires_grad());
  return (!needs_gradients && takes_loss_kernel(x, head) ? gpu_losses : plain_losses)(x, head, targets,
                                                                                      tile_rows);
}

Tensor weighted_head_loss(const Tensor& x, const Head& head, const Tensor& targets, const Tensor& gains,
                          int64_t tile_rows) {
  if (takes_loss_kernel(x, head)) return gpu_weighted_loss(x, head, targets, gains, tile_rows);
  if (x.size(0) <= tile_rows) return (plain_losses(x, head, targets, tile_rows) * gains).sum();
  return PlainWeightedLoss::apply(x, head.weight, if_defined(head.bias), head, targets, gains, tile_rows);
}

}  // namespace ropewalk::fused
