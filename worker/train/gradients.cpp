#include "worker/train/gradients.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include "worker/tensors/job_thread.h"
#include "worker/train/batch_pass.h"
#include "worker/train/block_tape.h"

namespace ropewalk {

Gradients::Gradients(Decoder& model, const std::function<bool(const std::string&)>& is_trained, Shards shards)
    : model_(model),
      shards_(std::move(shards)),
      groups_(model.parameters().groups()),
      parameters_(model.parameters().all()) {
  std::erase_if(parameters_, [&](const auto& parameter) { return !is_trained(parameter.first); });
  int64_t size = 0;
  for (const auto& [name, parameter] : parameters_) {
    parameter.requires_grad_();
    size += (updated_[name] = shards_.is_scattered(name) ? shards_.part_of(name) : parameter).numel();
  }
  buffer_ = at::zeros({size}, parameters_.begin()->second.options());
  int64_t offset = 0;
  // Autograd adds in place to a gradient that is already there.
  const auto place = [&](const Tensor& tensor) {
    offset += tensor.numel();
    return tensor.mutable_grad() = buffer_.slice(0, offset - tensor.numel(), offset).view(tensor.sizes());
  };
  for (const NamedTensors& group : groups_) {
    const int64_t first = offset;
    for (const auto& [name, parameter] : group) {
      if (parameters_.contains(name) && !shards_.is_scattered(name)) place(parameter);
    }
    buckets_.push_back(buffer_.slice(0, first, offset));
  }
  for (auto& [name, tensor] : updated_) {
    if (shards_.is_scattered(name)) {
      scattered_gradients_.push_back(place(tensor));
    } else if (const std::optional<Range> part = part_of(name)) {
      const Tensor whole =
          std::exchange(tensor, part->of(tensor.variable_data().view({1, -1}), 1).variable_data());
      tensor.mutable_grad() = part->of(whole.grad().view({1, -1}), 1);
    }
  }
  if (model.shape().is_tied) groups_.back()["embedding"] = groups_.front().at("embedding");
  if (!shards_.scatters()) model.cast_weights();
}

at::IntArrayRef Gradients::sizes_of(const std::string& name) const {
  return shards_.is_scattered(name) ? shards_.sizes_of(name) : parameters_.at(name).sizes();
}

std::optional<Range> Gradients::part_of(const std::string& name) const {
  const at::IntArrayRef sizes = sizes_of(name);
  if (!shards_.divides(name, sizes)) return std::nullopt;
  return shards_.gang().own_part_of(c10::multiply_integers(sizes));
}

void Gradients::begin_step() {
  buffer_.zero_();
  if (!shards_.scatters()) model_.cast_weights();
}

void Gradients::forward(size_t group, const std::function<void()>& work) const {
  shards_.gather(groups_[group]);
  work();
  shards_.release(groups_[group], /*has_gradients=*/false);
}

Tensor Gradients::loss_under(const Decoder& twin, const Batch& batch, const MemoryPlan& plan) const {
  const at::NoGradGuard no_grad;
  const BatchPass pass(twin, batch, plan.splits_sequence ? shards_.gang() : Collective::alone());
  Decoder::Residual stream;
  forward(0, [&] { stream.x = pass.embed(); });
  for (int64_t layer = 0; layer < twin.layers(); ++layer)
    forward(layer + 1, [&] { stream = twin.block(layer, stream, pass.attention()); });
  Tensor loss;
  forward(groups_.size() - 1, [&] { loss = pass.loss(stream.sum()); });
  return loss;
}

Tensor Gradients::accumulate(const Batch& batch, const MemoryPlan& plan, bool is_last) {
  const auto backward = [&](size_t group, const auto& work) {
    shards_.gather(groups_[group]);
    work();
    shards_.release(groups_[group], /*has_gradients=*/true);
    if (is_last && buckets_[group].numel() > 0) shards_.gang().begin_sum(buckets_[group]);
  };
  const BatchPass pass(model_, batch, plan.splits_sequence ? shards_.gang() : Collective::alone());
  Tensor embedded;
  forward(0, [&] { embedded = pass.embed(); });
  BlockTape tape(model_, plan, embedded, pass.attention());
  for (int64_t layer = 0; layer < model_.layers(); ++layer) forward(layer + 1, [&] { tape.forward(); });
  Tensor loss;
  backward(groups_.size() - 1, [&] {
    loss = pass.loss(tape.output());
    loss.backward();
    // The loss's graph would keep the last block's output and its gradient alive.
    loss = loss.detach();
  });
  for (int64_t layer = model_.layers() - 1; layer >= 0; --layer) {
    backward(layer + 1, [&] { tape.backward(); });
    heartbeat();
  }
  backward(0, [&] {
    if (embedded.requires_grad()) embedded.backward(tape.input_gradient());
  });
  return loss;
}

bool Gradients::are_finite() const {
  const bool is_finite = buffer_.isfinite().all().item<bool>();
  return shards_.scatters() ? sum_over(shards_.gang(), is_finite ? 0 : 1, buffer_.device()) == 0 : is_finite;
}

void Gradients::clip(double largest_norm) {
  Tensor norm;
  if (acts_as_gpu(buffer_) && !shards_.scatters()) {
    norm = buffer_.norm();
  } else {
    Tensor square = at::zeros({}, buffer_.options());
    for (const Tensor& part : scattered_gradients_) square += fused::sum_of_squares(part);
    if (shards_.scatters()) shards_.gang().sum(square);
    for (const Tensor& bucket : buckets_) square += fused::sum_of_squares(bucket);
    norm = square.sqrt();
  }
  buffer_.mul_((largest_norm / (norm + 1e-6)).clamp_max(1));
}

void Gradients::end_step() const {
  std::vector<Tensor> wholes;
  for (const auto& [name, parameter] : parameters_) {
    if (!shards_.scatters() && part_of(name)) wholes.push_back(parameter.variable_data().view(-1));
  }
  if (!wholes.empty()) shards_.gang().gather_parts(wholes);
}

}  // namespace ropewalk
