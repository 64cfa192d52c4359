#include "orchestrator/search/searcher.h"

#include "orchestrator/sweep/candidates.h"
#include "support/secrets.h"

namespace ropewalk {
namespace {

using enum Trial::State;

// Returns the status of the trial's first rung that isn't done, as CandidateScore has it. A new seed can
// leave a lower rung pending.
std::string status_of(const Trial& trial, const auto& scored) {
  const auto found = scored.find({trial.study, trial.number});
  if (found == scored.end() || !found->second.contains(trial.rung)) return "pending";
  for (const auto& [rung, score] : found->second) {
    if (score.status != "done") return score.status;
  }
  return "done";
}

bool awaits_decision(const Trial& trial, const auto& scored) {
  const std::string status = status_of(trial, scored);
  return trial.state == kOpen && status != "pending" && status != "failed";
}

}  // namespace

Plan Searcher::plan_of(const std::vector<Trial>& trials) {
  sweep_.trials = trials;
  Plan plan = make_plan(sweep_, target_);
  std::set<TrialName> planned;
  for (const PlannedCell& cell : plan.cells) planned.emplace(cell.candidacy.study, cell.candidacy.trial);
  for (Trial& trial : plan.trials) {
    if (trial.state == kInvalid || planned.contains({trial.study, trial.number})) continue;
    trial.state = kInvalid;
    trial.reason = "it is excluded, or is the same cell as another trial";
  }
  return plan;
}

// Each trial that is proposed before the others have ended knows less, so there are only enough to keep the
// workers busy.
std::map<std::string, int> Searcher::wanted_trials(const Standing& standing, const Scored& scored,
                                                   int under_way) const {
  constexpr int64_t kFailuresToStop = 5;
  const int64_t budget = sweep_.value("search.trials");
  std::map<std::string, int64_t> valid;
  std::map<std::string, int64_t> invalid;
  int64_t failed = 0;
  for (const Trial& trial : trials_) {
    ++(trial.state == kInvalid ? invalid : valid)[trial.study];
    failed += status_of(trial, scored) == "failed" ? 1 : 0;
  }
  if (failed >= kFailuresToStop && std::ranges::count(standing.scores, "done", &CandidateScore::status) == 0)
    return {};
  const Json& parallel = sweep_.value("search.parallel");
  int room = std::min(
      (parallel.is_null() ? standing.workers + 1 : parallel.get<int>()) - under_way,
      parallel.is_null() ? standing.idle_workers / static_cast<int>(evaluations_per_trial_) + 1 : INT32_MAX);
  std::map<std::string, int> wanted;
  for (; room > 0; --room) {
    const Study* next = nullptr;
    for (const Study& study : studies_) {
      const bool is_open = !study.ranges.empty() && !exhausted_.contains(study.id) &&
                           valid[study.id] < budget && invalid[study.id] < 20 + 4 * budget;
      if (is_open && (next == nullptr || valid[study.id] < valid[next->id])) next = &study;
    }
    if (next == nullptr) break;
    ++valid[next->id];
    ++wanted[next->id];
  }
  return wanted;
}

Json Searcher::question(const Scored& scored, const std::map<std::string, int>& wanted) const {
  Json studies;
  for (const Study& study : studies_)
    studies[study.id] = {{"ranges", study.ranges},
                         {"wanted", wanted.contains(study.id) ? wanted.at(study.id) : 0}};
  for (const Trial& trial : trials_) {
    Json known = trial;
    known["values"] = Json::array();
    if (const auto found = scored.find({trial.study, trial.number}); found != scored.end()) {
      for (const auto& [rung, score] : found->second) {
        if (!score.value) break;
        known["values"].push_back(is_lower_better(metric_) ? *score.value : -*score.value);
      }
    }
    known["status"] = status_of(trial, scored);
    studies[trial.study]["trials"].push_back(std::move(known));
  }
  return {{"sampler", sampler_of(sweep_)},
          {"seed", sweep_.value("search.seed")},
          {"reduction", sweep_.value("search.reduction")},
          {"rungs", rungs_of(sweep_)},
          {"studies", studies}};
}

void Searcher::decide(const Scored& scored, const Json& answer) {
  for (Trial& trial : trials_) {
    if (!awaits_decision(trial, scored)) continue;
    if (trial.rung + 1 == rungs_of(sweep_)) {
      trial.state = kComplete;
    } else if (std::ranges::count(answer.at(trial.study).at("promoted"), Json(trial.number)) != 0) {
      ++trial.rung;
    } else {
      trial.state = kPruned;
    }
  }
}

Plan Searcher::plan_with(std::vector<Trial> proposed) {
  const auto joined = [&] {
    std::vector<Trial> all = trials_;
    all.insert(all.end(), proposed.begin(), proposed.end());
    return all;
  };
  try {
    return plan_of(joined());
  } catch (const InputError&) {
    // If this fails as well, the fault lies with no new trial.
    plan_of(trials_);
  }
  // A point may break a rule between settings, as where the heads don't divide the width.
  for (Trial& trial : proposed) {
    trials_.push_back(trial);
    try {
      plan_of(trials_);
    } catch (const InputError& error) {
      trial.state = kInvalid;
      trial.reason = without_secrets(error.what());
    }
    trials_.pop_back();
  }
  return plan_of(joined());
}

Searcher::Step Searcher::step(Standing standing) {
  const auto adopt = [&](Plan plan) {
    std::tie(metric_, studies_, trials_) = std::tie(plan.tuning.metric, plan.studies, plan.trials);
    evaluations_per_trial_ = std::max<size_t>(plan.criteria.size() / plan.cells.size(), 1);
    return Step{std::move(plan)};
  };
  Scored scored;
  for (const CandidateScore& score : standing.scores) scored[{score.study, score.trial}][score.rung] = score;
  if (studies_.empty()) {
    for (Trial& trial : standing.trials) {
      next_numbers_[trial.study] = std::max(next_numbers_[trial.study], trial.number + 1);
      // An edit has changed the score for which it was pruned.
      if (trial.state == kPruned && status_of(trial, scored) == "pending") trial.state = kOpen;
    }
    return adopt(plan_of(standing.trials));
  }
  bool has_news = false;
  int under_way = 0;
  for (const Trial& trial : trials_) {
    has_news |= awaits_decision(trial, scored);
    under_way += trial.state != kInvalid && status_of(trial, scored) == "pending" ? 1 : 0;
  }
  const std::map<std::string, int> wanted = wanted_trials(standing, scored, under_way);
  if (!has_news && wanted.empty()) return {.is_last = under_way == 0};

  const Json answer = optuna_.ask(question(scored, wanted));
  decide(scored, answer);
  std::vector<Trial> proposed;
  for (const auto& [study, count] : wanted) {
    const Json& points = answer.at(study).at("points");
    if (std::ssize(points) < count) exhausted_.insert(study);
    for (const Json& point : points) proposed.push_back({study, next_numbers_[study]++, point});
  }
  return adopt(plan_with(std::move(proposed)));
}

}  // namespace ropewalk
