// What a search has decided so far.
#pragma once

#include <map>

#include "orchestrator/sweep/ranges.h"

namespace ropewalk {

// Study is the search of one combination of a sweep's lists.
struct Study {
  // `id` is the hash of all that the study's trials share, so an edit of any of that begins another study.
  std::string id;
  std::vector<ValueRange> ranges;
};
ROPEWALK_JSON(Study, id, ranges)

// Trial is one point of a study's ranges.
struct Trial {
  // A trial is open until it has had the whole budget, or is pruned. An invalid one can't be planned.
  enum class State : uint8_t { kOpen, kPruned, kComplete, kInvalid };

  std::string study;
  int64_t number = 0;
  // `point` has a number for each range, by its name.
  std::map<std::string, double> point;
  // `rung` is the highest budget that it has been given, counted from 0.
  int rung = 0;
  State state = State::kOpen;
  // This says why it is invalid.
  std::string reason;
};
NLOHMANN_JSON_SERIALIZE_ENUM(Trial::State, {{Trial::State::kOpen, "open"},
                                            {Trial::State::kPruned, "pruned"},
                                            {Trial::State::kComplete, "complete"},
                                            {Trial::State::kInvalid, "invalid"}})
ROPEWALK_JSON(Trial, study, number, point, rung, state, reason)

}  // namespace ropewalk
