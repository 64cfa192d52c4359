// Which cells are the same method, and what tables and figures call them.
#pragma once

#include "orchestrator/store/scores.h"

namespace ropewalk {

// Grouping says which cells count as one. A method is the cells that differ only in numbers, such as a rate,
// a base or a factor. A variant is those that differ only in how the optimizer is set.
enum class Grouping : uint8_t { kMethod, kVariant, kCell };

// Returns a key that the cells of one group share. It doesn't depend on the filters, on the metric or on the
// evaluation text.
std::string group_of_cell(const Scores& scores, size_t cell, Grouping grouping);

// Returns each cell's short label. It has the sweep's `labels` in place of the keys that they name, and
// leaves out the evaluation text, what `select` has chosen, and what the cells share. With `of_models`, a
// cell that has learned nothing since its training gets its model's label.
std::vector<std::string> short_labels(const Scores& scores, bool of_models = false);

bool has_user_labels(const Scores& scores);

}  // namespace ropewalk
