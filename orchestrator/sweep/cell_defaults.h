#pragma once

#include "orchestrator/sweep/cell.h"

// These functions work out the settings that follow from others.
namespace ropewalk {

// Fills in each `derived_default`, except those that depend on the data or, under `factor: auto`, on the
// length.
void derive_defaults(Cell& cell, DerivedChoices& derived);

// Returns the settings of the cell's evaluation at `length`, and of the jobs before it.
Cell at_length(Cell cell, int64_t length, DerivedChoices& derived);

// Returns what `extend.factor` comes to at `length`, or 0 if the cell has none.
double factor_at(const Cell& cell, int64_t length);

// Returns the number of inputs that an entry of eval.lengths stands for. Under data.task it is a problem's
// size.
int64_t inputs_at(const Cell& cell, int64_t length);

// Says whether any task of the sweep's cell reads an evaluation text, although this one may not.
bool scores_text(const Cell& cell);

// Returns the key that names that text. Where the cell lacks the key, the text is held out from data.train.
const char* scored_text_key(const Cell& cell);

// Says whether the model is a checkpoint with a tokenizer. It has never been taught our terse prompts, and
// gets sentences.
bool reads_prose(const Cell& cell);

// Says whether the cell's model reads its factor. Otherwise a factor is there only to set the length of
// fine-tuning.
bool has_scaling_factor(const Cell& cell);

// These say whether the cell fine-tunes its model, and whether it fits a scaling.
bool finetunes(const Cell& cell);
bool fits(const Cell& cell);

// Returns the length at which a scaling is fitted, and by default fine-tuned, for an evaluation at `length`.
int64_t scaled_length(const Cell& cell, int64_t length);

// Returns the length of the sequences in each of the cell's trainings, fits and fine-tunings.
std::vector<int64_t> learned_lengths(const Cell& cell);

}  // namespace ropewalk
