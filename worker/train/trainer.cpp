// The loop of every job that learns: its steps, its resume points, and the checkpoint that it ends with.
#include "worker/train/trainer.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "worker/position/fitted.h"
#include "worker/runtime/weights.h"
#include "worker/tensors/tensor_bytes.h"
#include "worker/train/batch_pass.h"
#include "worker/train/cuda_graph_step.h"
#include "worker/train/gradients.h"
#include "worker/train/optimizer.h"
#include "worker/train/starting_point.h"
#include "worker/train/validator.h"

namespace ropewalk {
namespace {

constexpr int64_t kLoggedSteps = 200;
// Small gradients would underflow in fp16, so its loss is multiplied by a power of two. That scale halves
// when a gradient overflows, and now and then tries twice its value again.
constexpr double kLargestLossScale = 65536;
constexpr int64_t kStepsToDoubleLossScale = 200;

class Trainer {
 public:
  Trainer(Attempt& attempt, const MemoryPlan& memory, const std::optional<ResumePoint>& resumed,
          Shards shards)
      : attempt_(attempt),
        model_spec_(attempt.spec().model),
        spec_(*attempt.spec().training()),
        batches_(attempt.text(), spec_, attempt.device(),
                 open_documents(attempt.task(), attempt.text(), spec_)),
        memory_(memory),
        model_(model_spec_, spec_.length, attempt.device(), starting_parameters(attempt, resumed, shards)),
        gradients_(
            model_, [&](const std::string& name) { return is_trained(attempt.spec(), name); },
            std::move(shards)),
        optimizer_(attempt.spec(), gradients_, resumed ? saved_moments(*resumed) : AdamW::Moment()),
        validator_(attempt, model_, gradients_, memory_),
        loss_scale_(model_spec_.precision == Precision::kFp16 ? kLargestLossScale : 1) {
    // cuDNN would make a plan for each length of document or example.
    if (!batches_.has_fixed_shape()) job_thread().allowed.erase(FastPath::kCudnn);
    if (resumed) restore(resumed->values());
  }

  Ended run() {
    const int64_t steps = spec_.steps;
    // Members may take very different times to load their weights.
    attempt_.await_gang();
    if (spec_.fits_scaling() && step_ == 0) choose_start();
    if (step_ < steps && wants_graph()) capture_graph();
    if (step_ == steps) validator_.after(step_);
    timed_step_ = step_;
    timed_at_ = steady_seconds();
    while (step_ < steps) {
      const double lr = optimizer_.prepare(step_);
      const Tensor loss = take_step();
      ++step_;
      // Reading the loss makes the host wait for a GPU, so only logged steps do. A NaN stays in the weights.
      if ((step_ % log_period() == 0 || step_ == 1 || step_ == steps) && !log_step(loss.item<double>(), lr))
        return diverged("the loss was no longer finite");
      validator_.after(step_);
      if (!spec_.trunk.empty() && step_ == spec_.schedule.trunk_steps(steps))
        attempt_.save_trunk(step_, state());
      const double fraction =
          static_cast<double>(step_ - first_step_) / static_cast<double>(steps - first_step_);
      if (!attempt_.checkpoint_if_due(fraction, spec_.batch * spec_.length, [this] { return state(); })) {
        return {.outcome = Outcome::kStopped};
      }
    }
    return finish();
  }

 private:
  int64_t log_period() const { return (spec_.steps + kLoggedSteps - 1) / kLoggedSteps; }

  void restore(const Json& values) {
    const bool is_trunk = values.at("job") != attempt_.task().job;
    step_ = values.at("step");
    first_step_ = is_trunk ? step_ : values.value("first_step", int64_t{0});
    loss_scale_ = values.value("loss_scale", 1.0);
    log_line(fmt::format("{} after step {}", is_trunk ? "going on from the trunk" : "resuming", step_));
    for (const LoggedStep logged : values.at("log")) {
      // A shorter training has logged more often.
      if (!log_.empty() && log_.back().step / log_period() == logged.step / log_period()) continue;
      // The coordinator may have died before it stored these.
      attempt_.log_step(log_.emplace_back(logged));
    }
    validator_.restore(values);
  }

  AdamW::Moment saved_moments(const ResumePoint& resumed) const {
    return [&](const std::string& key, const std::string& name) {
      const at::IntArrayRef sizes = gradients_.updated().at(name).sizes();
      const std::optional<Range> part = gradients_.part_of(name);
      return part ? resumed.read(key, *part).view(sizes) : resumed.read(key, sizes);
    };
  }

