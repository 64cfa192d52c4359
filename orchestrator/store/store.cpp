// Every change to the live database, apart from storing a plan, and the publishing of its snapshots.
#include "orchestrator/store/store.h"

#include <fmt/ranges.h>

#include <cmath>
#include <fstream>
#include <numbers>
#include <numeric>

#include "orchestrator/schedule/orphans.h"
#include "orchestrator/stats/statistics.h"
#include "orchestrator/store/publisher.h"
#include "support/clock.h"

namespace ropewalk {
namespace {

Json null_if_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

struct SweepRow : Demand {
  std::string name;
  std::string resources;
  int64_t pending_jobs = 0;
  bool is_searching = false;
};
ROPEWALK_ROW(SweepRow, name, resources, parallel_workers, widest_job, memory_bytes, pending_jobs,
             is_searching)

struct NumberedJob : JobFacts {
  int number = 0;
};
ROPEWALK_ROW(NumberedJob, number, id, parent, flops, workers, status, weights, memory_level, checkpoint,
             memory_bytes, prerequisite, predecessor)

// Returns `folder`, having refused somebody else's results.db, or a newer release's, before anything is
// written beside it.
RunFolder checked(const RunFolder& folder) {
  try {
    if (folder.exists()) Database(folder.results(), Database::Mode::kSnapshot);
  } catch (const DamagedDatabase&) {
    // Beside a live database it is ours, and can be made again.
    if (!has_live_database(folder)) throw;
  }
  return folder;
}

}  // namespace

Store::Store(const RunFolder& folder, double lease_seconds)
    : folder_(checked(folder)),
      claim_(folder, lease_seconds),
      database_(claim_.live_database(), Database::Mode::kLive) {
  for (const fs::path& path : {folder.corpora(), folder.requests(), folder.checkpoints(), folder.logs()})
    fs::create_directories(path);
  change("UPDATE job_states SET status = 'pending' WHERE status = 'running'");
  change("UPDATE attempt_records SET outcome = 'lost' WHERE outcome IS NULL");
  skip_orphans();
}

void Store::begin_transaction() {
  if (!std::exchange(in_transaction_, true)) database_.run("BEGIN");
}

int Store::change(const std::string& sql, const Database::Parameters& parameters) {
  begin_transaction();
  return database_.run(sql, parameters);
}

void Store::retry_failures(int64_t sweep) {
  const std::string reset = R"(UPDATE job_states SET status = 'pending', error = NULL, memory_level = 0
                               WHERE status = ? AND id IN (SELECT job FROM sweep_jobs WHERE sweep = ?))";
  change(reset, {JobStatus::kFailed, sweep});
  change(reset, {JobStatus::kSkipped, sweep});
  // A search has more to decide once the trials that failed have a score.
  change("UPDATE sweeps SET is_searching = coalesce(tuning ->> '$.is_search', 0) WHERE id = ?", {sweep});
  skip_orphans();
}

void Store::end_search(int64_t sweep) { change("UPDATE sweeps SET is_searching = 0 WHERE id = ?", {sweep}); }

bool Store::choose(int64_t sweep) {
  if (!tuning(sweep)) return false;
  begin_transaction();
  if (!choose_candidates(database_, sweep)) return false;
  skip_orphans();
  return true;
}

// Skips the new children of a model that diverged earlier, or of one that failed in another sweep.
void Store::skip_orphans() {
  const std::vector<int64_t> sweeps =
      column_as<int64_t>(database_.select("SELECT DISTINCT sweep FROM job_states JOIN sweep_jobs ON job = id "
                                          "WHERE status IN ('failed', 'diverged')"));
  for (const int64_t sweep : sweeps) {
    const std::vector<JobFacts> all = jobs(sweep);
    for (const auto& [index, reason] : find_orphans(all))
      set_status({all[index].id, JobStatus::kSkipped, reason});
  }
}

StoredSweep Store::sweep(int64_t id) {
  const auto rows = database_.select_rows<SweepRow>(R"(
      SELECT s.name, s.resources, s.is_searching,
             min(max(sum(m.workers * (j.kind != 'trial' AND coalesce(p.kind, 'trial') = 'trial')),
                     sum(m.workers * (j.kind = 'finetune'))) * iif(s.is_searching, s.tuning ->> '$.trials', 1), 1 << 20) AS parallel_workers,
             max(m.workers) AS widest_job, max(m.memory_bytes) AS memory_bytes,
             sum(j.status = 'pending') AS pending_jobs
      FROM sweeps s JOIN sweep_jobs m ON m.sweep = s.id JOIN job_states j ON j.id = m.job
      LEFT JOIN job_states p ON p.id = j.parent
      WHERE s.id = ? GROUP BY s.id)",
                                                    {id});
  if (rows.empty()) fail<InputError>("{} has no sweep number {}", folder_.root().string(), id);
  const SweepRow& row = rows[0];
  return {id,
          row.name,
          resolve_resources(from_text(row.resources)),
          static_cast<const Demand&>(row),
          row.pending_jobs,
          row.is_searching};
}

