#include "orchestrator/report/task_data.h"

#include <algorithm>

#include "orchestrator/results/methods.h"

namespace ropewalk {
namespace {

constexpr size_t kListedCells = 500;

Json entropy_curves(Scores& scores, const Point& point) {
  Json curves = Json::array();
  for (const std::vector<double>& layer : scores.entropies(point))
    curves.push_back(position_curve(layer, point.length));
  return curves;
}

Json cells_of(Scores& scores, const Palette& palette) {
  Json cells = length_curves(scores, palette);
  std::map<size_t, const Point*> longest = longest_points(scores);
  std::vector<size_t> ranked;
  ranked.reserve(longest.size());
  for (const auto& [cell, point] : longest) ranked.push_back(cell);
  if (scores.metric != "entropy") {
    std::ranges::stable_sort(ranked, {}, [&](size_t cell) {
      return std::pair(-longest[cell]->length,
                       cells[cell]["points"].back()[1].get<double>() * (scores.is_lower_better() ? 1 : -1));
    });
  }
  ranked.resize(std::min(ranked.size(), kListedCells));
  const std::set<size_t> kept(ranked.begin(), ranked.end());
  for (const Point& point : scores.points) {
    if (point.is_complete() && kept.contains(point.cell))
      cells[point.cell]["parts"].push_back(scores.parts(point));
  }
  Json listed = Json::array();
  for (const size_t index : ranked) {
    Json& cell = listed.emplace_back(std::move(cells[index]));
    if (scores.metric == "entropy") cell["layers"] = entropy_curves(scores, *longest[index]);
    if (scores.is_accuracy()) cell["outputs"] = scores.outputs(*longest[index]);
  }
  return listed;
}

}  // namespace

Json reach_for_report(Scores& scores) {
  std::vector<std::pair<CellReach, size_t>> ranked;
  ranked.reserve(scores.cells.size());
  for (size_t cell = 0; cell < scores.cells.size(); ++cell)
    ranked.emplace_back(scores.reach(scores.cells[cell]), cell);
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) {
    return std::tie(entry.first.retrieval_length, entry.first.loss_length);
  });
  ranked.resize(std::min(ranked.size(), kListedCells));
  Json rows = Json::array();
  const std::vector<std::string> labels = short_labels(scores);
  for (const auto& [reach, cell] : ranked)
    rows.emplace_back(reach).update({{"label", labels[cell]}, {"data", scores.cells[cell].data}});
  return rows;
}

Json tasks_for_report(Snapshot& snapshot, const std::vector<std::string>& tasks, const Palette& palette) {
  Json all = Json::array();
  for (const std::string& task : tasks) {
    if (task == "loss") continue;
    Scores scores({&snapshot}, {.metric = task});
    all.push_back({{"name", task}, {"quantity", quantity_of(scores)}, {"cells", cells_of(scores, palette)}});
  }
  return all;
}

}  // namespace ropewalk
