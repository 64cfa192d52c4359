// How a table of results is fitted to a page: its labels, its columns and its digits.
#pragma once

#include "orchestrator/store/scores.h"

namespace ropewalk {

// Layout is what the user has asked of a table.
struct Layout {
  std::vector<std::string> columns;
  // If it is negative, a table for a paper gets as many digits as its intervals warrant.
  int digits = -1;
  bool is_for_paper = false;
};

// Puts a column `label` in front of a table that begins with the axes of `scores`, if the sweep has labels or
// `layout` wants them. For a paper, it stands in place of the axes.
void add_labels(Table& table, const Scores& scores, const Layout& layout);

// Keeps the chosen columns and sets the digits. Throws InputError for a column that the table lacks.
void apply_layout(Table& table, const Layout& layout);

}  // namespace ropewalk
