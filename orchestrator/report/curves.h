// What both the report and `ropewalk figure` draw.
#pragma once

#include <array>

#include "orchestrator/store/scores.h"

namespace ropewalk {

// The first seven are Okabe and Ito's colours, less their yellow, which is faint on white. The next six are
// Paul Tol's. Sixteen are enough for a sweep of every encoding and the usual scalings.
inline constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
                                        "#000000", "#882255", "#999933", "#332288", "#44aa99", "#888888",
                                        "#ee3377", "#664400", "#88cc22", "#aa44ff"};

// Palette numbers the methods of a run folder in the order of its sweeps, so that each has one colour in
// every figure, whatever a filter leaves out.
class Palette {
 public:
  // `all` has every cell.
  explicit Palette(const Scores& all);

  // Returns the number of the cell's method, or -1 if the folder has only one method, whose cells then differ
  // in colour.
  int number_of(const Scores& scores, size_t cell) const;

 private:
  std::map<std::string, int> numbers_;
};

// Returns an object for each cell, with its labels, its method's number, and as `points` the length, the mean
// and the ends of the interval wherever it has all its seeds.
Json length_curves(Scores& scores, const Palette& palette);

// Returns each cell's complete point at its longest length, where it has one.
std::map<size_t, const Point*> longest_points(const Scores& scores);

// Averages values in the bins of position_bin_width into at most 64 stretches of equal length.
Json position_curve(const std::vector<double>& bins, int64_t length);

// Returns a curve for each length of Scores::learning_curves.
Json learning_curves(Scores& scores, size_t cell);

// Returns what an axis calls the metric, such as "loss (nats)".
std::string quantity_of(const Scores& scores);

}  // namespace ropewalk
