#include "orchestrator/metrics/queue_watcher.h"

#include "support/errors.h"

namespace ropewalk {

std::optional<Submission> QueueWatcher::last_known(const RunFolder& folder) {
  if (is_over_.valid() && is_over_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    try {
      asked_about_->is_over = is_over_.get();
    } catch (const std::exception& error) {
      // The last answer stands.
      fmt::print(stderr, "{}\n", error.what());
    }
  }
  const std::optional<Submission> submission = last_submission(folder);
  if (!submission) return std::nullopt;
  Job& job = jobs_[{submission->cluster, submission->job}];
  if (!is_over_.valid() && job.timer.due()) {
    asked_about_ = &job;
    is_over_ = std::async(std::launch::async, [folder] { return !queued_submission(folder); });
  }
  return job.is_over ? std::nullopt : submission;
}

}  // namespace ropewalk
