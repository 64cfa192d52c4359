#include "orchestrator/store/snapshot.h"

#include "orchestrator/store/store.h"

namespace ropewalk {
namespace {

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

Database open_results(const RunFolder& folder) {
  if (!folder.exists())
    fail<InputError>("{} is not a run folder: it has no results.db", folder.root().string());
  return {folder.results(), Database::Mode::kSnapshot};
}

Snapshot::Snapshot(const RunFolder& folder) : folder_(folder), database_(open_results(folder)) {}

std::string Snapshot::auto_precision() {
  return database_.select_one("SELECT coalesce(max(auto_precision), '') FROM folder");
}

std::unordered_map<std::string, JobStatus> Snapshot::statuses() {
  std::unordered_map<std::string, JobStatus> statuses;
  for (const std::vector<Json>& row : database_.select("SELECT id, status FROM job_states").rows)
    statuses.emplace(row[0], row[1]);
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

}  // namespace ropewalk
