// The list of every setting.
#pragma once

#include <map>

#include "schema/settings.h"

namespace ropewalk {

// Returns every declaration. Each section's settings stand together.
const std::vector<Setting>& all_settings();

// Returns the key's index in all_settings(), if it is declared.
std::optional<size_t> find_setting(std::string_view key);
// Returns the key's declaration, and throws if there is none.
const Setting& setting_named(std::string_view key);

// Returns a reader of flat JSON that knows every key and its default.
Settings read_settings(Json values);

// Says whether the setting, at this value, is part of the names of the jobs that have it.
bool is_hashed(const Setting& setting, const Json& value);

// Says whether the setting varies within a cell, as its seeds, tasks and lengths do.
bool is_within_cell(const Setting& setting);

// Returns the family of a word of eval.tasks, which is the name of its header in schema/tasks.
std::string task_family(const std::string& task);

// Says whether a setting lists the lengths to evaluate at, of which `exclude` can name some.
inline bool lists_lengths(const Setting& setting) {
  return setting.key == "eval.lengths" || setting.key == "eval.sizes";
}

// Returns the tasks whose result is an accuracy, in the order in which reach prefers them.
const std::vector<std::string>& accuracy_tasks();
bool is_accuracy_task(std::string_view task);
// Returns every task that a result can be of: the words of eval.tasks, and then those of data.task.
const std::vector<std::string>& all_tasks();

// Returns the task behind each metric. A metric is a column of `results`, another task, or the loss of a
// retrieval task's answers.
const std::map<std::string, std::string>& tasks_by_metric();
bool is_lower_better(const std::string& metric);
// Returns the column of the table `losses` or `measures` that holds the metric, or a perplexity's logarithm.
std::string column_of_metric(const std::string& metric);

}  // namespace ropewalk