std::vector<JobFacts> Store::jobs(int64_t sweep) {
  auto rows = database_.select_rows<NumberedJob>(R"(
      SELECT m.number, j.id, m.parent_number AS parent, m.flops, m.workers, j.status,
             coalesce(j.weights, '') AS weights, j.memory_level,
             iif(j.parent IS NULL, coalesce(j.settings ->> '$."model.weights"', ''), '') AS checkpoint, m.memory_bytes,
             m.prerequisite_number AS prerequisite, m.predecessor_number AS predecessor
      FROM sweep_jobs m JOIN job_states j ON j.id = m.job WHERE m.sweep = ?)",
                                                 {sweep});
  // The jobs that `select` holds back leave gaps among the numbers.
  std::vector<int> indices(rows.empty() ? 0 : std::ranges::max(rows, {}, &NumberedJob::number).number + 1,
                           -1);
  for (const NumberedJob& row : rows) indices[row.number] = 0;
  for (int next = 0; int& index : indices) index = index < 0 ? index : next++;
  std::vector<JobFacts> jobs(rows.size());
  for (NumberedJob& row : rows) {
    for (int* other : {&row.parent, &row.prerequisite, &row.predecessor})
      *other = *other < 0 || *other >= std::ssize(indices) ? -1 : indices[*other];
    jobs[indices[row.number]] = static_cast<JobFacts&&>(row);
  }
  return jobs;
}

void Store::begin_attempt(const command::Start& start, const std::string& host,
                          const std::string& precision) {
  change(
      "INSERT INTO attempt_records (id, job, started_at, host, workers, precision) VALUES (?, ?, ?, ?, ?, ?)",
      {start.attempt, start.job, unix_seconds(), host, start.slots.size(), precision});
  // The attempt may validate on another text. It sends again all that it takes over.
  change("DELETE FROM validation_steps WHERE job = ?", {start.job});
  change("UPDATE job_states SET attempts = attempts + 1 WHERE id = ?", {start.job});
}

void Store::describe_attempt(const Started& started) {
  change("UPDATE attempt_records SET device = ?, threads = ?, versions = ? WHERE id = ?",
         {started.device_name, started.threads, started.versions, started.attempt});
}

void Store::set_fast_paths(int64_t attempt, const std::set<FastPath>& paths) {
  change("UPDATE attempt_records SET fast_paths = ? WHERE id = ?", {Json(paths), attempt});
}

void Store::end_attempt(const command::Close& close, double seconds) {
  change("UPDATE attempt_records SET outcome = ?, seconds = ? WHERE id = ?",
         {close.outcome, seconds, close.attempt});
  change("UPDATE job_states SET seconds = seconds + ? WHERE id = ?", {seconds, close.job});
}

void Store::set_status(const command::SetStatus& status) {
  change("UPDATE job_states SET status = ?, error = ?, memory_level = ? WHERE id = ?",
         {status.status, status.error.empty() ? Json() : from_text(to_text(status.error)),
          status.memory_level, status.job});
}

void Store::add_steps(const std::string& job, const Progress& progress) {
  for (const ValidatedStep& step : progress.validations)
    change("INSERT OR REPLACE INTO validation_steps VALUES (?, ?, ?, ?, ?)",
           {job, step.length, step.step, step.loss, step.text});
  for (const LoggedStep& step : progress.steps) {
    change("INSERT OR REPLACE INTO training_steps VALUES (?, ?, ?, ?, ?)",
           {job, step.step, step.loss, step.lr, step.tokens_per_second});
  }
}

