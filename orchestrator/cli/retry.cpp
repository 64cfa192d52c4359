#include "orchestrator/cli/common.h"
#include "orchestrator/cluster/sweep_state.h"
#include "orchestrator/store/requests.h"

namespace ropewalk::cli {

int retry(const Options& options) {
  const RunFolder folder = existing_folder(options);
  Snapshot snapshot(folder);
  const SweepProgress sweep = chosen_sweep(options, snapshot);
  const int64_t failed = sweep.count(JobStatus::kFailed);
  if (failed == 0 && !sweep.has_work()) {
    remark("No job has failed.");
    return 0;
  }
  await_request(folder, Requests(folder).ask_to_retry(sweep.id));
  remark(fmt::format("{} failed and {} unfinished jobs will run.", failed, sweep.unfinished()));

  const std::optional<LiveState> live = current_live_state(folder);
  const bool is_running = live && live->sweep == sweep.id;
  const std::optional<Submission> submitted = last_submission(folder);
  const bool was_submitted = submitted && submitted->sweep == sweep.name;
  if (is_running || (was_submitted && queued_submission(folder))) return 0;
  if (!was_submitted || options.here) return run_stored(options, folder, RunClaim(folder), sweep.id);
  print(fmt::format("Submitted batch job {}\n", submit_batch_script(folder, sweep.name).job));
  return 0;
}

}  // namespace ropewalk::cli
