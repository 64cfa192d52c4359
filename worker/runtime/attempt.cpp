#include "worker/runtime/attempt.h"

#include <cmath>

#include "support/errors.h"
#include "support/process.h"
#include "worker/runtime/device.h"
#include "worker/runtime/weights.h"

namespace ropewalk {
namespace {

std::unique_ptr<Collective> join_gang(const Task& task, const WorkerLink& link) {
  if (task.gang.size() == 1) return std::make_unique<Collective>();
  return make_relayed_collective(link, task.attempt, task.member, static_cast<int>(task.gang.size()));
}

// Estimates depend a little on the processor, and members with different plans would wait for one another for
// ever.
MemoryPlan as_leader_has_it(MemoryPlan plan, Collective& gang) {
  const auto agree = [&]<typename Field>(Field& field) {
    const double own = gang.member() == 0 ? static_cast<double>(static_cast<int64_t>(field)) : 0;
    field = static_cast<Field>(std::llround(sum_over(gang, own, at::kCPU)));
  };
  agree(plan.micro_batch);
  agree(plan.recompute);
  agree(plan.offloads);
  agree(plan.sharding);
  agree(plan.splits_sequence);
  return plan;
}

MemoryPlan plan_or_fail(const JobSpec& spec, int64_t sequences, const Task& task, MemoryLimit limit) {
  if (const auto plan = plan_memory(spec, sequences, std::ssize(task.gang), limit, task.memory_level))
    return *plan;
  fail("out of memory, even with one sequence at a time{}",
       spec.training() != nullptr ? " and activation checkpointing" : "");
}

}  // namespace

Attempt::Attempt(Task task, JobSpec spec, at::Device device, const WorkerLink& link)
    : task_(std::move(task)),
      spec_(std::move(spec)),
      folder_(task_.folder),
      device_(device),
      link_(link),
      progress_{.attempt = task_.attempt},
      scope_(as_job_thread()),
      text_(open_text(task_, spec_.model.tokenizer)),
      host_gang_(join_gang(task_, link)),
      gang_(device.is_cpu() || members() == 1 ? host_gang_ : make_nccl_collective(*host_gang_, device)) {
  set_deterministic(device_, spec_.resources.is_deterministic);
  // A job whose weights never fit would not get as far as plan_memory(), and would be tried for ever.
  plan_or_fail(spec_, INT32_MAX, task_, {acts_as_gpu(device_)});
}

JobThread Attempt::as_job_thread() {
  // Another path rounds differently, so a deterministic job keeps to its own even after a crash.
  const bool is_wary = task_.has_crashed && !spec_.resources.is_deterministic;
  return {.allowed = is_wary ? std::set<FastPath>() : spec_.resources.fast_paths,
          .emulates_gpu = environment_variable("ROPEWALK_EMULATE_GPU") == "1",
          .is_deterministic = spec_.resources.is_deterministic,
          .on_heartbeat = [this] { on_heartbeat(); },
          .on_log = [this](const std::string& line) { link_.log(line); }};
}

const MemoryPlan& Attempt::plan_memory(int64_t sequences) {
  plan_ = as_leader_has_it(plan_or_fail(spec_, sequences, task_, {acts_as_gpu(device_), task_.memory_bytes}),
                           *host_gang_);
  log_line(plan_.describe());
  save_host_memory(device_.is_cpu() && plan_.recompute);
  return plan_;
}

NamedTensors Attempt::load_weights() const {
  return ropewalk::load_weights(task_, spec_.model, device_, spec_.weight_precision());
}

std::optional<ResumePoint> Attempt::load(const std::string& name) {
  std::optional<ResumePoint> point = ResumePoint::open(folder_, name, *host_gang_, device_);
  if (!point || point->values().at("job") != name ||
      point->values().at("parent_weights") != task_.parent_weights)
    return std::nullopt;
  return point;
}

void Attempt::save(const std::string& name, JobState state) {
  text_.verify();
  state.values["job"] = name;
  state.values["parent_weights"] = task_.parent_weights;
  save_resume_point(folder_, name, fmt::format("{}-{}", task_.attempt, tokens_), std::move(state),
                    *host_gang_);
}

std::optional<ResumePoint> Attempt::load_resume_point() {
  std::optional<ResumePoint> point = load(task_.job);
  if (point) progress_.fraction = progress_.resumed_fraction = point->values().at("fraction");
  return point;
}

std::optional<ResumePoint> Attempt::load_trunk() {
  const TrainSpec& spec = *spec_.training();
  for (int64_t last = spec.trunk.empty() ? 0 : spec.schedule.trunk_steps(spec.steps); last > 0; --last) {
    // Hosts may see different files, so the leader chooses.
    const int64_t seen = is_leader() ? folder_.latest_trunk_step(spec.trunk, last) : 0;
    last = std::llround(sum_over(*host_gang_, static_cast<double>(seen), at::kCPU));
    if (std::optional<ResumePoint> point = load(RunFolder::trunk_point(spec.trunk, last))) return point;
  }
  return std::nullopt;
}

void Attempt::save_trunk(int64_t step, JobState state) {
  const std::string& trunk = spec_.training()->trunk;
  fs::create_directories(folder_.trunk_points(trunk));
  save(RunFolder::trunk_point(trunk, step), std::move(state));
}

bool Attempt::checkpoint_if_due(double fraction, int64_t new_tokens, const std::function<JobState()>& state) {
  tokens_ += new_tokens;
  progress_.fraction = fraction;
  progress_.tokens_per_second = static_cast<double>(tokens_) / (steady_seconds() - began_at_);
  const Switchboard::Orders orders = link_.take_orders();
  if (orders.abort) return false;
  const bool is_due = steady_seconds() - saved_at_ >= spec_.resources.checkpoint_seconds;
  bool saves = is_leader() && fraction < 1 && (is_due || orders.checkpoint || orders.stop);
  // Without shards, the leader has the whole state, and can save it without the others knowing.
  if (plan_.sharding != Sharding::kNone) saves = sum_over(*host_gang_, saves ? 1 : 0, at::kCPU) > 0;
  if (!saves) {
    heartbeat();
    return true;
  }
  JobState own = state();
  own.values["fraction"] = fraction;
  save(task_.job, std::move(own));
  saved_at_ = steady_seconds();
  progress_.saved = is_leader();
  report();
  return !orders.stop;
}

void Attempt::on_heartbeat() {
  // A new fast path is reported before the wait, so that it is on record if it hangs.
  if (job_thread().taken != progress_.fast_paths) report();
  keep_pace(device_);
  if (report_timer_.due()) report();
}

void Attempt::report() {
  progress_.memory_bytes = memory_in_use_bytes(device_);
  progress_.fast_paths = job_thread().taken;
  link_.send(Packet::of(progress_));
  progress_.saved = false;
  progress_.steps.clear();
  progress_.validations.clear();
}

}  // namespace ropewalk