void Store::add_result(const std::string& job, const Ended& ended) {
  const Json before = database_.select_one("SELECT weights FROM job_states WHERE id = ?", {job});
  if (!before.is_null() && before != ended.weights) {
    const std::string stale = R"(WITH RECURSIVE stale (id) AS (SELECT id FROM job_states WHERE parent = ?1
                                   UNION SELECT j.id FROM job_states j JOIN stale ON j.parent = stale.id) )";
    for (const char* table : {"losses", "loss_details", "measures", "fits"})
      change(stale + fmt::format("DELETE FROM {} WHERE job IN stale", table), {job});
    change(stale +
               "UPDATE job_states SET status = 'pending', error = NULL WHERE id IN stale AND status != "
               "'unsupported'",
           {job});
  }
  change("UPDATE job_states SET weights = ? WHERE id = ?", {null_if_empty(ended.weights), job});

  if (!ended.loss.window_sums.empty()) add_loss(job, ended.loss);
  if (!ended.inherited.is_null()) change("INSERT OR REPLACE INTO fits VALUES (?, ?)", {job, ended.inherited});
  for (const Measure& measure : ended.measures) {
    const Interval interval =
        measure.is_accuracy ? wilson_interval(measure.value, measure.samples) : Interval{};
    change("INSERT INTO measures VALUES (?, ?, ?, ?, ?, ?, nullif(?, -1), ?, nullif(?, -1))",
           {job, measure.part, measure.value, measure.is_accuracy ? Json(interval.low) : Json(),
            measure.is_accuracy ? Json(interval.high) : Json(), measure.samples, measure.loss,
            measure.details, measure.token_accuracy});
  }
}

void Store::add_loss(const std::string& job, const LossResult& loss) {
  const double sum = std::accumulate(loss.window_sums.begin(), loss.window_sums.end(), 0.0);
  const int64_t tokens = std::accumulate(loss.window_tokens.begin(), loss.window_tokens.end(), int64_t{0});
  const double mean = sum / static_cast<double>(tokens);
  // The bins of the second half are of one width or two, and their plain mean is near enough for reach.
  const int64_t length = std::ranges::max(loss.window_tokens);
  std::vector<double> late;
  for (int64_t position = 0; const double bin : loss.position_losses) {
    if (2 * position >= length) late.push_back(bin);
    position += position_bin_width(position);
  }
  change("INSERT INTO losses VALUES (?, ?, ?, ?, ?, ?, ?)",
         {job, mean,
          loss.beyond_tokens == 0 ? Json() : Json(loss.beyond_sum / static_cast<double>(loss.beyond_tokens)),
          std::exp(mean), sum / std::numbers::ln2 / static_cast<double>(loss.bytes), tokens,
          late.empty() ? Json() : Json(mean_of(late))});
  change("INSERT INTO loss_details VALUES (?, ?, ?, ?)",
         {job, loss.window_sums, loss.window_tokens,
          fmt::format("[{:.7g}]", fmt::join(loss.position_losses, ","))});
}

StoredTask Store::task(int64_t sweep, const std::string& job) {
  return read_task(database_, folder_, sweep, job);
}

int64_t Store::last_attempt() {
  return database_.select_one("SELECT coalesce(max(id), 0) FROM attempt_records");
}

void Store::commit() {
  if (!in_transaction_) return;
  claim_.verify();
  database_.run("COMMIT");
  in_transaction_ = false;
  has_unpublished_ = true;
}

void Store::begin_snapshot() {
  static constexpr double kShortestPeriodSeconds = 2;
  constexpr double kLargestShareOfTime = 0.05;
  const double began = steady_seconds();
  claim_.verify();
  database_.checkpoint();
  has_unpublished_ = false;
  snapshot_ = std::async(std::launch::async, [this, began] {
    publish_snapshot(claim_.live_database(), claim_.scratch("snapshot.db"), folder_.results());
    return began + std::max(kShortestPeriodSeconds, (steady_seconds() - began) / kLargestShareOfTime);
  });
}

void Store::publish() {
  commit();
  if (snapshot_.valid()) snapshot_.get();
  begin_snapshot();
  next_snapshot_at_ = snapshot_.get();
}

void Store::publish_in_time() {
  commit();
  if (snapshot_.valid()) {
    if (snapshot_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    next_snapshot_at_ = snapshot_.get();
  }
  if (has_unpublished_ && steady_seconds() >= next_snapshot_at_) begin_snapshot();
}

void Store::publish_file(const fs::path& destination, std::string_view bytes) {
  claim_.verify();
  const fs::path scratch = claim_.scratch(destination.filename());
  if (!(std::ofstream(scratch) << bytes << std::flush))
    fail_with_errno("can't write {}", destination.string());
  fs::rename(scratch, destination);
}

}  // namespace ropewalk
