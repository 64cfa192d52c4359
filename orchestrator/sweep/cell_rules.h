#pragma once

#include <string>

#include "orchestrator/sweep/cell.h"

// The rules that involve more than one setting.
namespace ropewalk {

// Fills in each `derived_default`, except those that depend on the data.
void derive_defaults(Cell& cell, DerivedChoices& derived);

// Refuses a cell that lacks a required setting, or whose settings don't fit together.
void check_cell(const Cell& cell);

// Why evaluating at this length has no meaning; empty if it has one.
std::string why_unsupported(const Cell& cell, int64_t length);

}  // namespace ropewalk
