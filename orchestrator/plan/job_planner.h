#pragma once

#include <unordered_map>

#include "orchestrator/plan/plan.h"
#include "orchestrator/sweep/cell.h"
#include "schema/spec/cost.h"
#include "schema/spec/job_spec.h"

namespace ropewalk {

// JobPlanner names a plan's jobs and estimates their cost. Each add_ method returns the index of a job, which
// it adds unless the plan has it already. `parent` is -1 for none, and `text` is an index in Plan::texts.
// After training, `cell` must come from at_length().
class JobPlanner {
 public:
  JobPlanner(Plan& plan, MemoryLimit limit, bool is_estimate, DerivedChoices& derived)
      : plan_(plan), limit_(limit), is_estimate_(is_estimate), derived_(derived) {}

  // Adds a training, a fit or a fine-tuning. `label` is a function because most calls find their job and need
  // none.
  int add_learning(JobKind kind, Cell cell, int parent, int text, const std::function<std::string()>& label);
  int add_trial(const Cell& cell, int text);
  int add_evaluation(const Cell& cell, int parent, int text, const std::string& label);
  // Once all jobs are added, makes each training wait for the next shorter one of its trunk, and takes the
  // steps that they share out of its cost.
  void chain_trunks();

 private:
  // Branch is a job that leaves its trunk after `trunk_steps` of its `steps`.
  struct Branch {
    int64_t trunk_steps = 0;
    int64_t steps = 0;
    int job = 0;

    auto operator<=>(const Branch&) const = default;
  };

  // Returns the hash of all that decides the job's result, leaving out the settings in `ignored`.
  std::string hash_of(JobKind kind, const Cell& cell, int parent, int text,
                      const std::set<std::string_view>& ignored = {}) const;
  // Returns the job's index, and whether the job is new.
  std::pair<int, bool> add_job(JobKind kind, const Cell& cell, int parent, int text);
  JobCost cost_of(JobKind kind, const Cell& cell, int text) const;

  Plan& plan_;
  MemoryLimit limit_;
  bool is_estimate_;
  DerivedChoices& derived_;
  std::map<std::string, std::set<Branch>> trunks_;
  // These are keyed by a job's name, and by the settings that an evaluation's cost depends on.
  std::unordered_map<std::string, int> jobs_;
  std::unordered_map<std::string, JobCost> evaluation_costs_;
};

}  // namespace ropewalk
