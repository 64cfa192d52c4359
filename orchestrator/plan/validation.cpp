#include "orchestrator/plan/validation.h"

#include <set>

#include "orchestrator/sweep/cell_defaults.h"
#include "support/secrets.h"

namespace ropewalk {

std::string scored_text_name(const Cell& cell) {
  const Choice* text = cell.find(scored_text_key(cell));
  return text == nullptr ? "held out" : without_secrets(to_label(text->value));
}

Json planned_validation(const Cell& cell, const TextSpan* text) {
  const Choice* every = cell.find("train.validate_every");
  if (every == nullptr || every->value == 0) return {};
  if (text == nullptr || !scores_text(cell))
    refuse(every->origin, "train.validate_every measures the loss of a text, and this sweep scores none");
  Json validation = {{"every", every->value},
                     {"text", *text},
                     {"name", scored_text_name(cell)},
                     {"longest", cell.value("eval.lengths").back()}};
  for (const char* key : {"eval.tokens", "eval.segment"}) {
    if (const Choice* choice = cell.find(key)) validation["settings"][key] = choice->value;
  }
  return validation;
}

Cell with_validation(Cell cell, Json validation, Stage stage, bool serves_one_length,
                     DerivedChoices& derived) {
  constexpr int64_t kMostPoints = 2000;
  if (validation.is_null()) return cell;
  const bool trains = stage == Stage::kTrain;
  if (cell.integer(trains ? "train.steps" : "extend.finetune_steps") >
      kMostPoints * validation["every"].get<int64_t>())
    refuse(cell.origin({"train.validate_every"}),
           "train.validate_every is too small: a curve has at most {} points", kMostPoints);
  const int64_t longest = serves_one_length ? cell.value("eval.length") : validation["longest"];
  // The text's spans are cut for the longest length, and hold no longer window.
  validation["lengths"] =
      std::set{std::min(cell.integer(trains ? "train.length" : "extend.finetune_length"), longest), longest};
  cell.set(trains ? "train.validation" : "extend.validation", derived.get(validation));
  return cell;
}

}  // namespace ropewalk
