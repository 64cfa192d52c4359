// Lays scores out as the tables that `ropewalk results` prints.
#include "orchestrator/results/result_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "orchestrator/results/comparison.h"
#include "schema/model/prompts.h"
#include "support/errors.h"
#include "support/render.h"

namespace ropewalk {
namespace {

template <typename Item>
void append(std::vector<Item>& to, std::initializer_list<Item> more) {
  to.insert(to.end(), more);
}

void append_columns(Table& table, const std::string& name) {
  append(table.columns, {name, name + "_low", name + "_high"});
}

void append_estimate(std::vector<Json>& row, const Estimate& estimate) {
  row.push_back(estimate.mean ? Json(*estimate.mean) : Json());
  row.push_back(estimate.interval ? Json(estimate.interval->low) : Json());
  row.push_back(estimate.interval ? Json(estimate.interval->high) : Json());
}

// Returns the job of the point's first seed, which `generate` and `export` take.
Json job_of(const Point& point) { return point.done.empty() ? Json() : Json(point.done[0].job); }

Json method_of(const Estimate& estimate) { return estimate.method.empty() ? Json() : Json(estimate.method); }

Estimate from_baseline(Comparison& comparison, const Point& point, bool may_bootstrap) {
  const Point* baseline = comparison.baseline_of(point);
  return baseline == nullptr ? Estimate{} : comparison.difference(point, *baseline, may_bootstrap);
}

Json in_one_column(const Point& point, const Estimate& estimate, bool is_best) {
  if (!estimate.mean) return point.status == "done" ? Json() : Json(point.status);
  return Measured{
      *estimate.mean,
      estimate.interval
          ? std::max(estimate.interval->high - *estimate.mean, *estimate.mean - estimate.interval->low)
          : -1,
      is_best, point.is_complete() ? "" : fmt::format("{} of {} seeds", point.done.size(), point.planned)};
}

// Turns the estimate that `row` ends with into values for reading.
void mark_estimate(std::vector<Json>& row, bool is_best) {
  for (Json& value : std::span(row).last(3)) {
    if (value.is_number()) value = Measured{.value = value, .is_best = std::exchange(is_best, false)};
  }
}

struct SelectionRow {
  std::string method, metric, status;
  std::map<std::string, Json> settings;
  Json value, seeds;
  bool is_chosen = false;
};
ROPEWALK_ROW(SelectionRow, method, settings, metric, value, seeds, status, is_chosen)

}  // namespace

Table long_table(Scores& scores, bool with_baseline, bool for_reading) {
  Comparison comparison(scores);
  const bool may_bootstrap = comparison.can_bootstrap_all();
  const std::set<const Point*> best = for_reading ? comparison.best_points() : std::set<const Point*>();
  Table table{scores.axes};
  table.columns.emplace_back("length");
  append_columns(table, scores.metric);
  append<std::string>(table.columns, {"seeds_done", "seeds_planned", "status", "interval"});
  if (with_baseline) {
    append_columns(table, "difference");
    table.columns.emplace_back("difference_interval");
  }
  if (!for_reading) append<std::string>(table.columns, {"cell", "job"});
  for (const Point& point : scores.points) {
    std::vector<Json>& row = table.rows.emplace_back();
    row.reserve(table.columns.size());
    row = scores.cells[point.cell].values;
    row.emplace_back(point.length);
    const Estimate estimate = comparison.estimate(point, may_bootstrap);
    append_estimate(row, estimate);
    if (for_reading) mark_estimate(row, best.contains(&point));
    append<Json>(row, {point.done.size(), point.planned, point.status, method_of(estimate)});
    if (with_baseline) {
      const Estimate difference = from_baseline(comparison, point, may_bootstrap);
      append_estimate(row, difference);
      if (for_reading) mark_estimate(row, false);
      row.push_back(method_of(difference));
    }
    if (!for_reading) append<Json>(row, {scores.cells[point.cell].name, job_of(point)});
  }
  return table;
}

Table pivot_table(Scores& scores, bool with_baseline, bool for_reading) {
  Comparison comparison(scores);
  const std::set<const Point*> best = for_reading ? comparison.best_points() : std::set<const Point*>();
  std::map<int64_t, size_t> column_of;
  for (const Point& point : scores.points) column_of[point.length] = 0;
  Table table{scores.axes};
  for (auto& [length, column] : column_of) {
    column = table.columns.size();
    if (for_reading) {
      table.columns.push_back(fmt::format("{}{}{}", scores.metric == "loss" ? "" : scores.metric + " ",
                                          with_baseline ? "diff " : "", length));
    } else {
      append_columns(table, std::to_string(length));
    }
  }
  for (const ScoredCell& cell : scores.cells)
    table.rows.emplace_back(cell.values).resize(table.columns.size());
  for (const Point& point : scores.points) {
    // A pivot has no room to say that an interval is not over seeds, so it shows none.
    const Estimate estimate =
        with_baseline ? from_baseline(comparison, point, false) : comparison.estimate(point, false);
    std::vector<Json> values;
    if (for_reading) {
      values.push_back(in_one_column(point, estimate, best.contains(&point)));
    } else if (point.is_complete()) {
      append_estimate(values, estimate);
    }
    std::ranges::move(values, &table.rows[point.cell][column_of[point.length]]);
  }
  return table;
}

Table parts_table(Scores& scores) {
  const bool has_depths = std::ranges::count(kKeyTasks, scores.task) != 0;
  if (!has_depths && scores.task != "entropy")
    fail<InputError>(
        "--detail needs a retrieval task with depths, or entropy, as its --metric. Outputs are in the view "
        "retrieval_outputs");
  std::map<int64_t, size_t> column_of;
  for (const Point& point : scores.points) column_of[point.length] = 0;
  Table table{scores.axes};
  table.columns.emplace_back(scores.metric == "entropy" ? "layer" : "depth");
  for (auto& [length, column] : column_of) {
    column = table.columns.size();
    table.columns.push_back(std::to_string(length));
  }
  std::map<std::pair<size_t, double>, std::vector<Json>> rows;
  for (const Point& point : scores.points) {
    if (!point.is_complete()) continue;
    for (const auto& [part, value] : scores.parts(point)) {
      const auto [row, is_new] = rows.try_emplace({point.cell, part}, scores.cells[point.cell].values);
      if (is_new) row->second.push_back(scores.metric == "entropy" ? Json(std::llround(part)) : Json(part));
      row->second.resize(table.columns.size());
      row->second[column_of[point.length]] = value;
    }
  }
  for (auto& [key, row] : rows) table.rows.push_back(std::move(row));
  return table;
}

Table reach_table(Scores& scores) {
  Table table{scores.axes};
  table.columns.insert(table.columns.end(), Scores::kReachColumns.begin(), Scores::kReachColumns.end());
  for (const ScoredCell& cell : scores.cells) {
    const Json reach = scores.reach(cell);
    std::vector<Json>& row = table.rows.emplace_back(cell.values);
    for (const char* column : Scores::kReachColumns) row.push_back(reach.at(column));
  }
  return table;
}

Table best_table(Scores& scores, const std::vector<std::string>& labels) {
  Comparison comparison(scores);
  const auto label_of = [&](const Point& point) {
    return labels.empty() ? scores.label(point.cell) : labels[point.cell];
  };
  Table table{{"data", "length", "best", scores.metric, "runner_up"}};
  append_columns(table, "lead");
  append<std::string>(table.columns,
                      {"interval", "verdict", "cost_within_training", "unranked", "comparisons", "job"});
  for (const Comparison::Verdict& verdict : comparison.verdicts()) {
    const Point& best = *verdict.best;
    std::vector<Json>& row = table.rows.emplace_back();
    append<Json>(
        row, {scores.cells[best.cell].data + (scores.cells[best.cell].is_finetuned ? " (fine-tuned)" : ""),
              best.length, label_of(best), comparison.estimate(best, false).mean.value_or(0),
              verdict.runner_up != nullptr ? Json(label_of(*verdict.runner_up)) : Json()});
    append_estimate(row, verdict.lead);
    const char* finding = verdict.runner_up == nullptr     ? "only cell"
                          : !verdict.lead.interval         ? "no winner claimed"
                          : verdict.lead.interval->low > 0 ? "lead exceeds noise"
                                                           : "within noise";
    append<Json>(row,
                 {method_of(verdict.lead), finding, verdict.cost.mean ? Json(*verdict.cost.mean) : Json(),
                  verdict.incomplete, verdict.comparisons, job_of(best)});
  }
  return table;
}

Table selection_table(Snapshot& snapshot, const std::string& sweep, bool for_reading) {
  Table table = snapshot.selection(sweep);
  if (table.rows.empty()) fail<InputError>("nothing is selected or searched here");
  if (!for_reading) return table;
  Table shown{{"method", "settings", "metric", "value", "seeds", "status", "chosen"}};
  for (const SelectionRow& row : rows_as<SelectionRow>(std::move(table)))
    shown.rows.push_back({row.method, to_label(row.settings), row.metric, row.value, row.seeds, row.status,
                          row.is_chosen ? "yes" : ""});
  return shown;
}

}  // namespace ropewalk
