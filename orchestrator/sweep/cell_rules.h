#pragma once

#include <string>
#include <unordered_set>

#include "orchestrator/sweep/cell.h"

// The rules that involve more than one setting.
namespace ropewalk {

// Fills in each `derived_default`, except those that depend on the data.
void derive_defaults(Cell& cell, DerivedChoices& derived);

// Refuses a cell that lacks a required setting, or whose settings don't fit together.
class CellChecker {
 public:
  void check(const Cell& cell);

 private:
  // Position methods are checked by computing their tables, so each is tried only once.
  std::unordered_set<std::string> tried_methods_;
};

// What `extend.factor` comes to at this length; 0 if the cell has none.
double factor_at(const Cell& cell, int64_t length);

}  // namespace ropewalk
