// The sections `select` and `search`.
#include "schema/spec/sections.h"

namespace ropewalk::declaring {

// clang-format off
std::vector<Setting> select_settings() {
  return {
    {.key = "select.over", .type = kText, .stage = kSweep, .derived_default = "none", .is_list = true,
     .help = "The keys whose values are chosen for each method, such as train.lr. Only the chosen cells are scored on data.eval."},
    {.key = "select.data", .type = kPaths, .stage = kSweep, .derived_default = "none", .is_list = true,
     .help = "The validation text that they are chosen on, or for the task prompts its rows. A list is one corpus."},
    {.key = "select.metric", .type = kText, .stage = kSweep, .derived_default = "the loss, or else the first task", .canonical = lower_case,
     .help = "What they are chosen by: any --metric of `ropewalk results`."},
    {.key = "select.length", .stage = kSweep, .derived_default = "the trained length if only keys of model and train are chosen, else the longest",
     .minimum = 1, .maximum = kMaxLength, .is_list = true, .help = "The length that it is taken at, or several for their mean."},
  };
}

std::vector<Setting> search_settings() {
  const Condition halves = one_of("search.halving", {"train.steps", "extend.finetune_steps", "eval.tokens", "eval.samples"});
  return {
    {.key = "search.trials", .stage = kSweep, .default_value = 30, .minimum = 1, .maximum = 2000,
     .help = "Points that `ropewalk search` tries in the sweep's ranges, for each combination of its lists."},
    {.key = "search.metric", .type = kText, .stage = kSweep, .derived_default = "select.metric", .canonical = lower_case,
     .help = "What it aims at."},
    {.key = "search.length", .stage = kSweep, .derived_default = "select.length", .minimum = 1, .maximum = kMaxLength, .is_list = true,
     .help = "The length that it aims at, or several for their mean."},
    {.key = "search.sampler", .type = kWord, .stage = kSweep, .default_value = "auto", .words = {"auto", "gp", "tpe", "random"},
     .help = "Which of Optuna's samplers proposes the points. auto is gp, or tpe with halving or more than 200 trials."},
    {.key = "search.seed", .stage = kSweep, .default_value = 0, .minimum = 0, .maximum = 2147483647, .help = "The sampler's seed."},
    {.key = "search.parallel", .stage = kSweep, .derived_default = "one more than there are workers", .minimum = 1, .maximum = 10000,
     .help = "The most trials that are under way at once."},
    {.key = "search.halving", .type = kWord, .stage = kSweep, .default_value = "none",
     .words = {"none", "train.steps", "extend.finetune_steps", "eval.tokens", "eval.samples"},
     .help = "Successive halving: a trial begins with a fraction of this key's value, and gets more only while it is among the best."},
    {.key = "search.rungs", .stage = kSweep, .default_value = 3, .minimum = 2, .maximum = 10, .applies_when = {halves},
     .help = "The budgets that a trial can go through, the whole one included."},
    {.key = "search.reduction", .stage = kSweep, .default_value = 3, .minimum = 2, .maximum = 10, .applies_when = {halves},
     .help = "Each budget is this many times the last, and one trial in this many gets it."},
  };
}
// clang-format on

}  // namespace ropewalk::declaring
