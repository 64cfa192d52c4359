#pragma once

#include "orchestrator/report/curves.h"

namespace ropewalk {

// FigureOptions is what `ropewalk figure` is asked to draw.
struct FigureOptions {
  // It is loss, positions, needle, training or heatmap.
  std::string kind;
  // This many cells are drawn in a panel, and the baselines.
  int top = 8;
  // Cells are ranked at this length, or with 0 at the longest.
  int64_t length = 0;
  // These name the axes of a heat map. By default they are the first two whose values are numbers.
  std::string x, y;
};

// Returns the figure's panels, as python/ropewalk/figures.py takes them. Throws InputError if there is
// nothing to draw. `notes` gets what a caption should say.
Json figure_panels(Scores& scores, const Palette& palette, const FigureOptions& options,
                   std::vector<std::string>& notes);

}  // namespace ropewalk