  // Starts a fit from the candidate with the lowest loss on the same two batches, which the steps don't use.
  void choose_start() {
    const at::NoGradGuard no_grad;
    const std::vector<Tensor> starts = ScalingFit(*model_spec_.rope()).starts();
    const Tensor& state = gradients_.parameters().at(ScalingFit::kParameter);
    const Tensor losses = at::zeros({std::ssize(starts)}, state.options());
    const auto [first, last] = attempt_.batch_gang().own_part_of(2 * spec_.batch);
    for (int64_t row = first; row < last; ++row) {
      const Batch batch = batches_.cut(-1, row, row + 1);
      const BatchPass pass(model_, batch, attempt_.sequence_gang());
      for (int64_t index = 0; index < std::ssize(starts); ++index) {
        state.copy_(starts[index]);
        losses[index].add_(pass.loss(model_.blocks(pass.embed(), pass.attention())) / 2);
      }
    }
    attempt_.gang().sum(losses);
    log_line(fmt::format("losses of the starting points: {:.4f}", fmt::join(values_of<float>(losses), " ")));
    state.copy_(starts[losses.argmin().item<int64_t>()]);
  }

  bool wants_graph() const {
    // A graph takes as much memory again as its step, and its check copies the weights and the moments.
    const double room = attempt_.task().memory_bytes;
    if (room > 0 && 3 * peak_memory_bytes(attempt_.spec(), memory_, true) > room) return false;
    // A larger step keeps the GPU busy anyway.
    constexpr double kMostFlops = 2e13;
    const double flops = flops_per_token(attempt_.spec()) * static_cast<double>(spec_.batch * spec_.length);
    const bool has_fixed_shape =
        batches_.has_fixed_shape() && !spec_.positions.has_gaps() && model_spec_.shape.experts == 0;
    // A gang sums its buckets in mid-pass, and a fit makes its tables on the host.
    return acts_as_gpu(attempt_.device()) && job_thread().allowed.contains(FastPath::kCudaGraph) &&
           flops <= kMostFlops && has_fixed_shape && attempt_.members() == 1 && !spec_.fits_scaling() &&
           !memory_.offloads && attempt_.task().memory_level == 0;
  }

  void capture_graph() {
    std::vector<Tensor> tensors;
    const JobState own = state();
    std::ranges::copy(own.tensors | std::views::values, std::back_inserter(tensors));
    optimizer_.prepare(step_);
    graph_step_ = CudaGraphStep::capture([this](const Batch& batch) { return device_work(batch); },
                                         own_batch(), tensors, gradients_.all());
  }

  // Returns this member's rows of the step's batch. Every member must make a pass, and with scattered weights
  // equally many, so a short share is filled up with a row that has no weight.
  Batch own_batch() const {
    const Collective& gang = attempt_.batch_gang();
    const Range own = gang.own_part_of(spec_.batch);
    const int64_t rows = gradients_.shards().scatters() ? gang.part_of(spec_.batch, gang.members() - 1).size()
                                                        : std::max<int64_t>(own.size(), 1);
    Batch batch = batches_.cut(step_, own.first, own.first + rows);
    if (rows > own.size()) batch.weights[-1].zero_();
    return batch;
  }

  // Returns the mean loss of the whole batch.
  Tensor take_step() {
    const Batch batch = own_batch();
    const auto work_on = [this](const Batch& rows) {
      return graph_step_ ? (*graph_step_)(rows) : device_work(rows);
    };
    if (!scales_loss()) return work_on(batch);
    if (step_ % kStepsToDoubleLossScale == 0) loss_scale_ = std::min(2 * loss_scale_, kLargestLossScale);
    const auto scaled = [&] {
      Batch rows = batch;
      rows.weights = batch.weights * loss_scale_;
      return rows;
    };
    Tensor loss = work_on(scaled());
    // The step is done again rather than skipped, so every batch counts, as at the other precisions.
    while (loss_scale_ > 1 && !gradients_.are_finite()) {
      loss_scale_ /= 2;
      loss = work_on(scaled());
    }
    gradients_.all().div_(loss_scale_);
    update();
    return loss / loss_scale_;
  }

  bool scales_loss() const { return model_spec_.precision == Precision::kFp16; }

  // Does all of a step that needs no decision by the host, and returns the loss. That includes the update,
  // unless the host must first look for an overflow.
  Tensor device_work(const Batch& batch) {
    gradients_.begin_step();
    Tensor loss = at::zeros({1}, at::TensorOptions(attempt_.device()).dtype(at::kFloat));
    const int64_t rows = batch.windows.size(0);
    for (int64_t row = 0; row < rows; row += memory_.micro_batch) {
      const int64_t end = std::min(row + memory_.micro_batch, rows);
      loss += gradients_.accumulate(batch.rows(row, end), memory_, /*is_last=*/end == rows);
    }
    attempt_.gang().sum(loss);
    if (!scales_loss()) update();
    return loss;
  }

  void update() {
    gradients_.clip(spec_.max_gradient_norm);
    optimizer_.update();
    gradients_.end_step();
  }

