// MPI rank 0: connects the scheduler to the workers and the database, until the sweep is finished or stopped
// or a worker is lost.

#include <cmath>

#include "orchestrator/coordinator/monitor.h"
#include "orchestrator/search/steering.h"
#include "orchestrator/store/requests.h"
#include "schema/spec/job_spec.h"
#include "support/clock.h"
#include "support/mpi/network.h"
#include "support/process.h"

namespace ropewalk {
namespace {

int rank_of(int slot) { return slot + kCoordinatorRank + 1; }

void tell(std::string_view prefix, const std::string& text) {
  fmt::print(stderr, "{}{}\n", prefix, text.substr(0, text.find('\n')));
}

class Coordinator {
 public:
  Coordinator(Network& network, Store& store, const RunFolder& folder, int64_t sweep,
              const std::string& launch, double lease_seconds, Sharing sharing)
      : network_(network),
        store_(store),
        folder_(folder),
        requests_(folder),
        sweep_(sweep),
        launch_(launch),
        lease_seconds_(lease_seconds),
        worker_bytes_(sharing.memory_bytes),
        hosts_(network.hosts().begin() + rank_of(0), network.hosts().end()),
        scheduler_(hosts_, store.last_attempt(), sharing),
        monitor_(launch, sweep, hosts_) {}

  // Returns whether every worker is still there.
  bool run() {
    take_sweep();
    bool is_whole = true;
    while (is_whole) {
      if (request_timer_.due()) take_requests();
      execute_commands();
      steer();
      // Tasks have gone out before this, so the workers don't wait for the disk.
      commit();
      if (scheduler_.is_finished() && !(steering_->is_busy() && scheduler_.wants_jobs())) break;
      if (ping_timer_.due()) order_all(Order::Action::kPing);
      if (progress_timer_.due()) publish_progress(false);
      if (!receive_all()) sleep_seconds(network_.pause_seconds());
      is_whole = check_leases();
    }
    commit();
    if (const std::optional<std::string> error = scheduler_.common_failure()) {
      tell(kFatalPrefix, "the first jobs all failed alike: " + *error);
    }
    if (!steering_->error().empty()) tell(kFatalPrefix, steering_->error());
    if (is_whole) order_all(Order::Action::kExit);
    publish_progress(true);
    return is_whole;
  }

 private:
  void take_sweep() {
    scheduler_.on_jobs(store_.jobs(sweep_));
    steering_.emplace(store_, sweep_, scheduler_.slots().size());
  }

  void steer() {
    if (!steering_->is_busy() || !scheduler_.wants_jobs()) return;
    if (!steering_->advance(static_cast<int>(scheduler_.slots().available().size()))) return;
    scheduler_.on_jobs(store_.jobs(sweep_));
    execute_commands();
    network_.note_activity();
  }

  bool receive_all() {
    // The number is bounded, so that results are committed even while more keep coming.
    const auto most =
        static_cast<int>(4 * std::max<size_t>(scheduler_.slots().size(), monitor_.attempts().size()));
    int count = 0;
    for (; count < most; ++count) {
      const std::optional<Network::Delivery> delivery = network_.receive();
      if (!delivery) break;
      on_packet(delivery->from - rank_of(0), delivery->packet);
    }
    has_backlog_ = count == most;
    return count > 0;
  }

  void on_packet(int slot, const Packet& packet) {
    monitor_.on_heard(slot);
    if (const auto heartbeat = packet.as<Heartbeat>()) {
      monitor_.on_heartbeat(slot, *heartbeat);
    } else if (const auto started = packet.as<Started>()) {
      monitor_.on_started(slot, *started);
      if (led_by(slot, started->attempt) != nullptr) store_.describe_attempt(*started);
    } else if (const auto progress = packet.as<Progress>()) {
      if (const Monitor::Attempt* attempt = led_by(slot, progress->attempt)) {
        store_.add_steps(attempt->job, *progress);
        if (progress->fast_paths != attempt->fast_paths)
          store_.set_fast_paths(progress->attempt, progress->fast_paths);
      }
      monitor_.on_progress(slot, *progress);
      if (progress->saved) scheduler_.on_checkpoint(progress->attempt, progress->fraction);
    } else if (auto ended = packet.as<Ended>()) {
      ended_ = std::move(*ended);
      const bool was_set_aside = scheduler_.slots().is_set_aside(slot);
      scheduler_.on_ended(slot, ended_.attempt, ended_.outcome, ended_.error, ended_.weights);
      execute_commands();
      if (!was_set_aside && scheduler_.slots().is_set_aside(slot)) {
        tell(kNewsPrefix,
             fmt::format("worker {} on {} fails job after job, and is set aside", slot, hosts_[slot]));
      }
      network_.note_activity();
    }
  }

  const Monitor::Attempt* led_by(int slot, int64_t attempt) const {
    const auto found = monitor_.attempts().find(attempt);
    return found != monitor_.attempts().end() && found->second.slots[0] == slot ? &found->second : nullptr;
  }

  void execute_commands() {
    for (const Command& command : scheduler_.take_commands())
      std::visit([this](const auto& one) { execute(one); }, command);
  }

