#include "orchestrator/store/snapshot.h"

#include "orchestrator/store/store.h"

namespace ropewalk {
namespace {

Database open_results(const RunFolder& folder) {
  if (!folder.exists())
    fail<InputError>("{} is not a run folder: it has no results.db", folder.root().string());
  return {folder.results(), Database::Mode::kSnapshot};
}

constexpr const char* kJobRecords = R"(
    SELECT j.id, max(m.sweep), m.label, coalesce(j.error, '') FROM job_states j JOIN sweep_jobs m ON m.job = j.id
    WHERE {} GROUP BY j.id LIMIT ?2)";

std::vector<JobRecord> records_of(const Table& table) {
  std::vector<JobRecord> records;
  records.reserve(table.rows.size());
  for (const std::vector<Json>& row : table.rows) records.push_back({row[0], row[1], row[2], row[3]});
  return records;
}

}  // namespace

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

Snapshot::Snapshot(const RunFolder& folder) : folder_(folder), database_(open_results(folder)) {}

std::string Snapshot::auto_precision() {
  return database_.select_one("SELECT coalesce(max(auto_precision), '') FROM folder");
}

std::unordered_map<std::string, JobStatus> Snapshot::statuses() {
  std::unordered_map<std::string, JobStatus> statuses;
  const Table table = database_.select("SELECT id, status FROM job_states");
  statuses.reserve(table.rows.size());
  for (const std::vector<Json>& row : table.rows) statuses.emplace(row[0], row[1]);
  return statuses;
}

std::vector<SweepProgress> Snapshot::sweeps() {
  std::vector<SweepProgress> sweeps;
  const Table table = database_.select(R"(
      SELECT sweep, name, kind, status, number, flops FROM (
        SELECT m.sweep, j.kind, j.status, count(*) AS number, sum(m.flops) AS flops
        FROM sweep_jobs m JOIN job_states j ON j.id = m.job GROUP BY 1, 2, 3)
      JOIN sweeps ON id = sweep ORDER BY sweep)");
  for (const std::vector<Json>& row : table.rows) {
    if (sweeps.empty() || sweeps.back().id != row[0]) sweeps.push_back({row[0], row[1]});
    SweepProgress& sweep = sweeps.back();
    sweep.jobs[row[2]][row[3]] = row[4];
    sweep.flops += row[5].get<double>();
    if (row[3] == "pending" || row[3] == "running") sweep.flops_left += row[5].get<double>();
  }
  return sweeps;
}

SweepProgress Snapshot::sweep(int64_t id) {
  for (SweepProgress& sweep : sweeps()) {
    if (sweep.id == id) return std::move(sweep);
  }
  fail<InputError>("{} has no sweep number {}", folder_.root().string(), id);
}

std::vector<JobRecord> Snapshot::jobs_with_status(JobStatus status, int limit) {
  return records_of(database_.select(fmt::format(kJobRecords, "j.status = ?1"), {status, limit}));
}

JobRecord Snapshot::find_job(const std::string& prefix) {
  const std::vector<JobRecord> found =
      records_of(database_.select(fmt::format(kJobRecords, "j.id >= ?1 AND j.id < ?1 || 'z'"), {prefix, 2}));
  if (found.size() == 1) return found[0];
  fail<InputError>("{} job's name begins with '{}'; `ropewalk status --jobs` lists them",
                   found.empty() ? "no" : "more than one", prefix);
}

Task Snapshot::task(const JobRecord& job) { return read_task(database_, folder_, job.sweep, job.id).task; }

Table Snapshot::job_table() {
  return database_.select(R"(
      SELECT s.name AS sweep, m.job, j.kind, j.status, j.attempts, j.seconds, m.label
      FROM sweep_jobs m JOIN job_states j ON j.id = m.job JOIN sweeps s ON s.id = m.sweep ORDER BY m.sweep, m.number)");
}

std::map<std::string, double> Snapshot::attempts_by_outcome() {
  std::map<std::string, double> counts;
  for (const auto& row :
       database_.select("SELECT outcome, count(*) FROM attempt_records WHERE outcome IS NOT NULL GROUP BY 1")
           .rows) {
    counts.emplace(row[0], row[1]);
  }
  return counts;
}

int64_t Snapshot::retries() {
  return database_.select_one("SELECT coalesce(sum(attempts - 1), 0) FROM job_states WHERE attempts > 1");
}

Table Snapshot::best_summaries(int limit) {
  return database_.select(R"(
      WITH best AS MATERIALIZED (
        SELECT sweep, cell, max(length) AS longest, loss FROM summaries WHERE seeds_done = seeds_planned
        GROUP BY sweep, cell ORDER BY longest DESC, loss LIMIT ?1)
      SELECT s.name, s.axes, c.config, c.data, m.length, m.loss
      FROM best CROSS JOIN summaries m USING (sweep, cell)
      JOIN sweep_cells c ON c.sweep = m.sweep AND c.number = m.cell JOIN sweeps s ON s.id = m.sweep
      WHERE seeds_done = seeds_planned ORDER BY longest DESC, best.loss, m.sweep, m.cell LIMIT ?1)",
                          {limit});
}

int64_t Snapshot::complete_summaries() {
  return database_.select_one("SELECT count(*) FROM summaries WHERE seeds_done = seeds_planned");
}

Table Snapshot::sweep_files() {
  return database_.select(R"(
      SELECT s.name, v.path, v.text, v.overrides, auto_precision, max(v.id) AS version
      FROM sweeps s JOIN sweep_versions v ON v.sweep = s.id, folder GROUP BY s.id)");
}

Table Snapshot::rope_settings() {
  return database_.select(
      "SELECT coalesce(json_extract(config, '$.extend.base'), base), scaling, json_extract(config, "
      "'$.extend.factor') FROM sweep_cells ORDER BY sweep, "
      "number");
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

Table Snapshot::training_curve(const std::string& job) {
  return database_.select(
      "SELECT step, round(loss, 4) AS loss FROM training_steps WHERE job = ? ORDER BY step", {job});
}

}  // namespace ropewalk
