#pragma once

#include <string>
#include <vector>

#include "orchestrator/cluster/hosts.h"
#include "schema/run_folder.h"

namespace ropewalk {

struct RunOptions {
  // 0 for the default.
  int workers = 0;
  std::string hostfile;
  std::string launcher = "mpirun";
  // SIGUSR1 then means that time is nearly up. Otherwise it asks for a checkpoint, and the run goes on.
  bool is_batch_job = false;
};

enum class RunEnd : uint8_t { kFinished, kInterrupted, kOutOfTime, kGaveUp };

// Those of the hostfile, else of the Slurm allocation, else this machine. Throws InputError.
std::vector<Host> candidate_hosts(const RunOptions& options);

// Launches the MPI job of a stored sweep, again and again if need be, until the database shows it finished.
// When it returns, none of our processes is left and results.db is up to date.
RunEnd supervise(const RunFolder& folder, int64_t sweep, const RunOptions& options);

}  // namespace ropewalk
