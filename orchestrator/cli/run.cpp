// `ropewalk run` and its form inside a Slurm job: they supervise a sweep and then print its results.
#include <algorithm>
#include <ranges>

#include "orchestrator/cli/common.h"
#include "orchestrator/cluster/launcher.h"
#include "orchestrator/metrics/exporter.h"
#include "orchestrator/report/html_report.h"
#include "orchestrator/results/result_tables.h"
#include "orchestrator/search/optuna.h"
#include "orchestrator/sweep/candidates.h"
#include "schema/model/prompts.h"
#include "schema/spec/job_spec.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

void print_some(const Options& options, const RunFolder& folder, Table table) {
  constexpr size_t kRowsShown = 200;
  const size_t rows = table.rows.size();
  if (options.format == "table") table.rows.resize(std::min(rows, kRowsShown));
  print(render(table, options.format));
  if (table.rows.size() < rows)
    remark(
        fmt::format("... and {} more rows: {}", rows - table.rows.size(), command_line("results", folder)));
}

void print_scores(const Options& options, const RunFolder& folder, Scores& scores) {
  const bool has_seeds =
      std::ranges::any_of(scores.points, [](const Point& point) { return point.planned > 1; });
  remark(fmt::format("{} by length{}",
                     scores.is_of_loss()    ? "Loss in nats"
                     : scores.is_accuracy() ? "Accuracy of " + scores.metric
                                            : scores.metric + " in nats",
                     has_seeds ? ": mean ± 95% interval over seeds" : ""));
  Table table = pivot_table(scores, false, options.is_for_reading());
  const Layout layout{.is_for_paper = options.format == "latex"};
  add_labels(table, scores, layout);
  apply_layout(table, layout);
  print_some(options, folder, std::move(table));
}

// Any other format than the plain one holds a single table.
void print_results(const Options& options, const RunFolder& folder, Snapshot& snapshot,
                   const std::string& sweep) {
  Scores first({&snapshot}, {.sweep = sweep});
  print_scores(options, folder, first);
  if (const Table choices = snapshot.choices(sweep); !choices.rows.empty()) {
    remark(fmt::format("Chosen settings (`{}` has every candidate)",
                       command_line("results --selection", folder)));
    std::fputs(render(choices, "table").c_str(), options.format == "table" ? stdout : stderr);
  }
  for (const std::string& finding : snapshot.trial_findings(sweep)) remark("Note: " + finding);
  remark_warnings(first);
  if (options.format != "table") return;
  const std::vector<std::string> tasks = first.tasks();
  for (const std::string& task : tasks | std::views::drop(1)) {
    Scores scores({&snapshot}, {.metric = task, .sweep = sweep});
    print("\n");
    print_scores(options, folder, scores);
  }
  if (std::ranges::none_of(tasks, is_accuracy_task)) return;
  print("\n");
  remark("Reach");
  Scores all({&snapshot}, {.sweep = sweep, .takes_every_task = true});
  print_some(options, folder, reach_table(all));
}

// The weakest of the hosts decides what `precision: auto` is, and what the jobs' memory is estimated for.
Hardware hardware_of(const std::vector<Host>& hosts, double lease_seconds) {
  const std::vector<Host> reachable = reachable_hosts(hosts, "/", lease_seconds, /*is_first_contact=*/true);
  if (reachable.empty()) fail<InputError>("none of the hosts answers");
  return std::ranges::min(reachable, {}, [](const Host& host) { return host.hardware.has_bf16; }).hardware;
}

}  // namespace

int run_stored(const Options& options, const RunFolder& folder, const RunClaim& claim, int64_t sweep) {
  const RunEnd end = supervise(folder, sweep, options.run);
  Snapshot snapshot(folder);
  // If we were stopped for so long that another run took over, these are its results.
  claim.verify();
  const SweepProgress progress = snapshot.sweep(sweep);
  if (end == RunEnd::kOutOfTime) {
    remark("Time is nearly up. Going back into the queue.");
    continue_in_queue(folder, progress.name);
    return 0;
  }
  if (end == RunEnd::kInterrupted) {
    remark(progress.is_searching ? "Stopped in mid-search. The same command resumes."
                                 : fmt::format("Stopped with {} of {} jobs left. The same command resumes.",
                                               progress.unfinished(), progress.total()));
    return kInterrupted;
  }
  print_results(options, folder, snapshot, progress.name);
  write_report(folder);
  remark("Report: " + folder.report().string());
  if (const int64_t count = progress.count(JobStatus::kDiverged); count > 0) {
    remark(fmt::format("{} of {} jobs diverged. What depends on them is skipped.", count, progress.total()));
  }
  const int64_t failed = progress.count(JobStatus::kFailed);
  if (failed > 0)
    remark(fmt::format("{} of {} jobs failed. To see why: {}", failed, progress.total(),
                       command_line("status", folder)));
  if (progress.unfinished() > 0) remark(fmt::format("{} jobs have not run.", progress.unfinished()));
  return failed > 0 || progress.has_work() ? kFailed : 0;
}

namespace {

int run_sweep(const Options& options, Mode mode) {
  Sweep sweep = read_sweep(options.argument, options.overrides, mode);
  const RunFolder folder = folder_for(options, sweep.name);
  prepare_folder(folder);
  add_stored_trials(sweep, folder);
  if (sweep.is_search) python_for_search(sampler_of(sweep));
  if (!sweep.is_search && sweep.has_search_section())
    remark("Note: this runs the whole grid. `ropewalk search` follows the section `search`.");
  std::vector<Host> hosts = candidate_hosts(options.run);
  const bool is_local = hosts[0].name.empty();
  const Hardware here = detect_hardware();
  Plan plan = make_plan(sweep, target_for(folder, here));
  if (is_local || options.run.workers > 0) {
    share_out_workers(hosts, options.run.workers, {.widest_job = plan.widest_job()});
  }
  if (is_local) {
    if (const std::string warning = memory_warning(plan, here); !warning.empty()) remark(warning);
  } else {
    const Target target =
        target_for(folder, hardware_of(hosts, resolve_resources(plan.resources).lease_seconds));
    if (target != target_for(folder, here)) plan = make_plan(sweep, target);
  }
  std::optional<Exporter> exporter;
  if (!options.listen.empty())
    remark("Serving metrics at " + exporter.emplace(folder.root(), options.listen).url());
  plan.wants_all_weights = options.weights;
  const RunClaim claim(folder);
  const int64_t id = store_plan(folder, plan);
  plan = {};
  return run_stored(options, folder, claim, id);
}

}  // namespace

int run(const Options& options) { return run_sweep(options, Mode::kGrid); }
int search(const Options& options) { return run_sweep(options, Mode::kSearch); }

int batch_job(const Options& options) {
  const RunFolder folder(options.out);
  prepare_folder(folder);
  const int64_t sweep = [&] {
    Snapshot snapshot(folder);
    return chosen_sweep(options, snapshot).id;
  }();
  Options in_batch = options;
  in_batch.run.is_batch_job = true;
  return run_stored(in_batch, folder, RunClaim(folder), sweep);
}

}  // namespace ropewalk::cli
