#pragma once

#include <set>

#include "schema/model/algorithms.h"
#include "schema/model/prompts.h"
#include "schema/model/task_spec.h"

namespace ropewalk::tasks {

// Retrieval hides statements in the text and asks for a key that they give: needles, chains and copies.
struct Retrieval : TaskSpec {
  static std::vector<std::string> names(const std::string& /*family*/) { return names_in(kKeyTasks); }

  // clang-format off
  static std::vector<Setting> settings() {
    const std::vector<std::string> retrieval = names("retrieval");
    const std::vector<std::string> needles = {"needle", "multi_needle"};
    const std::vector<std::string> keyed = {"needle", "multi_needle", "variable_tracking", "multi_value", "multi_query"};
    // Training words its prompts as evaluation does.
    const auto of_prompts = [](const std::vector<std::string>& which, Setting setting) {
      return of_tasks(which, std::move(setting), /*or_mixed=*/true);
    };
    return {
      of_tasks(retrieval,
      {.key = "eval.depths", .type = kNumber, .default_value = {0.0, 0.25, 0.5, 0.75, 1.0}, .minimum = 0, .maximum = 1,
       .is_list = true, .help = "Where the needle stands: 0 is the beginning, and 1 just before the question."}),
      of_tasks(names_in(kKeyTasks, kListTasks, kAlgorithms),
      {.key = "eval.samples", .default_value = 40, .minimum = 1, .maximum = 100'000,
       .help = "Prompts at each depth, or in all for a task with no depths. Under data.task the default is 200."}),
      of_tasks(retrieval,
      {.key = "eval.omit_needle", .type = kFlag, .default_value = false,
       .help = "Leaves the needle out of each prompt, as a control."}),
      of_prompts(needles,
      {.key = "eval.fact", .type = kText, .default_value = "\nKey {name}: {key}\n",
       .help = "The needle. {key} stands for its digits, and {name} for a capital letter. A checkpoint's default is a sentence."}),
      of_prompts(needles,
      {.key = "eval.question", .type = kText, .default_value = "\nKey {name}: {key}",
       .help = "What ends the prompt. The model goes on from its end, or from a {key} at its end. A checkpoint's "
               "default is a sentence."}),
      of_prompts(keyed,
      {.key = "eval.key_digits", .default_value = 5, .minimum = 3, .maximum = 64, .help = "Digits in a key."}),
      of_prompts({"needle", "multi_needle", "multi_value", "multi_query"},
      {.key = "eval.haystack", .type = kWord, .default_value = "text", .words = {"text", "needles"},
       .help = "What the needles are hidden in: the evaluation text, or needles under other names."}),
      of_prompts({"multi_needle"},
      {.key = "eval.distractors", .default_value = 2, .minimum = 1, .maximum = 25, .help = "Needles under other names."}),
      of_prompts({"variable_tracking"},
      {.key = "eval.hops", .default_value = 2, .minimum = 1, .maximum = 12,
       .help = "Assignments between the key and the variable that is asked for."}),
      of_prompts({"copy"},
      {.key = "eval.copy_tokens", .default_value = 16, .minimum = 1, .maximum = 65536, .help = "Letters to copy."}),
    };
  }
  // clang-format on

  Retrieval(const Settings& settings, const ModelShape& /*shape*/)
      : name(settings.word("eval.task")),
        prompt_template(settings.at("eval.wording")),
        depths(settings.at("eval.depths").get<std::vector<double>>()),
        samples(settings.integer("eval.samples")),
        first_sample(first_sample_of(settings)),
        omits_needle(settings.flag("eval.omit_needle")) {
    if (std::set(depths.begin(), depths.end()).size() != depths.size())
      throw SettingError({"eval.depths"}, "eval.depths has a depth twice");
  }

  std::string why_unsupported(const ScoredText& text) const {
    return why_too_short(text, name, shortest_length(prompt_template));
  }

  double inputs(const ScoredText& text) const {
    return static_cast<double>(depths.size()) * static_cast<double>(samples * text.length);
  }
  int64_t scored_positions(const ScoredText& /*text*/) const { return prompt_template.answer_tokens; }

  static constexpr Decodes kDecodes = Decodes::kOneSequence;

  std::string name;
  PromptTemplate prompt_template;
  std::vector<double> depths;
  // This many prompts are asked at each depth.
  int64_t samples;
  int64_t first_sample;
  bool omits_needle;
};

}  // namespace ropewalk::tasks
