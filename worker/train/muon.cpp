#include "worker/train/muon.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "schema/huggingface/tensor_rules.h"

namespace ropewalk {
namespace {

constexpr double kMomentum = 0.95;
constexpr const char* kMomentumKey = "muon.momentum.";

// Five Newton-Schulz steps bring every singular value near 1. The coefficients are Keller Jordan's.
Tensor orthogonalized(const Tensor& matrix, at::ScalarType type) {
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.t() : matrix).div(matrix.norm().clamp_min(1e-7)).to(type).contiguous();
  for (int step = 0; step < 5; ++step) {
    const Tensor gram = x.mm(x.t());
    x = x.addmm(gram.addmm(gram, gram, -4.7750, 2.0315), x, 3.4445);
  }
  return is_tall ? x.t() : x;
}

}  // namespace

Muon::Muon(const JobSpec& job, const Gradients& gradients, const AdamW::Moment& saved)
    : gang_(gradients.shards().gang()),
      weight_decay_(job.training()->weight_decay),
      product_type_(job.model.precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat) {
  if (!job.training()->muon_lr) return;
  const ModuleRows rows = module_rows(job.model.shape);
  for (const auto& [name, weight] : gradients.updated()) {
    const at::IntArrayRef sizes = gradients.sizes_of(name);
    if (!name.starts_with("blocks.") || sizes.size() != 2) continue;
    matrices_[name] = {weight, saved ? saved(kMomentumKey + name, name) : at::zeros_like(weight),
                       gradients.part_of(name), sizes.vec(),
                       name.ends_with(".qkv")       ? rows.qkv
                       : name.ends_with(".gate_up") ? rows.up
                                                    : std::vector{sizes[0]}};
  }
  lr_ = at::zeros({}, gradients.all().options());
}

void Muon::prepare(double lr) {
  if (lr_.defined()) lr_.fill_(lr);
}

Tensor Muon::direction_of(const Matrix& matrix) const {
  Tensor whole = matrix.weight.grad().lerp(matrix.momentum, kMomentum);
  if (matrix.part) {
    const Tensor own = std::exchange(whole, at::empty(matrix.sizes, whole.options()));
    matrix.part->of(whole.view(-1)).copy_(own.view(-1));
    gang_.gather_parts(whole.view(-1));
  }
  for (const Tensor& module : whole.split_with_sizes(matrix.module_rows)) {
    const double aspect = static_cast<double>(module.size(0)) / static_cast<double>(module.size(1));
    module.copy_(orthogonalized(module, product_type_)).mul_(std::sqrt(std::max(aspect, 1.0)));
  }
  return matrix.part ? matrix.part->of(whole.view({1, -1}), 1) : whole;
}

void Muon::update() {
  if (matrices_.empty()) return;
  const at::NoGradGuard no_grad;
  const Tensor kept = 1 - lr_ * weight_decay_;
  for (const auto& [name, matrix] : matrices_) {
    matrix.momentum.lerp_(matrix.weight.grad(), 1 - kMomentum);
    matrix.weight.mul_(kept).addcmul_(direction_of(matrix), lr_, -1);
  }
}

NamedTensors Muon::state_of(const std::string& parameter) const {
  return {{kMomentumKey + parameter, matrices_.at(parameter).momentum}};
}

}  // namespace ropewalk
