#include "worker/train/trainer.h"

#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "worker/train/adamw.h"
#include "worker/train/gradients.h"

namespace ropewalk {
namespace {

constexpr int64_t kLoggedSteps = 200;

class Trainer {
 public:
  Trainer(Attempt& attempt, const Checkpoint& resumed)
      : attempt_(attempt),
        settings_(attempt.settings()),
        length_(settings_.integer("train.length")),
        batch_(settings_.integer("train.batch")),
        seed_(settings_.integer("train.seed")),
        memory_(attempt.memory_plan(length_, (batch_ + attempt.members() - 1) / attempt.members())),
        model_(settings_, length_, attempt.device(),
               resumed.tensors.empty() ? initial_parameters(seed_, attempt.device())
                                       : stored_parameters(resumed.tensors)),
        gradients_(model_),
        optimizer_(model_.parameters().all(), settings_.number("train.weight_decay"), resumed.tensors) {
    if (resumed.tensors.empty()) return;
    step_ = resumed.state.at("step");
    log_ = resumed.state.at("log");
    log_line(fmt::format("resuming after step {}", step_));
    // The coordinator may have died before it stored these.
    for (const LoggedStep& logged : log_) attempt_.log_step(logged);
  }

  Ended run() {
    const int64_t steps = settings_.integer("train.steps");
    const int64_t log_period = (steps + kLoggedSteps - 1) / kLoggedSteps;
    timed_step_ = step_;
    while (step_ < steps) {
      const double lr = learning_rate(settings_, step_);
      const Tensor loss = take_step(lr);
      ++step_;
      // Reading the loss makes the host wait for a GPU, so only logged steps do. A NaN stays in the weights.
      if ((step_ % log_period == 0 || step_ == 1 || step_ == steps) && !log_step(loss.item<double>(), lr))
        return diverged();
      const double fraction = static_cast<double>(step_) / static_cast<double>(steps);
      if (!attempt_.carry_on(fraction, batch_ * length_, [this] { return resume_point(); })) {
        return {.outcome = Outcome::kStopped};
      }
    }
    return finish();
  }

 private:
  // Returns the mean loss of the whole batch.
  Tensor take_step(double lr) {
    gradients_.clear();
    Tensor loss = at::zeros({1}, at::TensorOptions(attempt_.device()).dtype(at::kFloat));
    const auto [first, last] = attempt_.share_of(batch_);
    for (int64_t row = first; row < last;) {
      std::vector<int64_t> starts;
      for (const int64_t end = std::min(row + memory_.micro_batch, last); row < end; ++row) {
        starts.push_back(training_start(seed_, step_, row, attempt_.text().size(), length_));
      }
      const Tensor windows = attempt_.text().windows(starts, length_).to(attempt_.device());
      loss += gradients_.accumulate(windows, 1 / static_cast<double>(batch_ * length_), memory_.recompute,
                                    [&](const Tensor& bucket) {
                                      if (row == last) attempt_.gang().begin_sum(bucket);
                                      attempt_.show_life();
                                    });
    }
    attempt_.gang().sum(loss);
    gradients_.clip(settings_.number("train.clip"));
    optimizer_.update(step_, lr);
    return loss;
  }

  // Returns whether the loss is finite.
  bool log_step(double loss, double lr) {
    if (!std::isfinite(loss)) return false;
    const double now = steady_seconds();
    const auto tokens = static_cast<double>((step_ - std::exchange(timed_step_, step_)) * batch_ * length_);
    const LoggedStep& logged =
        log_.emplace_back(LoggedStep{step_, loss, lr, tokens / (now - std::exchange(timed_at_, now))});
    attempt_.log_step(logged);
    if (attempt_.is_leader()) {
      log_line(fmt::format("step {}  loss {:.4f}  lr {:.3g}  {:.0f} tokens/s", step_, loss, lr,
                           logged.tokens_per_second));
    }
    return true;
  }

  Checkpoint resume_point() const {
    Checkpoint point{model_.parameters().all(), {{"step", step_}, {"log", log_}}};
    point.tensors.insert(optimizer_.state().begin(), optimizer_.state().end());
    return point;
  }

  Ended diverged() {
    attempt_.report();
    return {.outcome = Outcome::kDiverged,
            .error = fmt::format("the loss was no longer finite by step {}", step_)};
  }

  Ended finish() {
    const NamedTensors weights = model_.parameters().all();
    for (const auto& [name, weight] : weights) {
      if (!weight.isfinite().all().item<bool>()) return diverged();
    }
    attempt_.report();
    if (!attempt_.is_leader()) return {.outcome = Outcome::kDone};
    attempt_.text().verify();
    const std::string& job = attempt_.task().job;
    return {.outcome = Outcome::kDone,
            .weights = save_checkpoint(attempt_.folder().weights(job), weights, {{"job", job}})};
  }

  Attempt& attempt_;
  const Settings& settings_;
  int64_t length_;
  int64_t batch_;
  int64_t seed_;
  MemoryPlan memory_;
  Decoder model_;
  Gradients gradients_;
  AdamW optimizer_;

  // Steps taken so far.
  int64_t step_ = 0;
  std::vector<LoggedStep> log_;
  int64_t timed_step_ = 0;
  double timed_at_ = steady_seconds();
};

}  // namespace

Ended train(Attempt& attempt) {
  return Trainer(attempt, attempt.load_resume_point().value_or(Checkpoint{})).run();
}

}  // namespace ropewalk
