// What a plan says of its cells: their axes, notes and warnings.
#pragma once

#include <string>
#include <vector>

#include "orchestrator/inputs/pretrained_models.h"

namespace ropewalk {

// Returns the keys that somebody wrote, and whose values differ between the cells.
std::vector<std::string> varying_settings(const std::vector<Cell>& cells);

// States each pretrained model's trained length, and the scalings that replace its own.
std::vector<std::string> notes_on(const std::vector<Cell>& cells, PretrainedModels& models);
// Returns what could mislead about this cell's results, such as a window that never binds.
std::vector<std::string> warnings_on(const Cell& cell);

}  // namespace ropewalk
