#pragma once

#include "schema/model/prompts.h"
#include "schema/model/task_spec.h"

namespace ropewalk::tasks {

// ListRetrieval asks for several keys or words. They may come in any order, so each prompt is decoded.
struct ListRetrieval : TaskSpec {
  static std::vector<std::string> names(const std::string& /*family*/) { return names_in(kListTasks); }

  // clang-format off
  static std::vector<Setting> settings() {
    return {
      of_tasks(names_in(kListTasks),
      {.key = "eval.answers", .default_value = 4, .minimum = 1, .maximum = 20, .help = "How many keys or words are asked for."},
      /*or_mixed=*/true),
    };
  }
  // clang-format on

  ListRetrieval(const Settings& settings, const ModelShape& /*shape*/)
      : name(settings.word("eval.task")),
        prompt_template(settings.at("eval.wording")),
        samples(settings.integer("eval.samples")),
        first_sample(first_sample_of(settings)) {}

  std::string why_unsupported(const ScoredText& text) const {
    return why_too_short(text, name, shortest_length(prompt_template) + prompt_template.listing.slack);
  }

  double inputs(const ScoredText& text) const { return static_cast<double>(samples * text.length); }
  static int64_t scored_positions(const ScoredText& /*text*/) { return 1; }
  static constexpr Decodes kDecodes = Decodes::kMicroBatch;

  std::string name;
  PromptTemplate prompt_template;
  int64_t samples;
  int64_t first_sample;
};

}  // namespace ropewalk::tasks
