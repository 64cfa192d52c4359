#pragma once

#include <future>
#include <map>

#include "orchestrator/cluster/slurm.h"
#include "support/clock.h"

namespace ropewalk {

// QueueWatcher asks Slurm about submitted sweeps in the background, one at a time, since a busy squeue can
// take longer than a scrape may.
class QueueWatcher {
 public:
  // Returns the folder's submission unless Slurm has said that its job is over. It never waits for Slurm.
  std::optional<Submission> last_known(const RunFolder& folder);

 private:
  struct Job {
    bool is_over = false;
    // Sites ask that their scheduler is not polled.
    Every timer{30};
  };

  // The key is a cluster and a job's id.
  std::map<std::pair<std::string, std::string>, Job> jobs_;
  Job* asked_about_ = nullptr;
  std::future<bool> is_over_;
};

}  // namespace ropewalk
