#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "schema/messages.h"
#include "schema/run_folder.h"
#include "schema/spec/cost.h"
#include "support/clock.h"
#include "worker/data/text.h"
#include "worker/parallel/collective.h"
#include "worker/parallel/worker_link.h"
#include "worker/runtime/resume_point.h"
#include "worker/tensors/job_thread.h"

namespace ropewalk {

// Attempt is one try at a job. It holds what all kinds of job share: the task, its text and gang, progress
// reports and resume points. For as long as it lives, it is the job that its thread's JobThread describes.
class Attempt {
 public:
  Attempt(Task task, JobSpec spec, at::Device device, const WorkerLink& link);
  Attempt(const Attempt&) = delete;

  const Task& task() const { return task_; }
  const JobSpec& spec() const { return spec_; }
  const RunFolder& folder() const { return folder_; }
  at::Device device() const { return device_; }
  Text& text() { return text_; }
  Collective& gang() { return *gang_; }
  // Returns once every member has called it. Unlike a wait in NCCL, this one shows the worker that the job is
  // not stuck.
  void await_gang() { sum_over(*host_gang_, 0, at::kCPU); }
  int64_t members() const { return std::ssize(task_.gang); }
  bool is_leader() const { return task_.member == 0; }

  // Plans how the gang gets through `sequences`. Every member must call it. Throws if no way to save memory
  // is left.
  const MemoryPlan& plan_memory(int64_t sequences);
  // Under that plan, these return the gang that shares out whole sequences, and the one that splits each of
  // them. One of the two is a gang of one.
  Collective& batch_gang() { return plan_.splits_sequence ? Collective::alone() : *gang_; }
  Collective& sequence_gang() { return plan_.splits_sequence ? *gang_ : Collective::alone(); }

  // Loads the weights that the job starts from, at the precision that it holds them in.
  NamedTensors load_weights() const;

  // Returns what an earlier attempt saved, unless it is damaged or was made from other weights. Every member
  // must call it, and it throws if they read different checkpoints.
  std::optional<ResumePoint> load_resume_point();

  // Does the same for the latest state of the job's trunk that it can go on from.
  std::optional<ResumePoint> load_trunk();
  // Stores `state` as that of the job's trunk after `step`. Every member must call it.
  void save_trunk(int64_t step, JobState state);

  // Reports progress, and saves the result of `state` as a resume point if one is due or was ordered. Every
  // member calls it after each unit of work. Returns false if the attempt is to stop here.
  bool checkpoint_if_due(double fraction, int64_t new_tokens, const std::function<JobState()>& state);
  // Queues `step` to go out with the next report.
  void log_step(const LoggedStep& step) { progress_.steps.push_back(step); }
  void log_step(const ValidatedStep& step) { progress_.validations.push_back(step); }
  // Sends the progress to the worker at once.
  void report();

 private:
  JobThread as_job_thread();
  void on_heartbeat();
  std::optional<ResumePoint> load(const std::string& name);
  void save(const std::string& name, JobState state);

  Task task_;
  JobSpec spec_;
  RunFolder folder_;
  at::Device device_;
  WorkerLink link_;
  Progress progress_;
  Every report_timer_{0.25};
  JobThreadScope scope_;
  Text text_;
  // On a GPU, `gang_` goes through NCCL. On a CPU it is the same as `host_gang_`.
  std::shared_ptr<Collective> host_gang_;
  std::shared_ptr<Collective> gang_;

  double began_at_ = steady_seconds();
  double saved_at_ = began_at_;
  int64_t tokens_ = 0;
  MemoryPlan plan_;
};

}  // namespace ropewalk
