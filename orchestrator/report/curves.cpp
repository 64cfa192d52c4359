#include "orchestrator/report/curves.h"

#include <cmath>

#include "orchestrator/results/comparison.h"
#include "orchestrator/results/methods.h"

namespace ropewalk {

Palette::Palette(const Scores& all) {
  for (size_t cell = 0; cell < all.cells.size(); ++cell)
    numbers_.emplace(group_of_cell(all, cell, Grouping::kMethod), numbers_.size());
}

int Palette::number_of(const Scores& scores, size_t cell) const {
  const auto found = numbers_.find(group_of_cell(scores, cell, Grouping::kMethod));
  return numbers_.size() < 2 || found == numbers_.end() ? -1 : found->second;
}

Json length_curves(Scores& scores, const Palette& palette) {
  Json curves = Json::array();
  for (size_t index = 0; const std::string& label : short_labels(scores)) {
    const ScoredCell& cell = scores.cells[index];
    curves.push_back({{"label", label},
                      {"fullLabel", scores.label(index)},
                      {"method", palette.number_of(scores, index)},
                      {"isBaseline", cell.is_unextended},
                      {"data", cell.data},
                      {"trainLength", cell.train_length},
                      {"points", Json::array()}});
    ++index;
  }
  Comparison comparison(scores);
  const bool may_bootstrap = comparison.can_bootstrap_all();
  const auto rounded = [](double value) { return Json(std::round(value * 1e5) / 1e5); };
  for (const Point& point : scores.points) {
    if (!point.is_complete()) continue;
    const Estimate estimate = comparison.estimate(point, may_bootstrap);
    curves[point.cell]["points"].push_back({point.length, rounded(*estimate.mean),
                                            estimate.interval ? rounded(estimate.interval->low) : Json(),
                                            estimate.interval ? rounded(estimate.interval->high) : Json()});
    if (estimate.interval) curves[point.cell]["interval"] = estimate.method;
  }
  return curves;
}

std::map<size_t, const Point*> longest_points(const Scores& scores) {
  std::map<size_t, const Point*> longest;
  for (const Point& point : scores.points) {
    if (point.is_complete()) longest[point.cell] = &point;
  }
  return longest;
}

Json position_curve(const std::vector<double>& bins, int64_t length) {
  const int64_t stretch = (length + 63) / 64;
  struct Sums {
    double position = 0, value = 0, weight = 0;
  };
  std::map<int64_t, Sums> stretches;
  for (int64_t position = 0; const double value : bins) {
    const int64_t width = std::min(position_bin_width(position), length - position);
    const auto weight = static_cast<double>(width);
    Sums& sums = stretches[position / stretch];
    sums = {sums.position + weight * (static_cast<double>(position) + (weight - 1) / 2),
            sums.value + weight * value, sums.weight + weight};
    position += width;
  }
  Json curve;
  for (const auto& [index, sums] : stretches) {
    curve["x"].push_back(sums.position / sums.weight);
    curve["y"].push_back(std::round(sums.value / sums.weight * 1e5) / 1e5);
  }
  return curve;
}

Json learning_curves(Scores& scores, size_t cell) {
  Json curves = Json::array();
  for (const LearningPoint& point : scores.learning_curves(scores.cells[cell])) {
    if (curves.empty() || curves.back()["length"] != point.length)
      curves.push_back({{"length", point.length}});
    curves.back()["x"].push_back(point.step);
    curves.back()["y"].push_back(point.loss);
  }
  return curves;
}

std::string quantity_of(const Scores& scores) {
  static const std::map<std::string, std::string> names = {
      {"loss", "loss (nats)"},
      {"loss_beyond", "loss past the trained length (nats)"},
      {"perplexity", "perplexity"},
      {"bits_per_byte", "bits per byte"},
      {"long_ppl", "LongPPL"},
      {"context_gain", "context gain (nats)"},
      {"entropy", "attention entropy (nats)"}};
  if (names.contains(scores.metric)) return names.at(scores.metric);
  std::string task = scores.task;
  std::ranges::replace(task, '_', ' ');
  return task + (scores.is_accuracy() ? " accuracy" : " answer loss (nats)");
}

}  // namespace ropewalk
