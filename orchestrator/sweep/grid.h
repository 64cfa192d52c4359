#pragma once

#include <memory>
#include <string>
#include <vector>

#include "orchestrator/sweep/candidates.h"
#include "orchestrator/sweep/sweep_file.h"

namespace ropewalk {

inline constexpr int64_t kMaxEvaluations = 1'000'000;

// Grid is a sweep, expanded into its cells.
struct Grid {
  // Each cell has one task, and has been checked. Its defaults are filled in, keys that have no effect are
  // dropped, and excluded lengths are taken out.
  std::vector<Cell> cells;
  // `notes` says what was dropped or excluded, and why.
  std::vector<std::string> notes;
  // The cells point into this.
  std::unique_ptr<Candidates> candidates;
};

// For a value of model.pretrained, this returns the checkpoint's value of each setting that a sweep gives
// only to new models.
using CheckpointSettings = std::function<const Cell&(const Choice& name)>;

bool has_label(const Cell& cell, const Label& label);

// Expands `sweep` into its cells. Refuses a grid that is too large, a bad cell, and a key or `exclude` entry
// that has no effect on any cell.
Grid expand(const Sweep& sweep, DerivedChoices& derived, const CheckpointSettings& models);

}  // namespace ropewalk
