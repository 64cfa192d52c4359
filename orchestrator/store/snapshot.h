#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "orchestrator/store/database.h"
#include "orchestrator/store/stored_jobs.h"
#include "orchestrator/store/versions.h"
#include "schema/messages.h"
#include "schema/run_folder.h"

namespace ropewalk {

// SweepProgress says how much of a sweep is done.
struct SweepProgress {
  int64_t id = 0;
  std::string name;
  // `jobs` counts the jobs by kind, then by status.
  std::map<std::string, std::map<std::string, int64_t>> jobs;
  double flops = 0;
  double flops_left = 0;
  bool is_searching = false;

  int64_t count(JobStatus status) const;
  int64_t total() const;
  double fraction() const { return 1 - flops_left / flops; }
  int64_t unfinished() const { return count(JobStatus::kPending) + count(JobStatus::kRunning); }
  bool has_work() const { return unfinished() > 0 || is_searching; }
};

// JobRecord is what commands show of a stored job.
struct JobRecord {
  std::string id;
  // `sweep` is 0 if no sweep has the job any longer.
  int64_t sweep = 0;
  std::string label;
  std::string error;
};

// CellRow says which cell a row is about.
struct CellRow {
  std::string sweep;
  std::vector<std::string> axes;
  // `config` is nested JSON of the cell's settings.
  std::string config;
  std::string data;
};

// LossMean is a cell's loss at one length, as the mean over its seeds.
struct LossMean : CellRow {
  int64_t length = 0;
  double loss = 0;
};
ROPEWALK_ROW(LossMean, sweep, axes, config, data, length, loss)

// MeasureMean is a cell's value of another task than the loss at one length, as the mean over its seeds.
struct MeasureMean : CellRow {
  std::string task;
  std::string family;
  int64_t length = 0;
  // `part` is a depth or a layer, or -1 for the task as a whole.
  double part = -1;
  double value = 0;
};

struct ReachLengths : CellRow {
  std::optional<int64_t> nominal_length, loss_length, retrieval_length;
};
ROPEWALK_ROW(ReachLengths, sweep, axes, config, data, nominal_length, loss_length, retrieval_length)

// RopeCell is what the report's heat maps need of a cell that uses RoPE.
struct RopeCell {
  std::string name;
  // These are the base in use, the scaling, and the factor as it was written.
  Json base, scaling, factor;
};
ROPEWALK_ROW(RopeCell, name, base, scaling, factor)
ROPEWALK_ROW(JobRecord, id, sweep, label, error)

// CurvePoint is one point of a job's validation curve.
struct CurvePoint {
  std::string sweep, job, label;
  int64_t length = 0;
  int64_t step = 0;
  double loss = 0;
};
ROPEWALK_ROW(CurvePoint, sweep, job, label, length, step, loss)

// Returns the run folders at `root` or up to three levels below it, in the order of their paths.
std::vector<fs::path> find_run_folders(const fs::path& root);

// Snapshot is the published database of a run folder, as it was when this object was made. It needs no claim.
class Snapshot {
 public:
  // Opens the folder's results.db. Throws InputError if there is none.
  explicit Snapshot(const RunFolder& folder);

  // From here on shows only that sweep, as it was at this version. Throws InputError if there is no such
  // version.
  void rewind(int64_t sweep, int64_t version);
  std::vector<Version> versions(int64_t sweep) { return read_versions(database_, sweep); }
  std::vector<Trial> trials(const std::string& sweep) { return read_trials(database_, sweep); }
  // Returns the view `selection` for a sweep, or with an empty name for all.
  Table selection(const std::string& sweep);
  std::set<std::string> chosen_cells(const std::string& sweep);

  // Runs a user's statement, which may only read.
  Table query(const std::string& sql) { return database_.select_untrusted(sql); }

  // Returns what `precision: auto` means in this folder, or an empty text if no plan was stored yet.
  std::string auto_precision();
  // Returns the status of every job that the folder has ever had.
  Statuses statuses() { return read_statuses(database_); }
  std::vector<SweepProgress> sweeps();
  SweepProgress sweep(int64_t id);
  // Returns when the sweep was first run, and when it was last run or worked on, in seconds since 1970.
  std::pair<double, double> dates(int64_t sweep);
  std::vector<JobRecord> jobs_with_status(JobStatus status, int limit);
  // Returns the job whose name begins with `prefix`, which may be one that an edit has replaced. Throws
  // InputError unless there is exactly one.
  JobRecord find_job(const std::string& prefix);
  // Returns the job as an engine takes it. Throws InputError if no sweep has it any longer.
  Task task(const JobRecord& job);
  // Returns a task whose parent is the model that `job` made or used, as for an evaluation. Throws InputError
  // if the model isn't there yet.
  Task model_of(const JobRecord& job);
  // Returns how the sweep of this name was last run, if it ever was.
  std::optional<Version> last_version(const std::string& name);
  // Returns the jobs whose weights some unfinished job of a sweep has to load, and all trials, whose files
  // are tiny.
  std::set<std::string> weights_in_use();
  // Returns the jobs that belong to a sweep.
  std::set<std::string> current_jobs();
  // Returns a sentence on what each trial of `sweep` found. An empty name means all sweeps.
  std::vector<std::string> trial_findings(const std::string& sweep = "");
  // Returns each sweep's jobs, in the order of its plan.
  Table job_table();

  // These serve the exporter. The first has only cells with all their seeds.
  std::vector<MeasureMean> measure_means(int limit);
  std::vector<ReachLengths> reach_lengths(int limit);
  std::map<std::string, double> attempts_by_outcome();
  int64_t retries();
  // Returns the losses of cells with all their seeds. The cells that are best at the longest length come
  // first.
  std::vector<LossMean> best_summaries(int limit);
  int64_t complete_summaries();
  // Returns the validation curves, those of the latest jobs first.
  std::vector<CurvePoint> latest_validations(int limit);

  // Returns every curve for TensorBoard, with the columns sweep, run, id, tag, step, value and time. The
  // steps of a result are its lengths.
  Table scalars();

  // These serve the report.
  Table sweep_files();
  Table notes();
  // Returns each method's best candidate, with its score and the number of its rivals. An empty name means
  // all sweeps.
  Table choices(const std::string& sweep = "");
  Table module_sources();
  std::vector<RopeCell> rope_cells();
  Table environments();
  Table jobs_without_numbers(int limit);

 private:
  friend class Scores;

  RunFolder folder_;
  Database database_;
};

}  // namespace ropewalk
