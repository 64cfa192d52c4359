#pragma once

#include "orchestrator/plan/planner.h"
#include "orchestrator/search/optuna.h"
#include "orchestrator/store/selection.h"

namespace ropewalk {

// Searcher takes a search one step on: it closes or promotes the trials whose rung has ended, adds new ones,
// and plans them all. It touches no database, so a step can run beside the coordinator's loop.
class Searcher {
 public:
  Searcher(Sweep sweep, Target target) : sweep_(std::move(sweep)), target_(std::move(target)) {}

  // Standing is how things are as a step begins.
  struct Standing {
    std::vector<Trial> trials;
    std::vector<CandidateScore> scores;
    int workers = 0;
    int idle_workers = 0;
  };
  struct Step {
    // It is empty if nothing was decided.
    std::optional<Plan> plan;
    bool is_last = false;
  };
  // Throws InputError if the trials that were sound can no longer be planned.
  Step step(Standing standing);

 private:
  using TrialName = std::pair<std::string, int64_t>;
  // This has each trial's candidates, by rung.
  using Scored = std::map<TrialName, std::map<int, CandidateScore>>;

  Plan plan_of(const std::vector<Trial>& trials);
  std::map<std::string, int> wanted_trials(const Standing& standing, const Scored& scored,
                                           int under_way) const;
  Json question(const Scored& scored, const std::map<std::string, int>& wanted) const;
  void decide(const Scored& scored, const Json& answer);
  Plan plan_with(std::vector<Trial> proposed);

  Sweep sweep_;
  Target target_;
  Optuna optuna_;
  // These are as the last plan has them.
  std::string metric_;
  std::vector<Study> studies_;
  std::vector<Trial> trials_;
  size_t evaluations_per_trial_ = 1;
  std::map<std::string, int64_t> next_numbers_;
  // A study is exhausted once every point of its ranges has been tried.
  std::set<std::string> exhausted_;
};

}  // namespace ropewalk