  void execute(const command::Start& start) {
    StoredTask stored = store_.task(sweep_, start.job);
    Task& task = stored.task;
    task.attempt = start.attempt;
    task.parent_weights = start.parent_weights;
    task.memory_level = start.memory_level;
    task.has_crashed = start.has_crashed;
    task.memory_bytes = worker_bytes_;
    // What looked like a stall may have been one very long kernel.
    task.lease_seconds = std::ldexp(lease_seconds_, std::min(start.stalls, 6));
    task.gang.clear();
    for (const int slot : start.slots) task.gang.push_back(rank_of(slot));
    for (task.member = 0; task.member < std::ssize(task.gang); ++task.member)
      network_.send(task.gang[task.member], Packet::of(task));
    store_.begin_attempt(start, hosts_[start.slots[0]],
                         task.kind == JobKind::kTrial ? "auto" : name_of(resolve_precision(task.settings)));
    monitor_.on_start(start, stored, scheduler_.jobs()[scheduler_.jobs().find(start.job)].flops);
  }

  void execute(const command::Interrupt& interrupt) {
    network_.send(
        rank_of(interrupt.slot),
        Packet::of(Order{interrupt.save ? Order::Action::kStop : Order::Action::kAbort, interrupt.attempt}));
  }

  void execute(const command::Close& close) {
    const Monitor::Attempt attempt = monitor_.on_close(close);
    store_.end_attempt(close, steady_seconds() - attempt.began_at);
    if (is_result(close.outcome)) {
      store_.add_result(close.job, ended_);
      spent_resume_points_.insert(spent_resume_points_.end(),
                                  {folder_.resume_point(close.job), folder_.resume_shards(close.job)});
    }
    if (close.attempt == ended_.attempt && !ended_.error.empty()) {
      tell(kNewsPrefix, fmt::format("{} ({}): {}", attempt.label, close.job, ended_.error));
    }
  }

  void execute(const command::SetStatus& change) {
    store_.set_status(change);
    if (!is_unfinished(change.status)) steering_->on_job_ended();
  }

  void commit() {
    store_.publish_in_time();
    // Resume points go only after the commit: until the result is on disk, they are all there is of the work.
    // On NFS, a folder can't go while a member still has one of its files open. `clean` finds what is left.
    std::error_code is_busy;
    for (const fs::path& path : std::exchange(spent_resume_points_, {})) fs::remove_all(path, is_busy);
  }

  void take_requests() {
    if (requests_.is_stop_asked(launch_)) scheduler_.on_stop();
    if (requests_.take_checkpoint() || take_signal(SIGUSR1)) {
      for (const auto& [number, attempt] : monitor_.attempts()) {
        network_.send(rank_of(attempt.slots[0]), Packet::of(Order{Order::Action::kCheckpoint, number}));
      }
    }
    if (requests_.apply_changes(store_)) take_sweep();
  }

  void order_all(Order::Action action) {
    const Packet packet = Packet::of(Order{action});
    for (int slot = 0; slot < scheduler_.slots().size(); ++slot) network_.send(rank_of(slot), packet);
  }

  bool check_leases() {
    const std::optional<int> slot = has_backlog_ ? std::nullopt : monitor_.silent_slot(lease_seconds_);
    if (slot)
      tell(kNewsPrefix,
           fmt::format("worker {} on {} has been silent for {} s", *slot, hosts_[*slot], lease_seconds_));
    return !slot;
  }

  void publish_progress(bool has_ended) {
    LiveState state = monitor_.state(scheduler_, steering_->growth());
    state.has_ended = has_ended;
    store_.publish_file(folder_.progress(), to_text(state));
  }

  Network& network_;
  Store& store_;
  RunFolder folder_;
  Requests requests_;
  int64_t sweep_;
  std::string launch_;
  double lease_seconds_;
  double worker_bytes_;
  std::vector<std::string> hosts_;
  Scheduler scheduler_;
  Monitor monitor_;
  std::optional<Steering> steering_;

  // `ended_` is the message that the scheduler's latest commands answer.
  Ended ended_;
  std::vector<fs::path> spent_resume_points_;
  bool has_backlog_ = false;
  Every request_timer_{0.1};
  Every progress_timer_{0.5};
  Every ping_timer_{lease_seconds_ / 8};
};

bool coordinate(const RunFolder& folder, int64_t sweep, const std::string& launch, double lease_seconds,
                Sharing sharing) {
  // The store is opened before MPI starts, so that no worker's lease runs while a large database is copied.
  auto store = std::make_unique<Store>(folder, lease_seconds);
  Network network;
  const bool is_whole = Coordinator(network, *store, folder, sweep, launch, lease_seconds, sharing).run();
  store.reset();
  if (is_whole) network.finalize();
  return is_whole;
}

}  // namespace
}  // namespace ropewalk

int main(int argc, char** argv) try {
  using namespace ropewalk;
  die_with_parent();
  catch_signal(SIGUSR1);
  if (argc != 6)
    fail(
        "`ropewalk run` starts this program, as: ropewalk-coordinator FOLDER SWEEP LAUNCH LEASE_SECONDS "
        "SHARING");
  return coordinate(RunFolder(argv[1]), std::stoll(argv[2]), argv[3], std::stod(argv[4]), from_text(argv[5]))
             ? 0
             : 1;
} catch (const std::exception& error) {
  ropewalk::tell(ropewalk::kFatalPrefix, error.what());
  return 1;
}
