// How a plan becomes a sweep's tables.

#include <map>
#include <set>

#include "orchestrator/store/store.h"
#include "schema/spec/declarations.h"
#include "support/clock.h"

namespace ropewalk {

namespace {

// Returns the replicate of each row. Where a cell has several models, those are what is independent. With
// one, its fine-tunings are.
std::vector<int64_t> replicates_of(const std::vector<PlannedRow>& rows, size_t cells) {
  std::vector<std::set<int64_t>> seeds(cells);
  for (const PlannedRow& row : rows) seeds[row.cell].insert(row.seed);
  std::vector<int64_t> replicates;
  replicates.reserve(rows.size());
  for (const PlannedRow& row : rows)
    replicates.push_back(seeds[row.cell].size() == 1 && row.finetune_seed >= 0 ? row.finetune_seed
                                                                               : row.seed);
  return replicates;
}

}  // namespace

int64_t Store::add_plan(const Plan& plan) {
  change("INSERT INTO folder SELECT ? WHERE NOT EXISTS (SELECT 1 FROM folder)", {plan.auto_precision});
  change("INSERT INTO sweeps (name, axes, resources) VALUES (?, '', '') ON CONFLICT DO NOTHING", {plan.name});
  const int64_t sweep = database_.select_one("SELECT id FROM sweeps WHERE name = ?", {plan.name});
  add_version(database_, sweep, plan);
  change(R"(UPDATE job_states SET former_sweep = ?1, former_label = m.label
            FROM sweep_jobs m WHERE m.job = id AND m.sweep = ?1 AND former_label IS NOT m.label)",
         {sweep});
  change("UPDATE sweep_sources SET is_current = 0 WHERE sweep = ?", {sweep});
  for (const auto& [file, source] : plan.sources) {
    change("INSERT INTO sweep_sources VALUES (?, ?, ?, ?, 1) ON CONFLICT DO UPDATE SET is_current = 1",
           {sweep, file, source, unix_seconds()});
  }
  replace_tables(sweep, plan);
  // A search that is running may have decided more since this plan was made.
  add_trials(sweep, plan, "IGNORE");
  retry_failures(sweep);
  // The jobs that a choice releases may have failed before, too.
  if (choose(sweep)) retry_failures(sweep);
  const Statuses stored = read_statuses(database_);
  const std::vector<JobStatus> statuses = statuses_at_start(plan, stored, folder_);
  for (size_t index = 0; index < statuses.size(); ++index) {
    const std::string& job = plan.jobs[index].id;
    if (statuses[index] == JobStatus::kPending && stored.at(job) == JobStatus::kDone)
      set_status({job, JobStatus::kPending});
  }
  return sweep;
}

void Store::grow(int64_t sweep, const Plan& plan) {
  replace_tables(sweep, plan);
  add_trials(sweep, plan, "REPLACE");
  skip_orphans();
}

void Store::replace_tables(int64_t sweep, const Plan& plan) {
  for (const auto& [key, corpus] : plan.corpora) {
    if (!fs::exists(folder_.corpus(key))) write_file(folder_.corpus(key), to_binary(corpus));
  }
  for (const auto& [digest, bytes] : plan.programs) {
    fs::create_directories(folder_.programs());
    if (read_file(folder_.programs() / digest) != bytes) write_file(folder_.programs() / digest, bytes);
  }
  const std::string& metric = plan.tuning.metric;
  change(
      "UPDATE sweeps SET axes = ?, resources = ?, uses_auto_precision = ?, tuning = ?, criterion = ? WHERE "
      "id = ?",
      {plan.axes, plan.resources, plan.uses_auto_precision ? 1 : 0,
       metric.empty() ? Json() : Json(plan.tuning), metric.empty() ? Json() : Json(column_of_metric(metric)),
       sweep});
  for (const char* table : {"sweep_texts", "sweep_jobs", "sweep_cells", "sweep_rows", "sweep_notes",
                            "sweep_candidates", "sweep_criteria", "held_jobs", "held_rows"}) {
    change(fmt::format("DELETE FROM {} WHERE sweep = ?", table), {sweep});
  }
  add_jobs(sweep, plan);
  add_cells(sweep, plan);
  add_rows(sweep, plan);
  add_notes(sweep, plan);
}

void Store::add_trials(int64_t sweep, const Plan& plan, std::string_view on_conflict) {
  for (const Trial& trial : plan.trials) {
    change(fmt::format("INSERT OR {} INTO search_trials VALUES (?, ?, ?, ?, ?, ?, ?)", on_conflict),
           {sweep, trial.study, trial.number, trial.point, trial.rung, trial.state, trial.reason});
  }
}

