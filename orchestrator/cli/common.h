#pragma once

#include <list>
#include <string>

#include "orchestrator/cli/commands.h"
#include "orchestrator/plan/planner.h"
#include "orchestrator/store/claim.h"
#include "orchestrator/store/snapshot.h"

namespace ropewalk::cli {

// Returns the folder that --out names, or else runs/<sweep_name>. It needn't exist yet.
RunFolder folder_for(const Options& options, const std::string& sweep_name);
// Returns the folder that --out names, or else the only run folder under runs/. If there is none there, the
// current folder may be one. Throws InputError if there is none at all, or several.
RunFolder existing_folder(const Options& options);
// Returns the sweep that --sweep names, or else the folder's only sweep. Throws InputError otherwise.
SweepProgress chosen_sweep(const Options& options, Snapshot& snapshot);

// Gives a search the trials that its run folder has had. Throws InputError if it could not be resumed from
// there.
void add_stored_trials(Sweep& sweep, const RunFolder& folder);

// ChosenResults has open the folders whose results the options ask for, the first at the version that they
// name.
class ChosenResults {
 public:
  explicit ChosenResults(const Options& options);

  Snapshot& first() { return snapshots_.front(); }
  // Reads the results of `query`, from the sweep that the options name.
  Scores read(ScoreQuery query);

 private:
  std::list<Snapshot> snapshots_;
  std::string sweep_;
};

// Readies a folder for `run` or `submit`. Refuses one that has somebody else's file where we would write
// ours, and restores a results.db that is missing or damaged.
void prepare_folder(const RunFolder& folder);

// Returns the planner's target. In a folder, `precision: auto` means what it meant on the first run. In a new
// one it means what `hardware` suits.
Target target_for(const RunFolder& folder, const Hardware& hardware);

// Returns a warning about the jobs that are too large for `hardware`, or an empty text if there are none.
std::string memory_warning(const Plan& plan, const Hardware& hardware);

// Throws InputError if the options ask Slurm for GPUs that this build would leave idle.
void check_gpus_can_be_used(const Options& options);

// Returns a note that `plan` takes the place of a sweep from another file, or an empty text if it doesn't.
std::string replacement_note(const RunFolder& folder, const Plan& plan);

// Stores `plan` and returns the sweep's number. The caller must hold the folder's RunClaim.
int64_t store_plan(const RunFolder& folder, const Plan& plan);

// Waits until the change in the file `request` has been made. The folder's owner makes it or, if there is no
// owner any longer, this process does.
void await_request(const RunFolder& folder, const fs::path& request);

// Supervises a stored sweep, prints its results and returns the exit status.
int run_stored(const Options& options, const RunFolder& folder, const RunClaim& claim, int64_t sweep);

// Returns a command that is ready to paste, such as "ropewalk status --out DIR".
std::string command_line(const std::string& command, const RunFolder& folder);

// These print each warning on a line of stderr.
void remark_warnings(const Plan& plan);
void remark_warnings(Scores& scores);

// Writes `text` to stdout and flushes it. Throws if that fails.
void print(const std::string& text);
// Writes `text` to stderr as one line.
void remark(const std::string& text);

}  // namespace ropewalk::cli
