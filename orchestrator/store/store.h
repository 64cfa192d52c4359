#pragma once

#include <future>
#include <string>
#include <vector>

#include "orchestrator/plan/plan.h"
#include "orchestrator/schedule/commands.h"
#include "orchestrator/store/claim.h"
#include "orchestrator/store/selection.h"
#include "orchestrator/store/stored_jobs.h"
#include "orchestrator/store/versions.h"
#include "schema/messages.h"
#include "schema/spec/job_spec.h"

namespace ropewalk {

// StoredSweep is what the supervisor needs to know in order to launch a sweep.
struct StoredSweep {
  int64_t id = 0;
  std::string name;
  Resources resources;
  Demand demand;
  int64_t pending_jobs = 0;
  bool is_searching = false;

  bool has_work() const { return pending_jobs > 0 || is_searching; }
};

// Store is the live database of a run folder. It holds the folder's claim for as long as it lives. Changes
// gather in one transaction until commit().
class Store {
 public:
  // Creates the folder if need be. Jobs that an earlier owner left running become pending.
  explicit Store(const RunFolder& folder, double lease_seconds = 15);

  // Replaces what the sweep of the plan's name consisted of, and returns the sweep's number. Results of jobs
  // that it no longer has are kept.
  int64_t add_plan(const Plan& plan);
  // Does the same for a search that has decided more. It begins no version, and retries nothing.
  void grow(int64_t sweep, const Plan& plan);
  void end_search(int64_t sweep);
  // Chooses what `select` can choose by now. Returns whether that has changed the sweep's jobs.
  bool choose(int64_t sweep);
  // Makes the sweep's failed jobs pending, and those that were skipped because of them.
  void retry_failures(int64_t sweep);

  StoredSweep sweep(int64_t id);
  std::vector<JobFacts> jobs(int64_t sweep);
  std::optional<Tuning> tuning(int64_t sweep) { return read_tuning(database_, sweep); }
  Version current_version(int64_t sweep) { return read_versions(database_, sweep).back(); }
  std::vector<Trial> trials(const std::string& sweep) { return read_trials(database_, sweep); }
  std::vector<CandidateScore> candidates(int64_t sweep) { return read_candidates(database_, sweep); }
  // Returns the highest number that an attempt has had in this folder, or 0.
  int64_t last_attempt();

  void begin_attempt(const command::Start& start, const std::string& host, const std::string& precision);
  void describe_attempt(const Started& started);
  void set_fast_paths(int64_t attempt, const std::set<FastPath>& paths);
  void end_attempt(const command::Close& close, double seconds);
  void set_status(const command::SetStatus& status);
  void add_steps(const std::string& job, const Progress& progress);
  // Stores the result of `job`. If it made other weights than before, what was computed from the old ones is
  // dropped, in every sweep.
  void add_result(const std::string& job, const Ended& ended);
  StoredTask task(int64_t sweep, const std::string& job);

  // Commits the changes, which are durable once it returns. Throws FolderInUse if the claim has been lost.
  void commit();
  // Commits, and returns once results.db shows it.
  void publish();
  // Commits, and starts a snapshot in the background if one is due.
  void publish_in_time();
  // Replaces a small file of the run folder. It is not synced.
  void publish_file(const fs::path& destination, std::string_view bytes);

 private:
  int change(const std::string& sql, const Database::Parameters& parameters = {});
  void begin_transaction();
  void replace_tables(int64_t sweep, const Plan& plan);
  void add_trials(int64_t sweep, const Plan& plan, std::string_view on_conflict);
  void add_jobs(int64_t sweep, const Plan& plan);
  void add_cells(int64_t sweep, const Plan& plan);
  void add_rows(int64_t sweep, const Plan& plan);
  void add_notes(int64_t sweep, const Plan& plan);
  void add_loss(const std::string& job, const LossResult& loss);
  void skip_orphans();
  void begin_snapshot();

  RunFolder folder_;
  Claim claim_;
  Database database_;
  bool in_transaction_ = false;
  bool has_unpublished_ = false;
  double next_snapshot_at_ = 0;
  // `snapshot_` is the snapshot being written. Its value is the time at which the next one is due.
  std::future<double> snapshot_;
};

}  // namespace ropewalk
