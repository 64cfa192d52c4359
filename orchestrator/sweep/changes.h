#pragma once

#include "orchestrator/sweep/sweep_file.h"

namespace ropewalk {

// KeyChange is a key whose values differ between two versions of a sweep. A side that doesn't write it is
// empty.
struct KeyChange {
  std::string key;
  std::string before;
  std::string after;
};

// SweepText is a version of a sweep, as it is stored.
struct SweepText {
  std::string text;
  std::vector<std::string> overrides;
};

// Returns the keys that differ, whatever their spelling, their order and their comments.
std::vector<KeyChange> changed_keys(const SweepText& before, const SweepText& after);

// Returns a text such as "train.steps: 200 -> 400; train.lr: unset -> 0.01".
std::string describe_changes(const std::vector<KeyChange>& changes);

}  // namespace ropewalk
