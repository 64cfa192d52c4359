// The queries that commands, the report and the exporter ask of a published database.
#include "orchestrator/store/snapshot.h"

#include "orchestrator/stats/statistics.h"
#include "orchestrator/store/claim.h"
#include "orchestrator/store/summaries.h"
#include "support/errors.h"

namespace ropewalk {
namespace {

Database open_results(const RunFolder& folder) try {
  if (!folder.exists())
    fail<InputError>("{} is not a run folder: it has no results.db", folder.root().string());
  return {folder.results(), Database::Mode::kSnapshot};
} catch (const DamagedDatabase& damage) {
  if (!has_live_database(folder)) throw;
  fail<DamagedDatabase>("{}. Running the sweep again restores it from the live copy", damage.what());
}

constexpr const char* kJobRecords = R"(
    SELECT j.id, coalesce(max(m.sweep), 0) AS sweep, coalesce(m.label, j.former_label, j.kind) AS label,
           coalesce(j.error, '') AS error
    FROM job_states j LEFT JOIN sweep_jobs m ON m.job = j.id WHERE {} GROUP BY j.id LIMIT ?2)";

std::set<std::string> first_column(Table table) {
  const std::vector<std::string> values = column_as<std::string>(std::move(table));
  return {values.begin(), values.end()};
}

struct JobCount {
  int64_t sweep = 0;
  std::string name, kind;
  JobStatus status = JobStatus::kPending;
  int64_t number = 0;
  double flops = 0;
  bool is_searching = false;
};
ROPEWALK_ROW(JobCount, sweep, name, kind, status, number, flops, is_searching)

struct SweepDates {
  double started_at = 0;
  double updated_at = 0;
};
ROPEWALK_ROW(SweepDates, started_at, updated_at)

void find_runs(const fs::path& folder, int depth, std::vector<fs::path>& found) {
  std::error_code unreadable;
  if (fs::exists(RunFolder(folder).results(), unreadable)) return found.push_back(folder);
  if (depth == 0) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (entry.is_directory(unreadable)) find_runs(entry, depth - 1, found);
  }
}

struct TrialRow {
  std::string label, precision;
  std::optional<double> bf16_difference, fp16_difference;
};
ROPEWALK_ROW(TrialRow, label, precision, bf16_difference, fp16_difference)

struct ModelRow {
  JobStatus status = JobStatus::kPending;
  std::optional<std::string> weights;
};
ROPEWALK_ROW(ModelRow, status, weights)

struct MeasureRow : MeasureMean {
  // Each seed has its replicate and its value.
  std::vector<std::pair<int64_t, double>> seeds;
};
ROPEWALK_ROW(MeasureRow, sweep, axes, config, data, task, family, length, part, seeds)

struct OutcomeCount {
  std::string outcome;
  double number = 0;
};
ROPEWALK_ROW(OutcomeCount, outcome, number)

}  // namespace

std::vector<fs::path> find_run_folders(const fs::path& root) {
  std::vector<fs::path> found;
  find_runs(root, 3, found);
  std::ranges::sort(found);
  return found;
}

int64_t SweepProgress::count(JobStatus status) const {
  int64_t sum = 0;
  for (const auto& [kind, by_status] : jobs) {
    if (const auto found = by_status.find(name_of(status)); found != by_status.end()) sum += found->second;
  }
  return sum;
}

int64_t SweepProgress::total() const {
  int64_t sum = 0;
  for (const auto& [kind, by_status] : jobs) {
    for (const auto& [status, number] : by_status) sum += number;
  }
  return sum;
}

Snapshot::Snapshot(const RunFolder& folder) : folder_(folder), database_(open_results(folder)) {
  // An older release didn't fill all of today's tables.
  if (database_.was_migrated()) summarize(database_);
}

std::string Snapshot::auto_precision() {
  return database_.select_one("SELECT coalesce(max(auto_precision), '') FROM folder");
}

std::vector<SweepProgress> Snapshot::sweeps() {
  std::vector<SweepProgress> sweeps;
  const auto counts = database_.select_rows<JobCount>(R"(
      SELECT sweep, name, kind, status, number, flops, is_searching FROM (
        SELECT m.sweep, j.kind, j.status, count(*) AS number, sum(m.flops) AS flops
        FROM sweep_jobs m JOIN job_states j ON j.id = m.job GROUP BY 1, 2, 3)
      JOIN sweeps ON id = sweep ORDER BY sweep)");
  for (const JobCount& count : counts) {
    if (sweeps.empty() || sweeps.back().id != count.sweep) sweeps.push_back({count.sweep, count.name});
    SweepProgress& sweep = sweeps.back();
    sweep.jobs[count.kind][name_of(count.status)] = count.number;
    sweep.flops += count.flops;
    sweep.is_searching = count.is_searching;
    if (is_unfinished(count.status)) sweep.flops_left += count.flops;
  }
  return sweeps;
}

