// The supervisor launches a sweep's MPI job, relays its output, handles signals, and launches the job again
// if it ends early.
#include "orchestrator/cluster/supervisor.h"

#include <algorithm>
#include <deque>

#include "orchestrator/cluster/launcher.h"
#include "orchestrator/cluster/progress_display.h"
#include "orchestrator/cluster/slurm.h"
#include "orchestrator/store/requests.h"

namespace ropewalk {
namespace {

constexpr int kFruitlessLaunches = 6;

class Supervisor {
 public:
  Supervisor(const RunFolder& folder, int64_t sweep, const RunOptions& options)
      : folder_(folder),
        requests_(folder),
        options_(options),
        launch_{.sweep = sweep, .launcher = options.launcher} {}

  RunEnd run() {
    bool has_work = settle(/*is_first=*/true);
    for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) catch_signal(signal);
    // Under nohup, a run must outlive its terminal.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) catch_signal(SIGHUP);
    for (int fruitless = 0, launches = 0; has_work && !end_; ++launches) {
      if (fruitless == kFruitlessLaunches) return give_up();
      if (launches > 0) display_.say("The MPI job has ended early. Launching it again.");
      choose_hosts();
      take_signals();
      if (end_) break;
      fruitless = launch() ? 0 : fruitless + 1;
      has_work = settle(/*is_first=*/false);
    }
    return has_work ? end_.value_or(RunEnd::kGaveUp) : RunEnd::kFinished;
  }

 private:
  // Puts the database in order, whatever became of the last coordinator. Returns whether work is left.
  bool settle(bool is_first) {
    Store store(folder_);
    if (!is_first && !end_ && requests_.is_stop_asked(launch_.name)) end_ = RunEnd::kInterrupted;
    requests_.clear_stop();
    requests_.apply_changes(store);
    store.choose(launch_.sweep);
    sweep_ = store.sweep(launch_.sweep);
    if (is_first && sweep_.has_work()) {
      // A coordinator publishes as it starts.
      store.commit();
    } else {
      store.publish();
    }
    launch_.lease_seconds = sweep_.resources.lease_seconds;
    return sweep_.has_work();
  }

  void choose_hosts() {
    const bool is_first = all_hosts_.empty();
    if (is_first) all_hosts_ = candidate_hosts(options_);
    launch_.hosts = reachable_hosts(all_hosts_, folder_.corpora(), launch_.lease_seconds, is_first);
    // A sweep that began on GPUs must not carry on among the cores of a host that has none.
    if (has_gpus_) std::erase_if(launch_.hosts, [](const Host& host) { return host.hardware.gpus == 0; });
    if (is_first && !launch_.hosts.empty()) {
      has_gpus_ = launch_.hosts[0].hardware.gpus > 0;
      // Workers are shared out only once, so that a host keeps its workers and threads, and thus its
      // rounding, whichever others are lost.
      share_out_workers(launch_.hosts, options_.workers, sweep_.demand);
      for (const Host& host : launch_.hosts) workers_by_host_[host.name] = host.workers;
    }
    for (Host& host : launch_.hosts) host.workers = workers_of(host);
    std::erase_if(launch_.hosts, [](const Host& host) { return host.workers == 0; });
    if (launch_.hosts.empty()) fail("no host is left to run on");
    std::ranges::stable_partition(launch_.hosts, [](const Host& host) { return host.name == host_name(); });
    launch_.sharing = sharing_on(launch_.hosts, sweep_.resources.jobs_per_worker);
    int workers = 0;
    for (const Host& host : launch_.hosts) workers += host.workers;
    display_.say(fmt::format(
        "{} on {} {} worker{}{}",
        sweep_.is_searching
            ? "Searching"
            : fmt::format("Running {} job{}", sweep_.pending_jobs, sweep_.pending_jobs == 1 ? "" : "s"),
        workers, launch_.hosts[0].hardware.gpus > 0 ? "GPU" : "CPU", workers == 1 ? "" : "s",
        launch_.hosts.size() > 1 ? fmt::format(" across {} hosts", launch_.hosts.size()) : ""));
  }

  // A host that answers only at a later launch joins then, unless the user has fixed the number of workers.
  int workers_of(const Host& host) {
    const auto [known, is_late] = workers_by_host_.try_emplace(host.name);
    if (is_late && options_.workers == 0) {
      std::vector<Host> alone = {host};
      share_out_workers(alone, 0, {sweep_.demand.parallel_workers, 1, sweep_.demand.memory_bytes});
      known->second = alone[0].workers;
    }
    return known->second;
  }

