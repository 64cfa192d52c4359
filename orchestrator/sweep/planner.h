#pragma once

#include "orchestrator/sweep/plan.h"
#include "orchestrator/sweep/sweep_file.h"

namespace ropewalk {

// Where the sweep is going to run.
struct Target {
  // "fp32" or "bf16".
  std::string auto_precision;
  bool on_gpu = false;
};

// Throws InputError, before it reads the bulk of any corpus.
Plan make_plan(const Sweep& sweep, const Target& target);

}  // namespace ropewalk
