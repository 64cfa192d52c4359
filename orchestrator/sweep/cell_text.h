#pragma once

#include <string>
#include <vector>

#include "orchestrator/sweep/pretrained_models.h"

// What is said of cells, in labels and in `plan`'s notes.
namespace ropewalk {

// "rope base 10000", or the name of a pretrained model.
std::string model_label(const Cell& cell);
// The same with what is changed after training: "rope base 10000 yarn x4".
std::string short_label(const Cell& cell);

// Spans the seeds, tasks and lengths of one cell.
bool is_within_cell(const Setting& setting);
// Those that somebody wrote, and that differ between the cells.
std::vector<std::string> varying_settings(const std::vector<Cell>& cells);

// Trained lengths that come from a config, scalings that replace a checkpoint's own, windows that never bind.
std::vector<std::string> notes_on(const std::vector<Cell>& cells, PretrainedModels& models);

}  // namespace ropewalk