  // Returns whether it saved any result or checkpoint. The launcher's exit status says nothing: it can be 0
  // after a host is lost.
  bool launch() {
    constexpr double kGraceSeconds = 3;
    launch_.name = unique_name();
    const ScratchFolder scratch;
    Child launcher(launch_command(folder_, launch_, scratch.path));
    LiveState seen;
    double deadline = steady_seconds() + 2 * launch_.lease_seconds + 10;
    for (bool is_running = true; is_running;) {
      sleep_seconds(0.05);
      is_running = !launcher.status() && !must_end_now_;
      relay(launcher.read_output());
      take_signals();
      const std::optional<LiveState> state =
          look_timer_.due() || !is_running ? read_live_state(folder_) : std::nullopt;
      if (state && state->launch == launch_.name && state->updated_at != seen.updated_at) {
        seen = *state;
        deadline = steady_seconds() + (seen.has_ended ? kGraceSeconds : 1.5 * launch_.lease_seconds);
        if (!seen.has_ended) display_.show(seen);
      }
      if (is_running && steady_seconds() > deadline) {
        if (!seen.has_ended) display_.say("The coordinator has fallen silent.");
        is_running = false;
      }
    }
    launcher.end(SIGTERM, kGraceSeconds);
    relay(launcher.read_output());
    display_.erase();
    return seen.saves > 0;
  }

  void take_signals() {
    const bool is_interrupted = take_signal(SIGINT);
    const bool is_terminated = take_signal(SIGTERM) || take_signal(SIGHUP);
    const bool is_warned = take_signal(SIGUSR1);
    if (is_warned && !options_.is_batch_job) requests_.ask_to_checkpoint();
    if (!is_interrupted && !is_terminated && !(is_warned && options_.is_batch_job)) return;
    must_end_now_ = is_interrupted && end_;
    if (!end_)
      display_.say(is_interrupted ? "Saving progress. Press Ctrl-C again to stop at once."
                                  : "Saving progress.");
    end_ = is_interrupted || is_terminated ? RunEnd::kInterrupted : end_.value_or(RunEnd::kOutOfTime);
    if (!launch_.name.empty()) requests_.ask_to_stop(launch_.name);
  }

  void relay(const std::string& output) {
    constexpr size_t kKeptLines = 25;
    if (output.empty()) return;
    append_to_log(folder_.run_log(), output);
    unfinished_line_ += output;
    for (size_t end = 0; (end = unfinished_line_.find('\n')) != std::string::npos;
         unfinished_line_.erase(0, end + 1)) {
      const std::string line = unfinished_line_.substr(0, end);
      if (line.starts_with(kNewsPrefix)) display_.say(line.substr(kNewsPrefix.size()));
      if (line.starts_with(kFatalPrefix)) {
        display_.say("Stopping: " + line.substr(kFatalPrefix.size()));
        end_ = end_.value_or(RunEnd::kGaveUp);
      }
      last_lines_.push_back(line);
      if (last_lines_.size() > kKeptLines) last_lines_.pop_front();
    }
  }

  RunEnd give_up() {
    display_.say(
        fmt::format("{} launches in a row saved nothing. The last one ended with:", kFruitlessLaunches));
    for (const std::string& line : last_lines_) display_.say("  " + line);
    return RunEnd::kGaveUp;
  }

  RunFolder folder_;
  Requests requests_;
  RunOptions options_;
  StoredSweep sweep_;
  std::vector<Host> all_hosts_;
  std::map<std::string, int> workers_by_host_;
  bool has_gpus_ = false;
  Launch launch_;
  ProgressDisplay display_;
  Every look_timer_{0.2};

  std::optional<RunEnd> end_;
  bool must_end_now_ = false;
  std::string unfinished_line_;
  std::deque<std::string> last_lines_;
};

}  // namespace

std::vector<Host> candidate_hosts(const RunOptions& options) {
  if (options.launcher == "srun" && !slurm_job())
    fail<InputError>("--launcher srun needs a Slurm allocation");
  if (!options.hostfile.empty()) return read_hostfile(options.hostfile);
  return slurm_job() ? allocated_hosts() : std::vector<Host>{{.hardware = usable_hardware()}};
}

RunEnd supervise(const RunFolder& folder, int64_t sweep, const RunOptions& options) {
  return Supervisor(folder, sweep, options).run();
}

}  // namespace ropewalk