std::pair<double, double> Snapshot::dates(int64_t sweep) {
  const SweepDates dates = database_
                               .select_rows<SweepDates>(R"(
      SELECT min(saved_at) AS started_at,
             max(max(saved_at), coalesce((SELECT started_at + coalesce(seconds, 0) FROM attempt_records a
                                          WHERE EXISTS (SELECT 1 FROM sweep_jobs WHERE job = a.job AND sweep = ?1) ORDER BY id DESC), 0)) AS updated_at
      FROM sweep_versions WHERE sweep = ?1)",
                                                        {sweep})
                               .at(0);
  return {dates.started_at, dates.updated_at};
}

SweepProgress Snapshot::sweep(int64_t id) {
  for (SweepProgress& sweep : sweeps()) {
    if (sweep.id == id) return std::move(sweep);
  }
  fail<InputError>("{} has no sweep number {}", folder_.root().string(), id);
}

std::vector<JobRecord> Snapshot::jobs_with_status(JobStatus status, int limit) {
  return rows_as<JobRecord>(
      database_.select(fmt::format(kJobRecords, "j.status = ?1 AND m.job IS NOT NULL"), {status, limit}));
}

JobRecord Snapshot::find_job(const std::string& prefix) {
  const std::vector<JobRecord> found = rows_as<JobRecord>(
      database_.select(fmt::format(kJobRecords, "j.id >= ?1 AND j.id < ?1 || 'z'"), {prefix, 2}));
  if (found.size() == 1) return found[0];
  fail<InputError>("{} job's name begins with '{}'; `ropewalk status --jobs` lists them",
                   found.empty() ? "no" : "more than one", prefix);
}

Task Snapshot::task(const JobRecord& job) {
  if (job.sweep == 0) fail<InputError>("no sweep has the job {} any longer: run the sweep as it was", job.id);
  return read_task(database_, folder_, job.sweep, job.id).task;
}

std::optional<Version> Snapshot::last_version(const std::string& name) {
  std::vector<Version> found = database_.select_rows<Version>(R"(
      SELECT v.*, NULL AS cells, NULL AS results FROM numbered_versions v JOIN sweeps s ON s.id = v.sweep WHERE name = ? AND is_current)",
                                                              {name});
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

void Snapshot::rewind(int64_t sweep, int64_t version) {
  database_.detach();
  rewind_to(database_, sweep, version);
  summarize(database_);
}

Table Snapshot::selection(const std::string& sweep) {
  return database_.select("SELECT * FROM selection WHERE ? IN ('', sweep) ORDER BY sweep, method", {sweep});
}

std::set<std::string> Snapshot::chosen_cells(const std::string& sweep) {
  return first_column(database_.select("SELECT cell FROM selection WHERE sweep = ? AND is_chosen", {sweep}));
}

std::set<std::string> Snapshot::weights_in_use() {
  // A fitted scaling, and LoRA's adapters, go with the weights that they were trained beside.
  return first_column(database_.select(R"(
      WITH RECURSIVE loaded (id) AS (
        SELECT parent FROM job_states WHERE id IN (SELECT job FROM sweep_jobs)
                                        AND status IN ('pending', 'running', 'failed', 'skipped')
        UNION SELECT parent FROM job_states JOIN loaded USING (id)
              WHERE id IN (SELECT job FROM fits) OR settings ->> '$."extend.finetune_method"' = 'lora')
      SELECT id FROM loaded WHERE id IS NOT NULL
      UNION SELECT id FROM job_states WHERE kind = 'trial')"));
}

std::set<std::string> Snapshot::current_jobs() {
  return first_column(database_.select("SELECT job FROM sweep_jobs"));
}

std::vector<std::string> Snapshot::trial_findings(const std::string& sweep) {
  const auto trials = database_.select_rows<TrialRow>(R"(
      SELECT label, precision, bf16_difference, fp16_difference FROM precision_trials
      WHERE job IN (SELECT job FROM jobs WHERE ? IN ('', sweep)))",
                                                      {sweep});
  std::vector<std::string> findings;
  for (const TrialRow& trial : trials) {
    std::string& finding =
        findings.emplace_back(fmt::format("the {} chose {}", trial.label, trial.precision));
    for (const auto& [name, difference] :
         {std::pair("bf16", trial.bf16_difference), std::pair("fp16", trial.fp16_difference)}) {
      if (difference) finding += fmt::format("; {} is {:+.4f} nats from fp32", name, *difference);
    }
  }
  return findings;
}

