#pragma once

#include "orchestrator/store/scores.h"

namespace ropewalk {

// VersionDiff is how the results of two versions of a sweep differ.
struct VersionDiff {
  // It has a row for each cell and length that was changed, added or removed.
  Table table;
  int64_t unchanged = 0;
};

// Compares the first folder of `scores` with the second. A cell that an edit has changed is paired with what
// took its place.
VersionDiff compare_versions(Scores& scores);

}  // namespace ropewalk
