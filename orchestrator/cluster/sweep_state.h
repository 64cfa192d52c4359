#pragma once

#include <array>
#include <optional>
#include <string>

#include "orchestrator/cluster/live_state.h"
#include "orchestrator/cluster/slurm.h"
#include "orchestrator/store/claim.h"
#include "orchestrator/store/snapshot.h"

namespace ropewalk {

// Returns the content of progress.json, if the coordinator that wrote it is still at work.
inline std::optional<LiveState> current_live_state(const RunFolder& folder) {
  std::optional<LiveState> live = current_owner(folder) ? read_live_state(folder) : std::nullopt;
  return live && !live->has_ended ? live : std::nullopt;
}

inline constexpr std::array kSweepStates = {"queued", "running", "stopped", "finished", "failed"};

// SweepState is what `status` and the exporter both say of a sweep. Its `name` is one of kSweepStates.
struct SweepState {
  SweepState(const SweepProgress& sweep, const std::optional<LiveState>& live,
             const std::optional<Submission>& queued)
      : fraction(sweep.fraction()), slurm_job(queued && queued->sweep == sweep.name ? queued->job : "") {
    if (live && live->sweep == sweep.id) {
      name = "running";
      fraction = live->fraction;
      if (live->eta_seconds >= 0) eta_seconds = live->eta_seconds;
    } else if (sweep.has_work()) {
      name = slurm_job.empty() ? "stopped" : "queued";
    } else {
      name = sweep.count(JobStatus::kFailed) > 0 ? "failed" : "finished";
      fraction = 1;
      eta_seconds = 0;
    }
  }

  std::string name;
  double fraction;
  std::optional<double> eta_seconds;
  std::string slurm_job;
};

}  // namespace ropewalk
