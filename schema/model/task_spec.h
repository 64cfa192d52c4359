#pragma once

#include "schema/declaring.h"
#include "schema/model/model_shape.h"
#include "schema/model/windows.h"

// Each header in schema/tasks holds the settings, checks and cost of one family of tasks. The build finds it
// by its name: entropy.h defines tasks::Entropy. What it computes is in worker/evaluate/entropy.cpp.
namespace ropewalk::tasks {

using namespace declaring;

// Decodes says for how many sequences at once a task holds every layer's keys and values.
enum class Decodes : uint8_t { kNothing, kOneSequence, kMicroBatch };

// Returns the number of a generated task's first sample. Those for validation lie apart from all of the
// test's.
inline int64_t first_sample_of(const Settings& settings) {
  return settings.has("eval.other_problems") ? int64_t{1} << 32 : 0;
}

// Returns why_unsupported() for the task `name`, whose prompts have at least `shortest` tokens.
inline std::string why_too_short(const ScoredText& text, const std::string& name, int64_t shortest) {
  return text.length >= shortest ? ""
                                 : fmt::format("a prompt of {} takes at least {} tokens", name, shortest);
}

// TaskSpec is the base of every family of tasks, and supplies its defaults. A family that differs hides the
// member with its own.
struct TaskSpec {
  TaskSpec() = default;
  // A family's constructor reads its settings, and throws SettingError if they don't fit together.
  TaskSpec(const Settings& /*settings*/, const ModelShape& /*shape*/) {}

  // Returns the words of eval.tasks that select this family. `family` is the name of its header.
  static std::vector<std::string> names(const std::string& family) { return {family}; }
  // A family that only the planner asks for is not offered in eval.tasks.
  static constexpr bool kIsOffered = true;
  // Declares the family's own keys.
  static std::vector<Setting> settings() { return {}; }
  // Returns why the task has no meaning at this length, or an empty text if it has one.
  static std::string why_unsupported(const ScoredText& /*text*/) { return ""; }
  // Returns the number of inputs in the longest sequence.
  static int64_t longest(const ScoredText& text) { return text.length; }
  // Counts the tokens that go through the model, overlaps included.
  static double inputs(const ScoredText& text) { return static_cast<double>(text.tokens); }
  // Returns at how many positions of a sequence the task needs logits.
  static int64_t scored_positions(const ScoredText& text) { return text.length; }
  // A task that looks at attention weights can't use the fused kernels, which never hold them.
  static constexpr bool kObservesAttention = false;
  static constexpr Decodes kDecodes = Decodes::kNothing;
};

}  // namespace ropewalk::tasks