  // Returns whether the loss is finite.
  bool log_step(double loss, double lr) {
    if (!std::isfinite(loss)) return false;
    const double now = steady_seconds();
    const auto tokens =
        static_cast<double>((step_ - std::exchange(timed_step_, step_)) * spec_.batch * spec_.length);
    const LoggedStep& logged =
        log_.emplace_back(LoggedStep{step_, loss, lr, tokens / (now - std::exchange(timed_at_, now))});
    attempt_.log_step(logged);
    if (attempt_.is_leader()) {
      log_line(fmt::format("step {}  loss {:.4f}  lr {:.3g}  {:.0f} tokens/s", step_, loss, lr,
                           logged.tokens_per_second));
    }
    return true;
  }

  JobState state() const {
    JobState own{
        .values = {{"step", step_}, {"first_step", first_step_}, {"log", log_}, {"loss_scale", loss_scale_}}};
    validator_.save(own.values);
    for (const auto& [name, tensor] : gradients_.updated()) {
      NamedTensors& place = gradients_.part_of(name) ? own.parts : own.tensors;
      place[name] = tensor;
      place.merge(optimizer_.state_of(name));
    }
    return own;
  }

  Ended diverged(const std::string& how) {
    attempt_.report();
    return {.outcome = Outcome::kDiverged, .error = fmt::format("{} by step {}", how, step_)};
  }

  // A fine-tuning may begin worse than chance, and hasn't diverged for ending there.
  bool ends_far_worse_than_chance() const {
    constexpr double kFarNats = 2;
    // A mix adds its answers' mean loss to the text's.
    const double chance = std::log(model_spec_.shape.vocabulary) * (spec_.mix.empty() ? 1 : 2);
    // One small batch of odd text can be that bad by itself, so the last few must all be.
    const double limit = std::max(chance, log_.front().loss) + kFarNats;
    const auto last_few = log_ | std::views::drop(1) | std::views::reverse | std::views::take(3);
    return log_.size() > 2 &&
           std::ranges::all_of(last_few, [&](const LoggedStep& logged) { return logged.loss > limit; });
  }

  // The leader writes one file, and scattered weights come to it one at a time. Returns the file's digest on
  // the leader.
  std::string save_weights() const {
    const Shards& shards = gradients_.shards();
    const auto whole = [&](const std::string& name) {
      return shards.is_scattered(name) ? shards.gathered(name) : gradients_.parameters().at(name);
    };
    NamedTensors layout = gradients_.parameters();
    for (auto& [name, tensor] : layout) {
      if (shards.is_scattered(name)) tensor = at::zeros({}, at::kFloat).expand(shards.sizes_of(name));
      if (!attempt_.is_leader()) whole(name);
    }
    if (!attempt_.is_leader()) return "";
    attempt_.text().verify();
    const std::string& job = attempt_.task().job;
    return save_checkpoint(
        attempt_.folder().weights(job), layout,
        spec_.freezes_matrices() ? pointer_to_weights(attempt_.task()) : Json{{"job", job}}, whole);
  }

  Ended finish() {
    const NamedTensors& weights = gradients_.updated();
    // The host waits for the GPU only once.
    Tensor is_finite = at::ones({}, at::TensorOptions(attempt_.device()).dtype(at::kBool));
    for (const auto& [name, weight] : weights) is_finite &= weight.isfinite().all();
    if (sum_over(attempt_.gang(), is_finite.item<bool>() ? 0 : 1, attempt_.device()) > 0)
      return diverged("the weights were no longer finite");
    if (ends_far_worse_than_chance())
      return diverged(fmt::format("the loss had risen to {:.4g}, far worse than chance,", log_.back().loss));
    attempt_.report();
    Ended ended{.outcome = Outcome::kDone, .weights = save_weights()};
    if (spec_.fits_scaling())
      ended.inherited = ScalingFit(*model_spec_.rope()).as_settings(weights.at(ScalingFit::kParameter));
    return ended;
  }

  Attempt& attempt_;
  const ModelSpec& model_spec_;
  const TrainSpec& spec_;
  Batches batches_;
  MemoryPlan memory_;
  Decoder model_;
  Gradients gradients_;
  Optimizer optimizer_;
  Validator validator_;
  std::unique_ptr<CudaGraphStep> graph_step_;
  double loss_scale_;

  // `step_` counts the steps taken so far, of which `first_step_` were the trunk's.
  int64_t step_ = 0;
  int64_t first_step_ = 0;
  std::vector<LoggedStep> log_;
  int64_t timed_step_ = 0;
  double timed_at_ = 0;
};

}  // namespace

Ended train(Attempt& attempt) {
  const MemoryPlan& memory = attempt.plan_memory(attempt.spec().training()->batch);
  std::optional<ResumePoint> point = attempt.load_resume_point();
  if (!point) point = attempt.load_trunk();
  // The resume point's files are closed before the first step, so that a later one can take their place on
  // the disk.
  Trainer trainer(attempt, memory, std::exchange(point, std::nullopt),
                  Shards(attempt.gang(), memory.sharding));
  return trainer.run();
}

}  // namespace ropewalk
