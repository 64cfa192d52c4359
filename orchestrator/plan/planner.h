#pragma once

#include "orchestrator/plan/plan.h"
#include "orchestrator/sweep/sweep_file.h"

namespace ropewalk {

// Expands `sweep` into its jobs. Throws InputError for a faulty sweep, and finds most faults before it reads
// the bulk of any corpus.
Plan make_plan(const Sweep& sweep, const Target& target);

}  // namespace ropewalk