void Store::add_jobs(int64_t sweep, const Plan& plan) {
  for (size_t number = 0; number < plan.texts.size(); ++number) {
    change("INSERT INTO sweep_texts VALUES (?, ?, ?)", {sweep, number, plan.texts[number]});
  }
  for (size_t number = 0; number < plan.jobs.size(); ++number) {
    const PlannedJob& job = plan.jobs[number];
    change(
        R"(INSERT INTO job_states (id, kind, parent, status, error, settings) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
              ON CONFLICT (id) DO UPDATE SET settings = ?6)",
        {job.id, job.kind, job.parent < 0 ? Json() : Json(plan.jobs[job.parent].id),
         job.cost.unsupported.empty() ? JobStatus::kPending : JobStatus::kUnsupported,
         job.cost.unsupported.empty() ? Json() : Json(job.cost.unsupported), job.settings});
    change(fmt::format("INSERT INTO {} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                       job.is_held ? "held_jobs" : "sweep_jobs"),
           {job.id, sweep, number, job.parent, job.label, job.text, job.cost.workers, job.cost.tokens,
            job.cost.flops, job.cost.memory_bytes, job.prerequisite, job.predecessor});
  }
}

void Store::add_cells(int64_t sweep, const Plan& plan) {
  for (size_t number = 0; number < plan.cells.size(); ++number) {
    const PlannedCell& cell = plan.cells[number];
    change(R"(INSERT INTO sweep_cells VALUES (?1, ?2, ?3, ?4, ?5, json_extract(?8, '$.position.encoding'),
                json_extract(?8, '$.position.base'), coalesce(json_extract(?8, '$.extend.scaling'), 'none'), 
                coalesce(?8 ->> '$.extend.all_steps', ?8 ->> '$.extend.finetune_steps', 0),
                iif(?8 ->> '$.extend.finetune_steps' > 0, ?8 ->> '$.extend.finetune_length',
                    ?8 ->> '$.extend.earlier[#-1]."extend.finetune_length"'),
                coalesce(?8 ->> '$.train.max_size', ?8 ->> '$.train.length'), ?6, ?7, ?8, ?9, ?10))",
           {sweep, number, cell.name, cell.model, cell.parameters, cell.data, cell.targets, cell.config,
            cell.labels, cell.validation_text});
    const Candidacy& own = cell.candidacy;
    if (own.method.empty()) continue;
    change("INSERT INTO sweep_candidates VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
           {sweep, number, own.method, cell.method_label, own.tuned, own.study, own.trial, own.rung,
            own.is_probe ? 1 : 0});
  }
}

void Store::add_notes(int64_t sweep, const Plan& plan) {
  for (const std::string& note : plan.notes)
    change("INSERT INTO sweep_notes VALUES (?, ?, NULL, 0)", {sweep, note});
  for (const auto& [warning, cells] : plan.warnings)
    change("INSERT INTO sweep_notes VALUES (?, ?, ?, 0)", {sweep, warning, cells});
}

void Store::add_rows(int64_t sweep, const Plan& plan) {
  for (size_t index = 0; const int64_t replicate : replicates_of(plan.criteria, plan.cells.size())) {
    const PlannedRow& row = plan.criteria[index++];
    change("INSERT INTO sweep_criteria VALUES (?, ?, ?, ?)",
           {sweep, row.cell, replicate, plan.jobs[row.job].id});
  }
  const std::string insert =
      fmt::format("INSERT INTO {} VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?)",
                  plan.tuning.selects ? "held_rows" : "sweep_rows");
  for (size_t index = 0; const int64_t replicate : replicates_of(plan.rows, plan.cells.size())) {
    const PlannedRow& row = plan.rows[index++];
    std::map<JobKind, Json> nearest;
    for (int job = row.job; job >= 0; job = plan.jobs[job].parent)
      nearest.emplace(plan.jobs[job].kind, plan.jobs[job].id);
    change(insert, {sweep, row.task, row.cell, row.length, row.seed, row.finetune_seed, replicate, row.factor,
                    nearest[JobKind::kEval], nearest[JobKind::kTrain], nearest[JobKind::kFinetune],
                    is_accuracy_task(row.task) ? "retrieval" : task_family(row.task)});
  }
}

}  // namespace ropewalk
