#include "schema/spec/declarations.h"

#include <set>
#include <unordered_map>

#include "schema/spec/sections.h"
#include "schema/tasks/all.h"

namespace ropewalk {

const std::vector<Setting>& all_settings() {
  using namespace declaring;
  static const std::vector<Setting> settings =
      joined({model_settings(), data_settings(), position_settings(), train_settings(), extend_settings(),
              eval_settings(), reach_settings(), select_settings(), search_settings(), resource_settings()});
  return settings;
}

std::optional<size_t> find_setting(std::string_view key) {
  static const auto indices = [] {
    std::unordered_map<std::string_view, size_t> by_key;
    for (const Setting& setting : all_settings()) by_key.emplace(setting.key, by_key.size());
    return by_key;
  }();
  const auto found = indices.find(key);
  if (found == indices.end()) return std::nullopt;
  return found->second;
}

const Setting& setting_named(std::string_view key) {
  const std::optional<size_t> index = find_setting(key);
  if (!index) fail<std::logic_error>("no setting is named {}", key);
  return all_settings()[*index];
}

Settings read_settings(Json values) {
  static const Json defaults = [] {
    Json by_key;
    for (const Setting& setting : all_settings()) by_key[setting.key] = setting.default_value;
    return by_key;
  }();
  return {std::move(values), defaults};
}

bool is_hashed(const Setting& setting, const Json& value) {
  // Stored jobs have these in their names even at their defaults. The list is closed: a key that joined or
  // left it would rename them.
  static const std::set<std::string_view> always = {"precision",
                                                    "model.dim",
                                                    "model.layers",
                                                    "model.heads",
                                                    "position.encoding",
                                                    "position.base",
                                                    "position.shaw_values",
                                                    "position.kerple_kernel",
                                                    "train.length",
                                                    "train.steps",
                                                    "train.lr",
                                                    "train.warmup",
                                                    "train.seed",
                                                    "extend.scaling",
                                                    "extend.leak",
                                                    "extend.sinks",
                                                    "extend.fit_steps"};
  if (setting.stage == Stage::kSweep || setting.is_stand_in || setting.is_location) return false;
  return value != setting.default_value || always.contains(setting.key);
}

bool is_within_cell(const Setting& setting) {
  return setting.key == "train.seed" || setting.key == "extend.seed" ||
         setting.key.starts_with("eval.length") || setting.key.starts_with("eval.task") ||
         setting.key.starts_with("eval.size") || setting.key.ends_with(".program");
}

std::string task_family(const std::string& task) {
  static const auto families = [] {
    std::map<std::string, std::string> by_task;
    tasks::for_each_kind([&]<typename Family>(const std::string& family) {
      for (const std::string& name : Family::names(family)) by_task[name] = family;
    });
    return by_task;
  }();
  return families.at(task);
}

const std::vector<std::string>& accuracy_tasks() {
  static const std::vector<std::string> tasks =
      declaring::names_in(retrieval_tasks(), std::array{"prompts"}, kAlgorithms);
  return tasks;
}

bool is_accuracy_task(std::string_view task) { return std::ranges::count(accuracy_tasks(), task) != 0; }

const std::map<std::string, std::string>& tasks_by_metric() {
  static const std::map<std::string, std::string> tasks = [] {
    std::map<std::string, std::string> found;
    for (const char* column : {"loss_beyond", "perplexity", "bits_per_byte"}) found[column] = "loss";
    for (const std::string& task : all_tasks()) found[task] = task;
    for (const std::string& task : declaring::names_in(kKeyTasks, kAlgorithms)) found[task + "_loss"] = task;
    return found;
  }();
  return tasks;
}

bool is_lower_better(const std::string& metric) {
  return metric == "loss" || metric == "long_ppl" || metric != tasks_by_metric().at(metric);
}

std::string column_of_metric(const std::string& metric) {
  if (metric == "perplexity" || metric == "long_ppl") return "loss";
  const std::string& task = tasks_by_metric().at(metric);
  return task == "loss" ? metric : metric == task ? "value" : "loss";
}

const std::vector<std::string>& all_tasks() {
  static const std::vector<std::string> tasks =
      declaring::names_in(setting_named("eval.tasks").words, kAlgorithms);
  return tasks;
}

}  // namespace ropewalk
