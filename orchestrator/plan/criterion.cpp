#include "orchestrator/plan/criterion.h"

#include <fmt/ranges.h>

#include "orchestrator/sweep/cell_defaults.h"
#include "schema/model/prompts.h"

namespace ropewalk {
namespace {

// Past its trained length an undertrained model often has the lower loss, so what merely trains a model
// better is judged within that length.
bool only_trains(const std::string& key) {
  return (key.starts_with("train.") || key.starts_with("model.")) && key != "train.length" &&
         key != "train.max_size" && !key.starts_with("train.position") && key != "model.pretrained";
}

}  // namespace

// Returns the key of this name in `search` or in `select`.
const Choice* Criterion::either(const char* name) const {
  const Choice* selected = sweep_.written(fmt::format("select.{}", name));
  const Choice* searched = sweep_.written(fmt::format("search.{}", name));
  if (selected != nullptr && searched != nullptr && selected->value != searched->value)
    refuse(searched->origin, "search.{0} and select.{0} differ, and a sweep has one aim", name);
  return selected != nullptr ? selected : searched;
}

Criterion::Criterion(const Sweep& sweep, const Grid& grid, DerivedChoices& derived)
    : sweep_(sweep), derived_(derived), has_data_(sweep.written("select.data") != nullptr) {
  const Choice* over = sweep.written("select.over");
  const auto has = [&](const char* key) {
    return std::ranges::any_of(grid.cells, [&](const Cell& cell) {
      return cell.lookup()(key) > 0 || cell.lookup()(key).is_string();
    });
  };
  if (has_data_ && has("data.task"))
    refuse(sweep.written("select.data")->origin,
           "select.data has no effect: data.task draws other problems for validation");
  if (over != nullptr && !has_data_ && !has("data.task"))
    refuse(over->origin, "select needs select.data: a validation text that is neither trained nor tested on");
  if (over == nullptr && !sweep.is_search) {
    if (has_data_ && sweep.has_search_section())
      refuse(sweep.written("select.data")->origin,
             "`run` would score the whole grid on the test text: use `ropewalk search`, or name the keys to "
             "choose in select.over");
    for (const char* key :
         {"select.metric", "select.length", has("train.validate_every") ? "select.over" : "select.data"}) {
      if (sweep.written(key) != nullptr && sweep.overrides.empty() && !sweep.has_search_section())
        refuse(sweep.written(key)->origin, "{} has no effect without select.over", key);
    }
    has_data_ &= has("train.validate_every");
    return;
  }
  std::set<std::string> tasks;
  for (const Cell& cell : grid.cells) {
    tasks.insert(cell.value("eval.tasks")[0].get<std::string>());
    for (const auto& [key, value] : cell.candidacy->tuned.items()) tunes_only_training_ &= only_trains(key);
  }
  const Choice* metric = either("metric");
  tuning_ = {.metric = metric != nullptr
                           ? metric->value.get<std::string>()
                           : *std::ranges::find_if(
                                 all_tasks(), [&](const std::string& task) { return tasks.contains(task); }),
             .selects = over != nullptr || has_data_ || has("data.task"),
             .is_search = sweep.is_search};
  const Origin& origin = metric != nullptr ? metric->origin : sweep.origin;
  if (tasks_by_metric().contains(tuning_.metric)) task_ = tasks_by_metric().at(tuning_.metric);
  if (!tasks.contains(task_))
    refuse(origin, "the metric '{}' is not measured here; the tasks are {}", tuning_.metric,
           fmt::join(tasks, ", "));
  if (task_ == "entropy") refuse(origin, "no entropy is better than another, so it can't be aimed at");
  if (has("data.task") && tasks.size() > 1 && metric != nullptr)
    refuse(origin,
           "with several values of data.task, each is judged by its own accuracy: leave the metric out");
  tunes_only_training_ &= tuning_.metric != "loss_beyond" && task_ != "context_gain" && task_ != "long_ppl";
}

bool Criterion::is_of_its_task(const Cell& cell) const {
  return !task_.empty() && (cell.value("eval.tasks")[0] == task_ || cell.find("data.task") != nullptr);
}

Cell Criterion::twin_of(Cell cell) const {
  // Another haystack alone would still hide the test's keys.
  if (cell.find("data.task") != nullptr || (is_of_its_task(cell) && is_retrieval(task_)))
    cell.set("eval.other_problems", derived_.get(true));
  if (cell.find("data.task") != nullptr) return cell;
  cell.set("eval.is_validation", derived_.get(task_ == "prompts" ? "rows" : "text"));
  // The twins of other tasks serve only validation curves, which are of the loss.
  if (!is_of_its_task(cell) && scores_text(cell)) cell.set("eval.tasks", derived_.get(Json::array({"loss"})));
  return cell;
}

std::vector<int64_t> Criterion::lengths_for(const Cell& scored) const {
  const std::vector<int64_t> evaluated = scored.value("eval.lengths");
  if (const Choice* given = either("length")) {
    for (const int64_t length : given->value) {
      if (std::ranges::count(evaluated, length) == 0)
        refuse(given->origin, "the length {} is not among those that a candidate is evaluated at: {}", length,
               fmt::join(evaluated, ", "));
    }
    return given->value;
  }
  if (!tunes_only_training_) return {evaluated.back()};
  const auto beyond = std::ranges::upper_bound(
      evaluated, scored.integer(scored.find("data.task") != nullptr ? "train.max_size" : "train.length"));
  return {beyond == evaluated.begin() ? *beyond : *(beyond - 1)};
}

void Criterion::check_comparable(const Cell& scored, const std::string& targets) {
  if (scored.is_probe()) return;
  const bool is_past_trained_length = tuning_.metric == "loss_beyond" || task_ == "context_gain";
  const std::string own = to_text({lengths_for(scored), tuning_.metric == "bits_per_byte" ? "" : targets,
                                   is_past_trained_length ? scored.lookup()("train.length") : Json()});
  if (targets_by_method_.try_emplace(scored.candidacy->method, own).first->second != own)
    refuse(scored.origin({"select.over"}),
           "the candidates are scored on different tokens or lengths. Set select.length, or across "
           "tokenizers `metric: bits_per_byte`");
}

void Criterion::finish(Plan& plan) const {
  if (tuning_.metric.empty()) return;
  std::set<int> scored;
  std::set<std::string> supported;
  std::set<int64_t> lengths;
  for (const PlannedRow& row : plan.criteria) {
    scored.insert(row.cell);
    lengths.insert(row.length);
    if (plan.jobs[row.job].cost.unsupported.empty()) supported.insert(plan.cells[row.cell].candidacy.method);
  }
  for (int number = 0; const PlannedCell& cell : plan.cells) {
    if (!scored.contains(number++) || !supported.contains(cell.candidacy.method))
      refuse(sweep_.origin,
             "'{}' has no {} at length {} to be judged by: set select.length, or select.metric",
             cell.method_label, tuning_.metric, fmt::join(lengths, ", "));
  }
  const std::string aim = fmt::format("{} at length {}", tuning_.metric, fmt::join(lengths, " and "));
  if (!tuning_.selects) {
    plan.warnings.try_emplace(fmt::format(
        "the search aims at the {} of the test data, so its best result is optimistic: set select.data",
        aim));
    return;
  }
  plan.notes.push_back(fmt::format("each method's settings are chosen by the {}, on {}", aim,
                                   has_data_ ? to_label(sweep_.value("select.data")) : "other problems"));
  for (PlannedJob& job : plan.jobs) job.is_held = true;
  for (const PlannedRow& row : plan.criteria) plan.release(row.job);
}

}  // namespace ropewalk
