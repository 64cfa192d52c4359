#include "orchestrator/store/forecast.h"

#include "orchestrator/schedule/orphans.h"

namespace ropewalk {

std::vector<JobStatus> statuses_at_start(const Plan& plan, const Statuses& stored, const RunFolder& folder) {
  std::vector<JobFacts> jobs;
  jobs.reserve(plan.jobs.size());
  for (const PlannedJob& job : plan.jobs) {
    const auto found = stored.find(job.id);
    const bool has_ended =
        found != stored.end() && (found->second == JobStatus::kDone || found->second == JobStatus::kDiverged);
    const JobStatus fresh = job.cost.unsupported.empty() ? JobStatus::kPending : JobStatus::kUnsupported;
    jobs.push_back({.parent = job.parent,
                    .status = has_ended ? found->second : fresh,
                    .prerequisite = job.prerequisite});
  }
  for (const auto& [index, reason] : find_orphans(jobs)) jobs[index].status = JobStatus::kSkipped;

  std::vector<JobStatus> statuses;
  std::vector<bool> is_needed(jobs.size());
  for (const JobFacts& job : jobs) {
    if (job.status == JobStatus::kPending && job.parent >= 0 && !plan.jobs[statuses.size()].is_held)
      is_needed[job.parent] = true;
    statuses.push_back(job.status);
  }
  for (size_t index = plan.jobs.size(); index-- > 0;) {
    const PlannedJob& job = plan.jobs[index];
    if (plan.wants_all_weights && job.kind != JobKind::kEval) is_needed[index] = true;
    if (!is_needed[index] || statuses[index] != JobStatus::kDone) continue;
    const bool is_gone = !fs::exists(folder.weights(job.id));
    if (is_gone) statuses[index] = JobStatus::kPending;
    if (job.parent >= 0 && (is_gone || job.cost.needs_parents_weights)) is_needed[job.parent] = true;
  }
  return statuses;
}

}  // namespace ropewalk
