// The sections `eval` and `reach`. Each family of tasks declares its own settings, in schema/tasks.
#include "schema/spec/sections.h"
#include "schema/tasks/all.h"

namespace ropewalk::declaring {

// clang-format off
std::vector<Setting> eval_settings() {
  std::vector<Setting> all = {
    {.key = "eval.tasks", .type = kWord, .stage = kEval, .default_value = Json::array({"loss"}),
     .is_list = true, .is_stand_in = true, .help = "What is measured."},
    {.key = "eval.lengths", .stage = kEval, .derived_default = "1, 2 and 4 times the trained length", .minimum = 1,
     .maximum = kMaxLength, .is_list = true, .is_stand_in = true, .help = "Context lengths to evaluate at."},
    {.key = "eval.tokens", .stage = kEval, .derived_default = "32768, or ten windows of the longest length up to 262144",
     .minimum = 1, .maximum = 1e12, .words = {"all"},
     .help = "Targets scored at each length. Needles are hidden in the same text."},
    {.key = "eval.sample", .type = kWord, .stage = kEval, .default_value = "spread", .words = {"spread", "first"},
     .is_stand_in = true, .help = "Whether those targets come in evenly spaced spans of the whole text, or from its beginning."},
    {.key = "eval.precision", .type = kWord, .stage = kEval, .derived_default = "precision", .words = {"fp32", "bf16", "fp16"},
     .help = "Precision of the matrix products in evaluations alone."},
    {.key = "eval.within_documents", .type = kFlag, .stage = kEval, .default_value = false,
     .help = "Score only the beginnings of documents that are longer than the longest length."},
  };
  tasks::for_each_kind([&]<typename Family>(const std::string& family) {
    if (Family::kIsOffered) std::ranges::move(Family::names(family), std::back_inserter(all[0].words));
    all = joined({all, Family::settings()});
  });
  const std::vector<Setting> internal = {
    {.key = "eval.task", .stage = kEval, .derived_default = "none"},
    {.key = "eval.length", .stage = kEval, .derived_default = "none"},
    // This lists the lengths that `exclude` has taken out of eval.lengths.
    {.key = "eval.lengths_excluded", .stage = kEval, .derived_default = "none", .is_stand_in = true},
    // This is "text" or "rows" where select.data takes the place of the test data.
    {.key = "eval.is_validation", .stage = kEval, .derived_default = "none", .is_stand_in = true},
    {.key = "eval.wording", .stage = kEval, .derived_default = "none"},
    // This counts the targets in each span of the scored text. It is a list, or one number for all but a shorter last span.
    {.key = "eval.segment", .stage = kEval, .derived_default = "none"},
    // This is the size of the targets in bytes, where a token isn't a byte.
    {.key = "eval.bytes", .stage = kEval, .derived_default = "none"},
  };
  return joined({all, internal});
}

std::vector<Setting> reach_settings() {
  return {
    {.key = "reach.loss_margin", .type = kNumber, .stage = kSweep, .default_value = 0.1, .minimum = 0, .maximum = 100,
     .help = "The loss holds while it is at most this many nats above the unextended model's within training."},
    {.key = "reach.accuracy", .type = kNumber, .stage = kSweep, .default_value = 0.9, .minimum = 0, .maximum = 1,
     .help = "A model retrieves while its accuracy, over all depths, is at least this."},
  };
}
// clang-format on

}  // namespace ropewalk::declaring
