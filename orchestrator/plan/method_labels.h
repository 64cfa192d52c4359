// The names of the methods whose settings `select` or `search` chooses.
#pragma once

#include "orchestrator/plan/plan.h"
#include "orchestrator/sweep/cell.h"
#include "orchestrator/sweep/sweep_file.h"

namespace ropewalk {

// Returns a candidate's label without what is tuned, and so the same for all candidates of its method.
std::string method_label(const Cell& cell, const Sweep& sweep, const std::vector<std::string>& axes);

// Numbers the methods whose labels have come out alike.
void tell_methods_apart(std::vector<PlannedCell>& cells);

}  // namespace ropewalk
