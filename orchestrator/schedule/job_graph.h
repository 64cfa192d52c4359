#pragma once

#include <array>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "orchestrator/schedule/commands.h"

namespace ropewalk {

// JobGraph holds a sweep's jobs, and the order in which the ready ones should start: longest path first.
class JobGraph {
 public:
  // Record is what the scheduler has learned of a job from its attempts.
  struct Record {
    // `strikes` counts its failures since it last made progress, and `failed_on` has the slots that they
    // happened on. `stalls` counts all its attempts that stalled.
    int strikes = 0;
    int stalls = 0;
    std::set<int> failed_on;
    // After any fault it `runs_alone`. It `has_crashed` if the fault was its own, and was not a lack of
    // memory.
    bool runs_alone = false;
    bool has_crashed = false;
    // `saved_fraction` is the furthest that a checkpoint has taken it. `times_remade` is how often its
    // weights were lost and made again.
    double saved_fraction = 0;
    int times_remade = 0;
    // `completed_after` is the last attempt that had started when the job was last completed.
    int64_t completed_after = 0;
  };
  struct Job : JobFacts, Record {
    // `children` also has the jobs whose prerequisite this one is.
    std::vector<int> children;
    std::vector<int> successors;
    // `path` is the job's own time plus that of its longest chain of descendants, in FLOPs per worker.
    double path = 0;
  };
  // Entries are (-path, job).
  using Queue = std::set<std::pair<double, int>>;

  explicit JobGraph(std::vector<JobFacts> facts = {});

  int size() const { return static_cast<int>(jobs_.size()); }
  const Job& operator[](int job) const { return jobs_[job]; }
  // Change a status only through set_status.
  Job& operator[](int job) { return jobs_[job]; }
  void set_status(int job, JobStatus status);

  // Returns the pending jobs that wait for no other, by the number of workers they want. No queue is empty.
  const std::map<int, Queue>& ready() const { return ready_; }
  // Returns a name for the weights that `job` loads, which is empty if it loads none.
  const std::string& model_of(int job) const;
  // Returns the first ready job that loads `model`, or -1.
  int first_ready_with(const std::string& model) const;
  std::vector<int> descendants(int job) const;
  // Returns the index of the job named `id`, or -1 if there is none.
  int find(const std::string& id) const;
  int count(JobStatus status) const { return counts_.at(static_cast<size_t>(status)); }

  double total_flops() const { return total_flops_; }
  double unfinished_flops() const { return unfinished_flops_; }

 private:
  void count_in(const JobFacts& job, int sign);
  void requeue(int index);

  std::vector<Job> jobs_;
  std::unordered_map<std::string, int> by_id_;
  std::map<int, Queue> ready_;
  std::unordered_map<std::string, Queue> ready_by_model_;
  std::array<int, static_cast<size_t>(JobStatus::kSkipped) + 1> counts_{};
  double total_flops_ = 0;
  double unfinished_flops_ = 0;
};

}  // namespace ropewalk
