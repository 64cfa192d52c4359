#pragma once

#include "orchestrator/report/curves.h"

// These functions gather what the report shows beside the loss.
namespace ropewalk {

// Returns the cells that reach furthest, each with its label and Scores::kReachColumns.
Json reach_for_report(Scores& scores);

// Returns the best cells of each of `tasks` but the loss. A cell has its means by length, by depth or layer,
// and for entropy by position.
Json tasks_for_report(Snapshot& snapshot, const std::vector<std::string>& tasks, const Palette& palette);

}  // namespace ropewalk
