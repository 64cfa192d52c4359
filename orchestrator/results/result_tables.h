#pragma once

#include "orchestrator/store/scores.h"

// Each table but the last two begins with a column for every axis that varies.
namespace ropewalk {

// Returns a row for each cell and length.
Table long_table(Scores& scores, bool with_baseline, bool for_reading);

// Returns a row for each cell and a column for each length. With a baseline, the table holds the differences
// from it. With `for_reading`, mean and interval share a column. Only intervals over seeds are shown.
Table pivot_table(Scores& scores, bool with_baseline, bool for_reading);

// Returns a row for each cell and depth or layer, and a column for each length: a heat map in numbers. Throws
// InputError for a metric that has neither depths nor layers.
Table parts_table(Scores& scores);

// Returns a row for each cell, with its nominal, loss and retrieval lengths and their thresholds.
Table reach_table(Scores& scores);

// Returns the best cell at each length, and whether its lead exceeds the noise. Cells go by their `labels`,
// if those are given.
Table best_table(Scores& scores, const std::vector<std::string>& labels = {});

// Returns each candidate's score on validation data, and which were chosen. Throws InputError if there are
// none.
Table selection_table(Snapshot& snapshot, const std::string& sweep, bool for_reading);

}  // namespace ropewalk
