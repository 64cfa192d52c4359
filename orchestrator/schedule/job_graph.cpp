#include "orchestrator/schedule/job_graph.h"

#include <algorithm>

namespace ropewalk {

JobGraph::JobGraph(std::vector<JobFacts> facts) {
  for (JobFacts& fact : facts) {
    by_id_[fact.id] = size();
    count_in(fact, 1);
    total_flops_ += fact.flops;
    jobs_.push_back({std::move(fact)});
  }
  for (int index = size() - 1; index >= 0; --index) {
    Job& job = jobs_[index];
    job.path += job.flops / job.workers;
    requeue(index);
    if (job.predecessor >= 0) jobs_[job.predecessor].successors.push_back(index);
    // A later job is queued already, by the path that it has.
    if (job.predecessor >= 0 && job.predecessor < index)
      jobs_[job.predecessor].path = std::max(jobs_[job.predecessor].path, job.path);
    for (const int earlier : {job.parent, job.prerequisite}) {
      if (earlier < 0) continue;
      jobs_[earlier].children.push_back(index);
      jobs_[earlier].path = std::max(jobs_[earlier].path, job.path);
    }
  }
}

void JobGraph::set_status(int job, JobStatus status) {
  count_in(jobs_[job], -1);
  const JobStatus before = std::exchange(jobs_[job].status, status);
  count_in(jobs_[job], 1);
  requeue(job);
  for (const int successor : jobs_[job].successors) requeue(successor);
  if ((before == JobStatus::kDone) == (status == JobStatus::kDone)) return;
  for (const int child : jobs_[job].children) requeue(child);
}

void JobGraph::count_in(const JobFacts& job, int sign) {
  counts_.at(static_cast<size_t>(job.status)) += sign;
  if (is_unfinished(job.status)) unfinished_flops_ += sign * job.flops;
}

void JobGraph::requeue(int index) {
  const Job& job = jobs_[index];
  const std::pair entry(-job.path, index);
  const std::string& model = model_of(index);
  const auto is_done = [&](int earlier) { return earlier < 0 || jobs_[earlier].status == JobStatus::kDone; };
  const bool waits = job.predecessor >= 0 && is_unfinished(jobs_[job.predecessor].status);
  if (job.status == JobStatus::kPending && is_done(job.parent) && is_done(job.prerequisite) && !waits) {
    ready_[job.workers].insert(entry);
    if (!model.empty()) ready_by_model_[model].insert(entry);
  } else if (const auto queue = ready_.find(job.workers); queue != ready_.end()) {
    queue->second.erase(entry);
    if (queue->second.empty()) ready_.erase(queue);
    if (!model.empty()) ready_by_model_[model].erase(entry);
  }
}

const std::string& JobGraph::model_of(int job) const {
  return jobs_[job].parent < 0 ? jobs_[job].checkpoint : jobs_[jobs_[job].parent].id;
}

int JobGraph::first_ready_with(const std::string& model) const {
  const auto queue = ready_by_model_.find(model);
  return queue == ready_by_model_.end() || queue->second.empty() ? -1 : queue->second.begin()->second;
}

std::vector<int> JobGraph::descendants(int job) const {
  std::vector<int> found = jobs_[job].children;
  for (size_t next = 0; next < found.size(); ++next) {
    const std::vector<int>& children = jobs_[found[next]].children;
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

int JobGraph::find(const std::string& id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? -1 : found->second;
}

}  // namespace ropewalk
