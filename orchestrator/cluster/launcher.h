#pragma once

#include <string>
#include <vector>

#include "orchestrator/cluster/hosts.h"
#include "schema/run_folder.h"
#include "support/process.h"

namespace ropewalk {

struct Launch {
  std::string name;
  int64_t sweep = 0;
  double lease_seconds = 0;
  // "mpirun" or "srun".
  std::string launcher;
  // The coordinator runs on the first, beside its workers.
  std::vector<Host> hosts;
};

// The command that starts the coordinator and all workers. It may write files into `scratch`, a private
// folder.
ChildOptions launch_command(const RunFolder& folder, const Launch& launch, const fs::path& scratch);

// Those hosts that answer in time and can see this path, with their hardware filled in.
std::vector<Host> reachable_hosts(const std::vector<Host>& hosts, const fs::path& shared,
                                  double timeout_seconds);

// What `ropewalk probe` prints on each host.
std::string probe_answer(const fs::path& shared);

}  // namespace ropewalk
