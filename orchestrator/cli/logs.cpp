#include "orchestrator/cli/common.h"

namespace ropewalk::cli {

int logs(const Options& options) {
  const RunFolder folder = existing_folder(options);
  Snapshot snapshot(folder);
  if (options.argument.empty()) {
    if (options.task) fail<InputError>("--task needs a job");
    print(read_file(folder.run_log()).value_or("") + read_file(folder.slurm_log()).value_or(""));
    return 0;
  }
  const JobRecord job = snapshot.find_job(options.argument);
  if (options.task) {
    print(to_text(snapshot.task(job), 2) + "\n");
  } else if (const std::optional<std::string> log = read_file(folder.job_log(job.id))) {
    print(*log);
  } else {
    remark(fmt::format("{} has not run{}{}", job.label, job.error.empty() ? " yet" : ": ", job.error));
  }
  return 0;
}

}  // namespace ropewalk::cli
