#include "worker/train/adamw.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

namespace ropewalk {

AdamW::AdamW(const NamedTensors& parameters, double weight_decay, const Moment& saved)
    : matrices_{weight_decay} {
  for (const auto& [name, parameter] : parameters) {
    const auto moment = [&](const std::string& key) {
      return state_[name][key] = saved ? saved(key, name) : at::zeros_like(parameter);
    };
    Group& group = parameter.dim() == 2 ? matrices_ : gains_;
    group.parameters.push_back(parameter);
    group.gradients.push_back(parameter.grad());
    group.means.push_back(moment("adam.mean." + name));
    group.squares.push_back(moment("adam.square." + name));
  }
  const Tensor& any = parameters.begin()->second;
  count_ = at::zeros({}, any.options());
  // A GPU's kernel reads the rate as fp32.
  lr_ = at::zeros({}, any.options().dtype(any.is_cpu() ? at::kDouble : at::kFloat));
}

void AdamW::prepare(int64_t step, double lr) {
  count_.fill_(step + 1);
  lr_.fill_(lr);
}

void AdamW::update() {
  const at::NoGradGuard no_grad;
  for (const Group* group : {&matrices_, &gains_}) {
    if (group->parameters.empty()) continue;
    at::_fused_adamw_(group->parameters, group->gradients, group->means, group->squares, {},
                      std::vector(group->parameters.size(), count_), lr_, 0.9, 0.95, group->weight_decay,
                      1e-8,
                      /*amsgrad=*/false, /*maximize=*/false);
  }
}

}  // namespace ropewalk