Task Snapshot::model_of(const JobRecord& job) {
  Task model = read_model_task(database_, folder_, job.id);
  if (model.kind != JobKind::kEval) model.parent = job.id;
  if (model.parent.empty()) return model;
  const ModelRow row =
      database_.select_rows<ModelRow>("SELECT status, weights FROM job_states WHERE id = ?", {model.parent})
          .at(0);
  if (row.status != JobStatus::kDone)
    fail<InputError>("there is no such model yet: the job {} is {}", model.parent, name_of(row.status));
  model.parent_weights = row.weights.value();
  add_inherited(database_, model.parent, model.settings);
  return model;
}

std::vector<MeasureMean> Snapshot::measure_means(int limit) {
  const auto rows = database_.select_rows<MeasureRow>(R"(
      SELECT s.name AS sweep, s.axes, c.config, c.data, r.task, r.family, r.length, m.part,
             json_group_array(json_array(r.replicate, m.value)) AS seeds
      FROM sweep_rows r JOIN measures m ON m.job = r.job
      JOIN sweep_cells c ON c.sweep = r.sweep AND c.number = r.cell JOIN sweeps s ON s.id = r.sweep
      WHERE r.task != 'loss' GROUP BY r.sweep, r.cell, r.task, r.length, m.part
      HAVING count(*) = (SELECT count(*) FROM sweep_rows
                         WHERE sweep = r.sweep AND task = r.task AND cell = r.cell AND length = r.length)
      LIMIT ?)",
                                                      {limit});
  std::vector<MeasureMean> means;
  for (const MeasureRow& row : rows) {
    Replicates replicates;
    for (const auto& [replicate, value] : row.seeds) replicates.add(replicate, value);
    means.emplace_back(row).value = replicates.mean().value();
  }
  return means;
}

std::vector<ReachLengths> Snapshot::reach_lengths(int limit) {
  return database_.select_rows<ReachLengths>(R"(
      SELECT s.name AS sweep, s.axes, c.config, c.data, nominal_length, loss_length, retrieval_length
      FROM reaches r JOIN sweep_cells c ON c.sweep = r.sweep AND c.number = r.cell JOIN sweeps s ON s.id = r.sweep
      ORDER BY retrieval_length DESC, loss_length DESC LIMIT ?)",
                                             {limit});
}

Table Snapshot::job_table() {
  return database_.select(R"(
      SELECT s.name AS sweep, m.job, j.kind, j.status, j.attempts, j.seconds, m.label
      FROM sweep_jobs m JOIN job_states j ON j.id = m.job JOIN sweeps s ON s.id = m.sweep ORDER BY m.sweep, m.number)");
}

std::map<std::string, double> Snapshot::attempts_by_outcome() {
  std::map<std::string, double> counts;
  for (const OutcomeCount& count : database_.select_rows<OutcomeCount>(
           "SELECT outcome, count(*) AS number FROM attempt_records WHERE outcome IS NOT NULL GROUP BY 1"))
    counts.emplace(count.outcome, count.number);
  return counts;
}

int64_t Snapshot::retries() {
  return database_.select_one("SELECT coalesce(sum(attempts - 1), 0) FROM job_states WHERE attempts > 1");
}

std::vector<LossMean> Snapshot::best_summaries(int limit) {
  return database_.select_rows<LossMean>(R"(
      WITH best AS MATERIALIZED (
        SELECT sweep, cell, max(length) AS longest, loss FROM summaries WHERE seeds_done = seeds_planned
        GROUP BY sweep, cell ORDER BY longest DESC, loss LIMIT ?1)
      SELECT s.name AS sweep, s.axes, c.config, c.data, m.length, m.loss
      FROM best CROSS JOIN summaries m USING (sweep, cell)
      JOIN sweep_cells c ON c.sweep = m.sweep AND c.number = m.cell JOIN sweeps s ON s.id = m.sweep
      WHERE seeds_done = seeds_planned ORDER BY longest DESC, best.loss, m.sweep, m.cell LIMIT ?1)",
                                         {limit});
}

int64_t Snapshot::complete_summaries() {
  return database_.select_one("SELECT count(*) FROM summaries WHERE seeds_done = seeds_planned");
}

