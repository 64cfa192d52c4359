// What a training needs to know in order to measure its validation curves.
#pragma once

#include "orchestrator/sweep/cell.h"
#include "schema/formats/corpus.h"

namespace ropewalk {

// Returns the name of the text that the cell scores.
std::string scored_text_name(const Cell& cell);

// Returns the period and the text of the curves, or null if the cell has none. `text` is what the cell
// scores. Refuses train.validate_every where that is no text.
Json planned_validation(const Cell& cell, const TextSpan* text);

// Returns the cell with `validation` set for its training or its fine-tuning, at the length that it learns
// and at the longest that it is evaluated at. A fine-tuning under `factor: auto` serves only one length.
Cell with_validation(Cell cell, Json validation, Stage stage, bool serves_one_length,
                     DerivedChoices& derived);

}  // namespace ropewalk
