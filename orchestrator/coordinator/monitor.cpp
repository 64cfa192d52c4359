#include "orchestrator/coordinator/monitor.h"

#include <algorithm>

#include "support/clock.h"

namespace ropewalk {
namespace {

double flops_done(const Monitor::Attempt& attempt) {
  return attempt.flops * (attempt.fraction - attempt.resumed_fraction);
}

}  // namespace

Monitor::Monitor(std::string launch, int64_t sweep, const std::vector<std::string>& slot_hosts)
    : state_{.launch = std::move(launch), .sweep = sweep, .progressed_at = unix_seconds()},
      heard_at_(slot_hosts.size(), steady_seconds()),
      peak_flops_(slot_hosts.size()),
      launched_at_(steady_seconds()) {
  for (const std::string& host : slot_hosts)
    state_.workers.push_back({.host = host, .heard_at = unix_seconds()});
}

void Monitor::on_heard(int slot) {
  heard_at_[slot] = steady_seconds();
  state_.workers[slot].heard_at = unix_seconds();
}

void Monitor::on_start(const command::Start& start, const StoredTask& task, double flops) {
  attempts_[start.attempt] = {start.job, task.label, start.slots, task.tokens, flops, steady_seconds()};
}

void Monitor::on_progress(int slot, const Progress& progress) {
  const auto found = attempts_.find(progress.attempt);
  if (found == attempts_.end()) return;
  Attempt& attempt = found->second;
  if (progress.fraction > attempt.fraction) state_.progressed_at = unix_seconds();
  attempt.resumed_fraction = progress.resumed_fraction;
  attempt.fraction = std::max(attempt.fraction, progress.fraction);
  state_.saves += progress.saved ? 1 : 0;
  state_.workers[slot].memory_bytes = progress.memory_bytes;
  if (slot != attempt.slots[0]) return;
  attempt.tokens_per_second = progress.tokens_per_second;
  attempt.fast_paths = progress.fast_paths;
  if (!progress.steps.empty()) attempt.loss = progress.steps.back().loss;
}

Monitor::Attempt Monitor::on_close(const command::Close& close) {
  Attempt attempt = std::move(attempts_.extract(close.attempt).mapped());
  if (close.outcome == Outcome::kDone) attempt.fraction = 1;
  closed_flops_ += flops_done(attempt);
  if (is_result(close.outcome)) {
    ++state_.saves;
    state_.progressed_at = unix_seconds();
  }
  return attempt;
}

std::optional<int> Monitor::silent_slot(double seconds) const {
  const auto oldest = std::ranges::min_element(heard_at_);
  if (steady_seconds() - *oldest <= seconds) return std::nullopt;
  return oldest - heard_at_.begin();
}

LiveState Monitor::state(const Scheduler& scheduler, double growth) {
  const JobGraph& jobs = scheduler.jobs();
  double left = jobs.unfinished_flops() + (growth - 1) * jobs.total_flops();
  double done = closed_flops_;
  double longest_seconds = 0;
  for (const auto& [number, attempt] : attempts_) {
    left -= attempt.flops * attempt.fraction;
    done += flops_done(attempt);
    if (attempt.tokens_per_second > 0) {
      longest_seconds =
          std::max(longest_seconds, attempt.flops * (1 - attempt.fraction) / attempt.flops_per_second());
    }
  }
  const double elapsed = steady_seconds() - launched_at_;
  state_.updated_at = unix_seconds();
  state_.jobs = jobs.size();
  state_.unfinished = jobs.count(JobStatus::kPending) + jobs.count(JobStatus::kRunning);
  state_.failed = jobs.count(JobStatus::kFailed);
  state_.fraction = std::clamp(1 - left / (growth * jobs.total_flops()), 0.0, 1.0);
  // The first seconds are mostly start-up.
  state_.eta_seconds = done > 0 && elapsed > 3 ? std::max(left / done * elapsed, longest_seconds) : -1;
  describe_workers(scheduler.slots());
  return state_;
}

void Monitor::describe_workers(const SlotPool& slots) {
  for (int slot = 0; slot < slots.size(); ++slot) {
    WorkerState& worker = state_.workers[slot];
    worker = {.host = worker.host,
              .device = worker.device,
              .state = slots.is_set_aside(slot) ? "set_aside" : "idle",
              .memory_bytes = worker.memory_bytes,
              .heard_at = worker.heard_at};
  }
  for (const auto& [number, attempt] : attempts_) {
    const auto members = static_cast<double>(attempt.slots.size());
    for (const int slot : attempt.slots) {
      WorkerState& worker = state_.workers[slot];
      if (++worker.jobs == 1) {
        worker.state = "busy";
        worker.job = attempt.job;
        worker.label = attempt.label;
        worker.fraction = attempt.fraction;
        worker.loss = attempt.loss;
      }
      worker.tokens_per_second += attempt.tokens_per_second / members;
      if (peak_flops_[slot] > 0)
        worker.share_of_peak =
            std::max(worker.share_of_peak, 0.0) + attempt.flops_per_second() / members / peak_flops_[slot];
    }
  }
}

}  // namespace ropewalk
