#include "orchestrator/results/version_diff.h"

#include <array>

#include "orchestrator/results/comparison.h"
#include "schema/spec/label.h"

namespace ropewalk {
namespace {

// Returns each cell's number among the pairs of cells. One that has no counterpart is a pair by itself.
std::vector<size_t> pair_cells(const Scores& scores, std::vector<std::string>& kept_keys) {
  // An edit has replaced the values of a key if the versions have none of them in common.
  std::vector<size_t> kept;
  for (size_t at = scores.axes.size() - scores.keys.size(); const std::string& key : scores.keys) {
    std::array<std::set<Json>, 2> values;
    for (const ScoredCell& cell : scores.cells) values.at(cell.folder).insert(cell.values[at]);
    const auto is_common = [&](const Json& value) { return !value.is_null() && values[1].contains(value); };
    if (std::ranges::any_of(values[0], is_common)) kept.push_back(at);
    if (values[0].size() > 1 || values[1].size() > 1) kept_keys.push_back(key);
    ++at;
  }
  std::vector<size_t> pairs(scores.cells.size());
  std::vector<bool> is_paired(scores.cells.size());
  for (const bool by_hash : {true, false}) {
    std::map<Json, std::array<std::vector<size_t>, 2>> alike;
    for (size_t index = 0; index < scores.cells.size(); ++index) {
      const ScoredCell& cell = scores.cells[index];
      if (is_paired[index]) continue;
      Json key = Json::array({by_hash ? cell.name.substr(cell.name.rfind('#')) : ""});
      for (const size_t at : by_hash ? std::vector<size_t>() : kept)
        key.push_back(cell.selected.contains(scores.keys[at + scores.keys.size() - scores.axes.size()])
                          ? Json()
                          : cell.values[at]);
      alike[key].at(cell.folder).push_back(pairs[index] = index);
    }
    for (const auto& [key, sides] : alike) {
      if (sides[0].size() != 1 || sides[1].size() != 1) continue;
      pairs[sides[0][0]] = sides[1][0];
      is_paired[sides[0][0]] = is_paired[sides[1][0]] = true;
    }
  }
  return pairs;
}

}  // namespace

VersionDiff compare_versions(Scores& scores) {
  std::vector<std::string> keys;
  const std::vector<size_t> pairs = pair_cells(scores, keys);
  std::map<std::pair<size_t, int64_t>, std::array<const Point*, 2>> paired;
  for (const Point& point : scores.points)
    paired[{pairs[point.cell], point.length}].at(scores.cells[point.cell].folder) = &point;

  Comparison comparison(scores);
  const bool may_bootstrap = comparison.can_bootstrap_all();
  const auto value_of = [&](const Point* point) {
    return point != nullptr && point->is_complete() ? Json(*comparison.estimate(*point, false).mean) : Json();
  };
  VersionDiff diff{{{"cell", "length", "change", "before", "after", "difference", "difference_low",
                     "difference_high", "interval"}}};
  for (const auto& [place, points] : paired) {
    const auto [before, after] = points;
    const bool has_both = before != nullptr && after != nullptr;
    if (has_both && before->planned == after->planned &&
        std::ranges::equal(before->done, after->done, {}, &Point::Seed::job, &Point::Seed::job)) {
      ++diff.unchanged;
      continue;
    }
    const Json config = from_text(scores.cells[place.first].config);
    std::vector<Json>& row =
        diff.table.rows.emplace_back(std::vector<Json>{cell_label(config_lookup(config), keys), place.second,
                                                       has_both            ? "changed"
                                                       : before == nullptr ? "added"
                                                                           : "removed",
                                                       value_of(before), value_of(after)});
    if (has_both && before->is_complete() && after->is_complete()) {
      const Estimate change = scores.cells[before->cell].targets == scores.cells[after->cell].targets
                                  ? comparison.difference(*after, *before, may_bootstrap)
                                  : Estimate{.method = "none: other text is scored"};
      row.insert(row.end(), {change.mean ? Json(*change.mean) : Json(),
                             change.interval ? Json(change.interval->low) : Json(),
                             change.interval ? Json(change.interval->high) : Json(), change.method});
    }
    row.resize(diff.table.columns.size());
  }
  return diff;
}

}  // namespace ropewalk
