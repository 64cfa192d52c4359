#include <algorithm>

#include "orchestrator/cli/common.h"
#include "orchestrator/sweep/changes.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

constexpr size_t kJobsShown = 100;

Table job_table(const Plan& plan, const std::vector<JobStatus>& statuses, size_t count, bool for_reading,
                bool is_estimate) {
  Table table{{"job", "kind", "status", "tokens", "flops", "memory_bytes", "label"}};
  if (for_reading) table.columns[5] = "memory";
  if (is_estimate) std::ranges::copy(std::array{"kind", "workers", "plan"}, table.columns.begin());
  for (size_t index = 0; index < count; ++index) {
    const PlannedJob& job = plan.jobs[index];
    const auto amount = [&](double value, const char* unit) {
      return for_reading ? Json(with_prefix(value, unit)) : Json(value);
    };
    table.rows.push_back(
        {job.id, job.kind,
         job.is_held && statuses[index] == JobStatus::kPending ? Json("held") : Json(statuses[index]),
         amount(job.cost.tokens, ""), amount(job.cost.flops, ""), amount(job.cost.memory_bytes, "B"),
         job.label});
    if (is_estimate)
      std::ranges::copy(std::array<Json, 3>{job.kind, job.cost.workers, job.cost.memory_plan},
                        table.rows.back().begin());
  }
  return table;
}

struct Totals {
  int64_t train = 0;
  int64_t trial = 0;
  int64_t finetune = 0;
  int64_t eval = 0;
  int64_t unsupported = 0;
  int64_t to_run = 0;
  // The amounts below cover only the jobs that are still to run.
  double tokens = 0;
  double flops = 0;
  double disk_bytes = 0;
  double peak_memory_bytes = 0;
};
ROPEWALK_JSON(Totals, train, trial, finetune, eval, unsupported, to_run, tokens, flops, disk_bytes,
              peak_memory_bytes)

Totals add_up(const Plan& plan, const std::vector<JobStatus>& statuses) {
  Totals totals;
  for (size_t index = 0; index < plan.jobs.size(); ++index) {
    const PlannedJob& job = plan.jobs[index];
    ++(job.kind == JobKind::kTrain   ? totals.train
       : job.kind == JobKind::kEval  ? totals.eval
       : job.kind == JobKind::kTrial ? totals.trial
                                     : totals.finetune);
    totals.unsupported += statuses[index] == JobStatus::kUnsupported ? 1 : 0;
    if (statuses[index] != JobStatus::kPending || job.is_held) continue;
    ++totals.to_run;
    totals.tokens += job.cost.tokens;
    totals.flops += job.cost.flops;
    totals.disk_bytes += job.cost.disk_bytes;
    totals.peak_memory_bytes = std::max(totals.peak_memory_bytes, job.cost.memory_bytes);
  }
  return totals;
}

// What was chosen last time is likely to be chosen again.
void release_last_choices(Plan& plan, Snapshot& snapshot) {
  if (!plan.tuning.selects) return;
  const std::set<std::string> chosen = snapshot.chosen_cells(plan.name);
  for (const PlannedRow& row : plan.rows) {
    if (chosen.contains(plan.cells[row.cell].name)) plan.release(row.job);
  }
}

void note_what_follows(Plan& plan) {
  if (std::ssize(plan.trials) < plan.tuning.trials)
    plan.notes.push_back(fmt::format("these are the jobs of {} of the search's {} trials", plan.trials.size(),
                                     plan.tuning.trials));
  if (const auto held = std::ranges::count(plan.jobs, true, &PlannedJob::is_held); held > 0)
    plan.notes.push_back(fmt::format("{} jobs are held: only those of the chosen cells run", held));
}

std::string summary_of(const Plan& plan, const Totals& totals) {
  const std::string precision = !plan.uses_auto_precision ? ""
                                : totals.trial > 0
                                    ? " precision: auto is decided by a trial of each checkpoint."
                                    : fmt::format(" precision: auto is {}.", plan.auto_precision);
  std::string text = fmt::format(
      "{}: {} to train{} and {} to evaluate, in {} cells.{}\n{} to run: {}, {}, {} of "
      "disk, and at most about {} of memory per worker.\n",
      printable(plan.name), totals.train,
      totals.finetune > 0 ? fmt::format(", {} to fine-tune or fit", totals.finetune) : "", totals.eval,
      plan.cells.size(), precision, totals.to_run, with_prefix(totals.tokens, "tokens"),
      with_prefix(totals.flops, "FLOP"), with_prefix(totals.disk_bytes, "B"),
      with_prefix(totals.peak_memory_bytes, "B"));
  for (const std::string& note : plan.notes) text += "- " + printable(note) + "\n";
  return text;
}

}  // namespace

int plan(const Options& options) {
  Sweep sweep = read_sweep(options.argument, options.overrides, Mode::kAsWritten);
  const RunFolder folder = folder_for(options, sweep.name);
  add_stored_trials(sweep, folder);
  Hardware hardware = detect_hardware();
  if (options.gpu_memory_gb > 0)
    hardware = {.gpus = 1, .gpu_memory_bytes = options.gpu_memory_gb * 1e9, .has_bf16 = true};
  Target target = target_for(folder, hardware);
  target.is_estimate = options.estimate;
  Plan plan = make_plan(sweep, target);
  for (const auto& [warning, cells] : plan.warnings) plan.notes.push_back(warning);
  for (const std::string& note : {memory_warning(plan, hardware), replacement_note(folder, plan)}) {
    if (!note.empty()) plan.notes.push_back(note);
  }
  Statuses stored;
  std::vector<KeyChange> changes;
  if (folder.exists() && !options.estimate) {
    Snapshot snapshot(folder);
    stored = snapshot.statuses();
    release_last_choices(plan, snapshot);
    if (const std::optional<Version> last = snapshot.last_version(plan.name)) {
      changes = changed_keys({last->text, last->overrides}, {plan.text, plan.overrides});
      if (!changes.empty())
        plan.notes.insert(plan.notes.begin(), fmt::format("changed since version {}: {}", last->number,
                                                          describe_changes(changes)));
    }
  }
  note_what_follows(plan);
  const std::vector<JobStatus> statuses = statuses_at_start(plan, stored, folder);
  const Totals totals = add_up(plan, statuses);

  if (options.format == "json") {
    Json object = totals;
    object.update({{"name", plan.name},
                   {"cells", plan.cells.size()},
                   {"auto_precision", plan.uses_auto_precision ? Json(plan.auto_precision) : Json()},
                   {"notes", plan.notes},
                   {"changed", Json::object()}});
    for (const KeyChange& change : changes)
      object["changed"][change.key] = {{"before", change.before}, {"after", change.after}};
    if (options.all_jobs)
      object["jobs"] =
          from_text(render(job_table(plan, statuses, plan.jobs.size(), false, options.estimate), "json"));
    print(to_text(object, 2) + "\n");
    return 0;
  }
  const bool is_plain = options.format == "table";
  const size_t count =
      is_plain && !options.all_jobs ? std::min(kJobsShown, plan.jobs.size()) : plan.jobs.size();
  print(render(job_table(plan, statuses, count, options.is_for_reading(), options.estimate), options.format));
  if (count < plan.jobs.size())
    print(fmt::format("... and {} more, which --jobs shows\n", plan.jobs.size() - count));
  std::fputs(("\n" + summary_of(plan, totals)).c_str(), is_plain ? stdout : stderr);
  return 0;
}

}  // namespace ropewalk::cli
