#include "orchestrator/store/selection.h"

#include "schema/spec/label.h"

namespace ropewalk {
namespace {

using Rivals = std::vector<const CandidateScore*>;

// Returns null if there is nothing to choose yet, or nothing with a number. Of equals, the first is chosen.
const CandidateScore* best_of(const Rivals& rivals, bool lower_is_better) {
  const CandidateScore* best = nullptr;
  for (const CandidateScore* candidate : rivals) {
    if (candidate->status == "pending") return nullptr;
    if (candidate->is_probe || !candidate->value) continue;
    if (best == nullptr ||
        (lower_is_better ? candidate->value < best->value : candidate->value > best->value))
      best = candidate;
  }
  return best;
}

// Returns what could mislead about the choice of `best`.
std::vector<std::string> doubts_about(const CandidateScore& best, const Rivals& rivals) {
  std::vector<std::string> doubts;
  if (std::ranges::count(rivals, "failed", &CandidateScore::status) > 0)
    doubts.emplace_back("some candidates failed, so the choice was made without them");
  const auto ties = [&](const CandidateScore* other) {
    return other != &best && !other->is_probe && other->value == best.value;
  };
  if (std::ranges::any_of(rivals, ties)) {
    doubts.emplace_back(
        "several candidates had the same score, and the first was chosen: try another metric or length");
    return doubts;
  }
  for (const auto& [name, value] : best.tuned) {
    std::set<Json> tried;
    for (const CandidateScore* other : rivals) {
      if (other->tuned.contains(name) && other->tuned.at(name).is_number())
        tried.insert(other->tuned.at(name));
    }
    const Setting& setting = setting_named(*keys_of_tuned({{name, value}}).begin());
    const bool can_go_further =
        setting.type == ValueType::kParameters || (value != setting.minimum && value != setting.maximum);
    if (tried.size() > 1 && can_go_further && (value == *tried.begin() || value == *tried.rbegin()))
      doubts.push_back(fmt::format("the best {} ({}) lies at the edge of {}, and a {} one may be better",
                                   name, to_label(value),
                                   best.study.empty() ? "its range" : "what the search has tried",
                                   value == *tried.begin() ? "lower" : "higher"));
  }
  return doubts;
}

void release_chosen(Database& database, int64_t sweep) {
  database.run("DELETE FROM sweep_rows WHERE sweep = ?", {sweep});
  database.run(
      "DELETE FROM sweep_jobs WHERE sweep = ?1 AND job IN (SELECT job FROM held_jobs WHERE sweep = ?1)",
      {sweep});
  database.run(R"(INSERT INTO sweep_rows SELECT * FROM held_rows
                  WHERE sweep = ?1 AND cell IN (SELECT cell FROM sweep_candidates WHERE sweep = ?1 AND is_chosen))",
               {sweep});
  database.run(R"(
      WITH RECURSIVE needed (number) AS (
        SELECT number FROM held_jobs WHERE sweep = ?1 AND job IN (SELECT job FROM sweep_rows WHERE sweep = ?1)
        UNION SELECT parent_number FROM needed CROSS JOIN held_jobs USING (number) WHERE sweep = ?1
        UNION SELECT prerequisite_number FROM needed CROSS JOIN held_jobs USING (number) WHERE sweep = ?1)
      INSERT INTO sweep_jobs SELECT * FROM held_jobs WHERE sweep = ?1 AND number IN needed)",
               {sweep});
}

}  // namespace

std::vector<CandidateScore> read_candidates(Database& database, int64_t sweep) {
  return database.select_rows<CandidateScore>("SELECT * FROM candidate_scores WHERE sweep = ? ORDER BY cell",
                                              {sweep});
}

std::optional<Tuning> read_tuning(Database& database, int64_t sweep) {
  const Json text = database.select_one("SELECT tuning FROM sweeps WHERE id = ?", {sweep});
  return text.is_null() ? std::nullopt : std::optional(from_text(text.get<std::string>()).get<Tuning>());
}

bool choose_candidates(Database& database, int64_t sweep) {
  const std::optional<Tuning> tuning = read_tuning(database, sweep);
  if (!tuning || database.select_one("SELECT is_searching FROM sweeps WHERE id = ?", {sweep}) == 1)
    return false;
  const std::vector<CandidateScore> candidates = read_candidates(database, sweep);
  std::map<std::string, Rivals> methods;
  std::set<int64_t> before;
  for (const CandidateScore& candidate : candidates) {
    methods[candidate.method].push_back(&candidate);
    if (candidate.is_chosen) before.insert(candidate.cell);
  }
  std::set<int64_t> chosen;
  std::map<std::string, std::set<int64_t>> doubts;
  for (const auto& [method, rivals] : methods) {
    const CandidateScore* best = best_of(rivals, is_lower_better(tuning->metric));
    if (best == nullptr) continue;
    chosen.insert(best->cell);
    for (const std::string& doubt : doubts_about(*best, rivals)) doubts[doubt].insert(best->cell);
  }
  database.run("DELETE FROM sweep_notes WHERE sweep = ? AND is_of_choice", {sweep});
  for (const auto& [doubt, cells] : doubts)
    database.run("INSERT INTO sweep_notes VALUES (?, ?, ?, 1)", {sweep, doubt, cells});
  if (chosen == before) return false;
  database.run(
      "UPDATE sweep_candidates SET is_chosen = cell IN (SELECT value FROM json_each(?)) WHERE sweep = ?",
      {chosen, sweep});
  if (tuning->selects) release_chosen(database, sweep);
  return true;
}

}  // namespace ropewalk
