#pragma once

#include "schema/model/algorithms.h"
#include "schema/model/task_spec.h"

namespace ropewalk::tasks {

// Algorithmic scores problems of one size, of the task that data.task names. That key selects it, so it has
// no names of its own.
struct Algorithmic : TaskSpec {
  static std::vector<std::string> names(const std::string& /*family*/) { return {}; }

  // clang-format off
  static std::vector<Setting> settings() {
    return {
      {.key = "eval.sizes", .stage = kEval, .derived_default = "1, 2 and 4 times train.max_size", .minimum = 1, .maximum = 1 << 22,
       .is_list = true, .applies_when = {is_set("data.task")}, .is_stand_in = true, .help = "The sizes of the problems that are scored."},
      {.key = "eval.ignore_share", .type = kNumber, .stage = kEval, .derived_default = "train.ignore_share", .minimum = 0, .maximum = 0.999,
       .applies_when = {one_of("data.task", {"flip_flop"})}, .help = "The share of instructions that are `ignore`, in evaluation.",
       .derive = [](const Lookup& cell) { return cell("train.ignore_share"); }},
      // This is set where the problems are drawn for validation.
      {.key = "eval.other_problems", .stage = kEval, .derived_default = "none"},
      {.key = "eval.size", .stage = kEval, .derived_default = "none"},
    };
  }
  // clang-format on

  Algorithmic(const Settings& settings, const ModelShape& /*shape*/)
      : algorithm{settings.word("data.task"), settings.find<double>("eval.ignore_share").value_or(0)},
        size(settings.integer("eval.size")),
        samples(settings.integer("eval.samples")),
        first_sample(first_sample_of(settings)) {}

  // Returns a problem that no model was trained on. It depends on no model, and on no seed.
  std::optional<Example> problem(int64_t sample) const {
    Random random{size, first_sample + sample};
    return algorithm.draw(size, Split::kEvaluation, random);
  }

  std::string why_unsupported(const ScoredText& /*text*/) const {
    return problem(0) ? "" : fmt::format("{} has no problem of size {} to test on", algorithm.name, size);
  }
  double inputs(const ScoredText& text) const { return static_cast<double>(samples * text.length); }
  static constexpr Decodes kDecodes = Decodes::kOneSequence;

  Algorithm algorithm;
  int64_t size;
  int64_t samples;
  int64_t first_sample;
};

}  // namespace ropewalk::tasks
