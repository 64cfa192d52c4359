#include "worker/train/validator.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/full.h>

#include <cmath>

#include "worker/runtime/weights.h"

namespace ropewalk {

Validator::Validator(Attempt& attempt, const Decoder& model, const Gradients& gradients,
                     const MemoryPlan& memory)
    : attempt_(attempt),
      spec_(*attempt.spec().training()),
      model_(model),
      gradients_(gradients),
      memory_(memory) {
  if (spec_.validation)
    text_.emplace(open_text(attempt.task(), spec_.validation->text, attempt.spec().model.tokenizer));
}

double Validator::loss_of(const ScoredText& scored) {
  const at::NoGradGuard no_grad;
  const NamedTensors weights = model_.parameters().all();
  // A decoder is built for one length, and its tables may be as large as the model.
  const Decoder twin(
      attempt_.spec().model, scored.length, attempt_.device(),
      [&](const std::string& name, at::IntArrayRef, const Initializer&) { return weights.at(name); });
  const WindowLayout windows(scored);
  const Collective& gang = attempt_.batch_gang();
  const int64_t most =
      std::max<int64_t>(memory_.micro_batch * spec_.length / scored.length, 1) * gang.members();
  double sum = 0;
  for (int64_t first = 0, count = 0; first < windows.size(); first += count) {
    const int64_t length = windows[first].length;
    count = 1;
    while (count < most && first + count < windows.size() && windows[first + count].length == length) ++count;
    // Scattered weights need a pass from every member, so one with no window of its own counts another's as
    // 0.
    const Range own = gang.own_part_of(count);
    std::vector<int64_t> starts = {windows[first + own.first].start};
    for (int64_t index = own.first + 1; index < own.last; ++index)
      starts.push_back(windows[first + index].start);
    const Tensor tokens = text_->windows(starts, length).to(attempt_.device());
    const Batch batch{tokens, at::full({tokens.size(0), length}, own.size() > 0 ? 1 : 0,
                                       tokens.options().dtype(at::kFloat))};
    sum += gradients_.loss_under(twin, batch, memory_).item<double>();
    heartbeat();
  }
  return sum_over(attempt_.gang(), sum, attempt_.device()) / static_cast<double>(scored.tokens);
}

void Validator::after(int64_t step) {
  if (!text_ || (step % spec_.validation->every != 0 && step != spec_.steps)) return;
  for (const EvalSpec& evaluation : spec_.validation->evaluations) {
    const ValidatedStep point{step, evaluation.text.length, loss_of(evaluation.text),
                              spec_.validation->text_name};
    text_->verify();
    if (!std::isfinite(point.loss)) continue;
    attempt_.log_step(curve_.emplace_back(point));
    if (attempt_.is_leader())
      log_line(
          fmt::format("validation after step {}  length {}  loss {:.4f}", step, point.length, point.loss));
  }
}

void Validator::save(Json& values) const {
  if (text_) values["validation"] = {{spec_.validation->text.digest, curve_}};
}

void Validator::restore(const Json& values) {
  if (!text_) return;
  values.value("validation", Json::object())
      .value(spec_.validation->text.digest, Json::array())
      .get_to(curve_);
  for (ValidatedStep& point : curve_) {
    point.text = spec_.validation->text_name;
    attempt_.log_step(point);
  }
}

}  // namespace ropewalk
