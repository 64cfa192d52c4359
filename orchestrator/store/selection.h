// How each method's settings are chosen, from the scores of its candidates.
#pragma once

#include <optional>

#include "orchestrator/plan/plan.h"
#include "orchestrator/store/database.h"

namespace ropewalk {

// CandidateScore is what is known of one candidate.
struct CandidateScore {
  int64_t cell = 0;
  std::string method;
  std::map<std::string, Json> tuned;
  std::string study;
  int64_t trial = 0;
  int rung = 0;
  bool is_probe = false;
  bool is_chosen = false;
  // `value` is the metric's mean over the seeds. It is empty unless `status` is "done", as opposed to
  // "pending", "failed" or "no number".
  std::optional<double> value;
  std::string status;
};
ROPEWALK_ROW(CandidateScore, cell, method, tuned, study, trial, rung, is_probe, is_chosen, value, status)

// Returns the sweep's candidates, in the order of its cells.
std::vector<CandidateScore> read_candidates(Database& database, int64_t sweep);

// Returns how the sweep's candidates are compared, if it has any.
std::optional<Tuning> read_tuning(Database& database, int64_t sweep);

// Chooses the best candidate of each method whose candidates have all ended, unless a search may still add
// some. Under `select`, the jobs and the rows of the chosen join the sweep. Returns whether any choice has
// changed. Call it within a transaction.
bool choose_candidates(Database& database, int64_t sweep);

}  // namespace ropewalk