std::vector<CurvePoint> Snapshot::latest_validations(int limit) {
  return database_.select_rows<CurvePoint>(R"(
      SELECT s.name AS sweep, v.job, m.label, v.length, v.step, v.loss
      FROM (SELECT job, max(id) AS latest FROM attempt_records WHERE job IN (SELECT job FROM validation_steps) GROUP BY job)
      JOIN validation_steps v USING (job) JOIN sweep_jobs m USING (job) JOIN sweeps s ON s.id = m.sweep ORDER BY latest DESC LIMIT ?)",
                                           {limit});
}

Table Snapshot::scalars() {
  return database_.select(R"(
      WITH times AS (SELECT job, max(started_at) AS time FROM attempt_records GROUP BY job),
      curves (job, tag, step, value) AS (
        SELECT job, 'train/loss', step, loss FROM training_steps
        UNION ALL SELECT job, 'train/lr', step, lr FROM training_steps
        UNION ALL SELECT job, 'train/tokens_per_second', step, tokens_per_second FROM training_steps WHERE tokens_per_second IS NOT NULL
        UNION ALL SELECT job, 'validation/loss_at_' || length, step, loss FROM validation_steps)
      SELECT sweep, label AS run, job AS id, tag, step, value, time FROM curves JOIN jobs USING (job) JOIN times USING (job)
      UNION ALL
      SELECT sweep, 'eval ' || substr(cell, 1, length(cell) - 18) || coalesce(' seed ' || seed, '') ||
                    iif(finetune_seed != seed, ' extend.seed ' || finetune_seed, ''),
             substr(cell, -16), 'by_length/' || task, length, coalesce(l.loss, m.value), time
      FROM numbered_rows r JOIN times USING (job) LEFT JOIN losses l ON l.job = r.job LEFT JOIN measures m ON m.job = r.job AND part = -1
      WHERE coalesce(l.loss, m.value) IS NOT NULL ORDER BY 1, 2, 3, 5)");
}

Table Snapshot::sweep_files() {
  return database_.select(R"(
      SELECT s.name, v.path, v.text, v.overrides, iif(uses_auto_precision, auto_precision, NULL) AS auto_precision,
             max(v.id) AS version
      FROM sweeps s JOIN sweep_versions v ON v.sweep = s.id, folder GROUP BY s.id)");
}

Table Snapshot::module_sources() {
  return database_.select("SELECT DISTINCT file, source FROM module_sources WHERE is_current");
}

Table Snapshot::choices(const std::string& sweep) {
  return database_.select(R"(
      SELECT DISTINCT method_label AS method,
             (SELECT group_concat(key || '=' || iif(type = 'real', printf('%.15g', value), iif(type IN ('true', 'false'), type, value)), ' ')
              FROM json_each(tuned)) AS chosen,
             k.metric, k.value AS score,
             (SELECT count(*) FROM sweep_candidates WHERE sweep = k.sweep AND method = k.method AND (rung = 0 OR tuned = '{}')) AS candidates
      FROM candidate_scores k JOIN sweeps s ON s.id = k.sweep WHERE is_chosen AND ? IN ('', name) ORDER BY k.sweep, k.cell)",
                          {sweep});
}

Table Snapshot::notes() {
  return database_.select("SELECT DISTINCT text FROM sweep_notes WHERE cells IS NULL");
}

std::vector<RopeCell> Snapshot::rope_cells() {
  return database_.select_rows<RopeCell>(R"(
      SELECT name, coalesce(config ->> '$.extend.base', base) AS base,
             scaling || iif(finetune_steps > 0, ', fine-tuned', '') AS scaling, config ->> '$.extend.factor' AS factor
      FROM sweep_cells WHERE encoding = 'rope')");
}

Table Snapshot::environments() {
  return database_.select(R"(
      SELECT device, precision, workers AS "workers per job", threads,
             (SELECT group_concat(key || ' ' || value, ', ') FROM json_each(versions)) AS versions, count(*) AS jobs
      FROM attempt_records WHERE outcome = 'done' AND job IN (SELECT job FROM sweep_jobs)
      GROUP BY device, precision, workers, threads, attempt_records.versions)");
}

Table Snapshot::jobs_without_numbers(int limit) {
  return database_.select(R"(
      SELECT DISTINCT status, label, substr(error, 1, instr(error || char(10), char(10)) - 1) AS reason, job FROM jobs
      WHERE status IN ('failed', 'diverged', 'skipped', 'unsupported') ORDER BY status, label LIMIT ?)",
                          {limit});
}

}  // namespace ropewalk
