#pragma once

#include "orchestrator/plan/plan.h"
#include "orchestrator/sweep/grid.h"

namespace ropewalk {

// Criterion works out what a sweep's candidates are compared by: a metric, at some lengths, on validation
// data.
class Criterion {
 public:
  // The arguments must outlive it. Refuses keys of `select` and `search` that don't fit together or have no
  // effect.
  Criterion(const Sweep& sweep, const Grid& grid, DerivedChoices& derived);

  // The metric is empty if the sweep has no candidates.
  const Tuning& tuning() const { return tuning_; }
  // Says whether the cells need twins, which read validation data in place of the test data.
  bool needs_twins() const { return has_data_ || tuning_.selects; }
  Cell twin_of(Cell cell) const;

  // Says whether the cell's task is the one that candidates are compared by.
  bool is_of_its_task(const Cell& cell) const;
  // Returns the lengths at which a candidate is scored. `scored` is the candidate or its twin, with its text
  // found.
  std::vector<int64_t> lengths_for(const Cell& scored) const;
  // Refuses a candidate that is scored on other targets than the rest of its method.
  void check_comparable(const Cell& scored, const std::string& targets);
  // Refuses a plan in which some method can't be chosen for, and notes how the others are.
  void finish(Plan& plan) const;

 private:
  const Choice* either(const char* name) const;

  const Sweep& sweep_;
  DerivedChoices& derived_;
  Tuning tuning_;
  std::string task_;
  bool has_data_;
  bool tunes_only_training_ = true;
  std::map<std::string, std::string> targets_by_method_;
};

}  // namespace ropewalk
