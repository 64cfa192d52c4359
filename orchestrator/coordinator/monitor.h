#pragma once

#include <map>
#include <optional>

#include "orchestrator/cluster/live_state.h"
#include "orchestrator/schedule/scheduler.h"
#include "orchestrator/store/store.h"

namespace ropewalk {

// Monitor follows what the workers are doing, for progress.json and the leases. It decides nothing.
class Monitor {
 public:
  // Attempt is one try at a job. `tokens` and `flops` are those of the whole job.
  struct Attempt {
    std::string job;
    std::string label;
    std::vector<int> slots;
    double tokens = 0;
    double flops = 0;
    double began_at = 0;
    double resumed_fraction = 0;
    double fraction = 0;
    double tokens_per_second = 0;
    double loss = -1;
    std::set<FastPath> fast_paths;

    double flops_per_second() const { return tokens_per_second * flops / tokens; }
  };

  Monitor(std::string launch, int64_t sweep, const std::vector<std::string>& slot_hosts);

  // Notes that `slot` has sent a message, which renews its lease.
  void on_heard(int slot);
  void on_heartbeat(int slot, const Heartbeat& heartbeat) { state_.workers[slot].device = heartbeat.device; }
  void on_start(const command::Start& start, const StoredTask& task, double flops);
  void on_started(int slot, const Started& started) { peak_flops_[slot] = started.peak_flops; }
  void on_progress(int slot, const Progress& progress);
  // Forgets the attempt, and returns what was known of it.
  Attempt on_close(const command::Close& close);

  // Returns the open attempts, by number.
  const std::map<int64_t, Attempt>& attempts() const { return attempts_; }
  // Returns a slot that has been silent for longer than `seconds`, if there is one.
  std::optional<int> silent_slot(double seconds) const;
  // Returns what progress.json should hold now. The sweep is expected to become `growth` times as large.
  LiveState state(const Scheduler& scheduler, double growth);

 private:
  void describe_workers(const SlotPool& slots);

  LiveState state_;
  std::vector<double> heard_at_;
  std::vector<double> peak_flops_;
  std::map<int64_t, Attempt> attempts_;
  double launched_at_;
  // `closed_flops_` is the work done by those attempts of this launch that are closed.
  double closed_flops_ = 0;
};

}  // namespace ropewalk
