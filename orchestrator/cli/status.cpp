#include <unistd.h>

#include "orchestrator/cli/common.h"
#include "orchestrator/cluster/sweep_state.h"
#include "support/clock.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

constexpr int kLinesShown = 20;

struct View {
  std::string text;
  bool is_active = false;
};

std::string details(Snapshot& snapshot, const std::optional<LiveState>& live) {
  std::string text;
  if (live) {
    Table workers{{"host", "device", "state", "percent", "tokens/s", "loss", "job", "label"}};
    for (const WorkerState& worker : live->workers) {
      if (workers.rows.size() == kLinesShown) break;
      workers.rows.push_back({worker.host, worker.device, worker.state, std::floor(100 * worker.fraction),
                              std::round(worker.tokens_per_second),
                              worker.loss < 0 ? Json() : Json(worker.loss), worker.job,
                              worker.label + worker.others()});
    }
    text += "\n" + render(workers, "table");
    if (live->workers.size() > kLinesShown)
      text += fmt::format("... and {} more workers\n", live->workers.size() - kLinesShown);
  }
  const std::vector<JobRecord> failed = snapshot.jobs_with_status(JobStatus::kFailed, kLinesShown);
  if (!failed.empty())
    text += "\nFailed (`ropewalk logs JOB` shows more, and `ropewalk retry` runs them again):\n";
  for (const JobRecord& job : failed)
    text +=
        printable(fmt::format("{}  {}: {}", job.id, job.label, job.error.substr(0, job.error.find('\n')))) +
        "\n";
  return text;
}

// Watched is a run folder, with what Slurm last said of it.
struct Watched {
  RunFolder folder;
  std::optional<Submission> queued;
};

// Several folders are summed up, unless --out names one.
std::vector<Watched> folders_to_show(const Options& options) {
  std::vector<std::string> roots = options.folders;
  if (roots.empty() || !options.out.empty()) roots.push_back(options.out.empty() ? "runs" : options.out);
  std::vector<Watched> all;
  for (const std::string& root : roots) {
    const std::vector<fs::path> found = find_run_folders(root);
    if (found.empty()) all.push_back({options.folders.empty() ? existing_folder(options) : RunFolder(root)});
    for (const fs::path& path : found) all.push_back({RunFolder(path)});
  }
  if (all.size() > 1 && options.all_jobs)
    fail<InputError>("--jobs lists the jobs of one run folder: choose it with --out");
  return all;
}

Table empty_table(const Options& options) {
  return {{"sweep", "state", "jobs", "done", "running", "pending", "unsupported", "diverged", "skipped",
           "failed", "percent", options.is_for_reading() ? "eta" : "eta_seconds", "slurm_job", "started",
           "updated"}};
}

void add_sweeps(const Options& options, Snapshot& snapshot, const std::optional<LiveState>& live,
                const std::optional<Submission>& queued, Table& table) {
  for (const SweepProgress& sweep : snapshot.sweeps()) {
    const SweepState state(sweep, live, queued);
    // A coordinator that was killed leaves jobs marked as running.
    const int64_t running = state.name == "running" ? sweep.count(JobStatus::kRunning) : 0;
    const std::optional<double>& eta = state.eta_seconds;
    const auto [started, updated] = snapshot.dates(sweep.id);
    table.rows.push_back(
        {sweep.name, state.name, sweep.total(), sweep.count(JobStatus::kDone), running,
         sweep.unfinished() - running, sweep.count(JobStatus::kUnsupported),
         sweep.count(JobStatus::kDiverged), sweep.count(JobStatus::kSkipped), sweep.count(JobStatus::kFailed),
         static_cast<int>(100 * state.fraction),
         !eta                       ? Json()
         : options.is_for_reading() ? Json(as_duration(*eta))
                                    : Json(*eta),
         state.slurm_job.empty() ? Json() : Json(state.slurm_job), as_date(started, options.is_for_reading()),
         as_date(state.name == "running" ? live->progressed_at : updated, options.is_for_reading())});
  }
}

View look(const Options& options, const Watched& watched) {
  Snapshot snapshot(watched.folder);
  const std::optional<LiveState> live = current_live_state(watched.folder);
  View view{.is_active = watched.queued || current_owner(watched.folder)};
  Table table = empty_table(options);
  add_sweeps(options, snapshot, live, watched.queued, table);
  view.text = render(options.all_jobs ? snapshot.job_table() : table, options.format);
  if (options.format == "table" && !options.all_jobs) view.text += details(snapshot, live);
  return view;
}

void add_total(Table& table) {
  std::vector<Json> total(table.columns.size());
  total[0] = "total";
  const auto place = [&](const char* name) {
    return std::ranges::find(table.columns, name) - table.columns.begin();
  };
  for (auto column = place("jobs"); column <= place("failed"); ++column) {
    int64_t sum = 0;
    for (const std::vector<Json>& row : table.rows)
      sum += row[column].is_null() ? 0 : row[column].get<int64_t>();
    total[column] = sum;
  }
  table.rows.push_back(std::move(total));
}

View look(const Options& options, const std::vector<Watched>& all) {
  if (all.size() == 1) return look(options, all[0]);
  View view;
  Table table = empty_table(options);
  for (const auto& [folder, queued] : all) {
    const size_t first = table.rows.size();
    try {
      Snapshot snapshot(folder);
      add_sweeps(options, snapshot, current_live_state(folder), queued, table);
    } catch (const InputError& error) {
      remark(error.what());
      table.rows.emplace_back(table.columns.size())[1] = "unreadable";
    }
    for (std::vector<Json>& row : std::span(table.rows).subspan(first))
      row.insert(row.begin(), fs::proximate(folder.root()).string());
    view.is_active |= queued || current_owner(folder);
  }
  table.columns.insert(table.columns.begin(), "run");
  if (options.is_for_reading()) add_total(table);
  view.text = render(table, options.format);
  return view;
}

// A folder that can't be read says so in the table.
bool may_be_queued(const RunFolder& folder) try {
  return std::ranges::any_of(Snapshot(folder).sweeps(), &SweepProgress::has_work);
} catch (const InputError&) {
  return false;
}

}  // namespace

int status(const Options& options) {
  std::vector<Watched> all = folders_to_show(options);
  const bool redraws = options.watch && isatty(STDOUT_FILENO) != 0;
  // Sites ask that their scheduler is not polled.
  Every ask_slurm(15);
  for (bool was_active = options.watch;; sleep_seconds(2)) {
    if (ask_slurm.due()) {
      for (auto& [folder, queued] : all)
        queued = all.size() == 1 || may_be_queued(folder) ? queued_submission(folder) : std::nullopt;
    }
    const View view = look(options, all);
    print((redraws ? "\x1b[H\x1b[2J" : "") + view.text);
    // Between two launches nobody holds the folder for a moment, so one idle look is not the end.
    if (!options.watch || (!std::exchange(was_active, view.is_active) && !view.is_active)) return 0;
  }
}

}  // namespace ropewalk::cli
