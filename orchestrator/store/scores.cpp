// Reads results by cell and length, finds the settings in which the cells differ, and fetches their details.
#include "orchestrator/store/scores.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "orchestrator/store/filter.h"
#include "schema/spec/declarations.h"
#include "schema/spec/label.h"
#include "support/errors.h"

namespace ropewalk {
namespace {

std::string column_name(const std::string& key) {
  static const std::map<std::string, std::string> special = {
      {"model.pretrained", "model"},    {"data.eval", "data"},          {"data.train", "train_data"},
      {"train.length", "train_length"}, {"eval.tokens", "eval_tokens"}, {"eval.precision", "eval_precision"},
      {"position.module", "module"}};
  if (special.contains(key)) return special.at(key);
  const std::string last_part = key.substr(key.find('.') + 1);
  const auto namesakes = std::ranges::count_if(all_settings(), [&](const Setting& other) {
    return !other.is_internal() && other.key.ends_with("." + last_part);
  });
  return namesakes > 1 && key != "position.base" && key != "position.encoding" ? key : last_part;
}

std::string value_sql(const std::string& key) {
  if (key == "extend.scaling") return "scaling";
  if (key == "extend.finetune_steps") return "finetune_steps";
  if (key == "data.eval") return "data";
  if (key == "data.train") return kTrainDataSql;
  if (setting_named(key).type == ValueType::kParameters) {
    return fmt::format(
        "(SELECT group_concat(key || '=' || printf('%.15g', value), ' ') FROM json_each(config, '$.{}'))",
        key);
  }
  if (setting_named(key).type == ValueType::kFlag) return fmt::format("trim(config -> '$.{}', '\"')", key);
  if (key == "eval.prompts")
    return "(SELECT group_concat(value, ' ') FROM json_each(config, '$.eval.prompts'))";
  return fmt::format("json_extract(config, '$.{}')", key);
}

// ScoreRow is one evaluation.
struct ScoreRow {
  int64_t sweep_number = 0;
  int64_t cell_number = 0;
  int64_t length = 0;
  int64_t replicate = 0;
  std::string status;
  std::optional<double> score;
  std::string job;
  bool is_baseline = false;
  bool is_wanted = false;
};
ROPEWALK_ROW(ScoreRow, sweep_number, cell_number, length, replicate, status, score, job, is_baseline,
             is_wanted)

struct SweepAxes {
  std::set<std::string> axes;
  std::string config;
  int64_t texts = 0;
};
ROPEWALK_ROW(SweepAxes, axes, config, texts)

struct WarningRow {
  int64_t sweep = 0;
  std::string text;
  std::set<int64_t> cells;
};
ROPEWALK_ROW(WarningRow, sweep, text, cells)

struct PartRow {
  double part = 0;
  double value = 0;
};
ROPEWALK_ROW(PartRow, part, value)

struct WindowsRow : Windows {};
ROPEWALK_ROW(WindowsRow, sums, tokens)

// Returns nothing if the filter keeps none of the seeds.
std::optional<Point> point_of(std::span<ScoreRow> seeds) {
  Point point{.length = seeds[0].length, .planned = static_cast<int>(seeds.size())};
  bool is_wanted = false;
  for (ScoreRow& seed : seeds) {
    if (!seed.is_wanted) {
      point.status = "filtered";
      continue;
    }
    is_wanted = true;
    point.is_baseline |= seed.is_baseline;
    if (seed.status != "done") point.status = seed.status;
    if (seed.score) point.done.push_back({seed.replicate, *seed.score, std::move(seed.job)});
  }
  std::ranges::stable_sort(point.done, {}, &Point::Seed::seed);
  return is_wanted ? std::optional(std::move(point)) : std::nullopt;
}

}  // namespace

Scores::Scores(const std::vector<Snapshot*>& folders, const ScoreQuery& query)
    : metric(query.metric), sweep_(query.sweep) {
  std::set<std::string> short_names;
  for (Snapshot* snapshot : folders) {
    databases_.push_back(&snapshot->database_);
    short_names.insert(snapshot->folder_.root().filename());
    has_many_sweeps_ |=
        query.sweep.empty() && databases_.back()->select_one("SELECT count(*) FROM sweeps") > 1;
  }
  for (const Snapshot* snapshot : folders) {
    const fs::path& root = snapshot->folder_.root();
    folder_names_.push_back(short_names.size() == folders.size() ? root.filename() : root);
  }
  const std::vector<std::string> measured = tasks();
  if (metric.empty()) metric = measured.empty() ? "loss" : measured[0];
  task = tasks_by_metric().at(metric);
  if (!query.metric.empty() && std::ranges::count(measured, task) == 0)
    fail<InputError>("{} is not measured here; eval.tasks has {}", metric, fmt::join(measured, ", "));
  if (folders.size() > 1) axes.emplace_back("run");
  if (has_many_sweeps_) axes.emplace_back("sweep");
  keys = varying_keys(query.sweep);
  std::ranges::transform(keys, std::back_inserter(axes), column_name);
  for (size_t folder = 0; folder < folders.size(); ++folder) read_folder(folder, query);
  if (points.empty() && !query.where.empty()) fail<InputError>("no result matches --where");
}

// Returns the keys that vary within a sweep, and those in which sweeps differ.
std::vector<std::string> Scores::varying_keys(const std::string& sweep) {
  std::set<std::string> varying = {"position.encoding"};
  std::vector<Json> configs;
  for (Database* database : databases_) {
    for (SweepAxes& row : database->select_rows<SweepAxes>(R"(
        SELECT axes, config, 
               (SELECT count(DISTINCT data) FROM sweep_cells WHERE sweep = s.id AND config ->> '$.data.task' IS NULL) AS texts
        FROM sweeps s JOIN sweep_cells ON sweep = id AND number = 0 WHERE ? IN ('', s.name))",
                                                           {sweep})) {
      varying.merge(row.axes);
      configs.push_back(from_text(row.config));
      if (row.texts > 1) varying.insert("data.eval");
      if (configs.back()["model"].contains("pretrained")) varying.insert("model.pretrained");
    }
  }
  std::vector<std::string> found;
  for (const Setting& setting : all_settings()) {
    std::string path = "/" + setting.key;
    std::ranges::replace(path, '.', '/');
    std::set<Json> values;
    for (const Json& config : configs)
      values.insert(config.value(Json::json_pointer(path),
                                 setting.applies_when.empty() ? setting.default_value : Json()));
    const bool matters = setting.tasks.empty() || std::ranges::count(setting.tasks, task) != 0;
    if ((values.size() > 1 && matters && !setting.is_internal() && setting.key != "train.validate_every") ||
        varying.contains(setting.key))
      found.push_back(setting.key);
  }
  return found;
}

void Scores::read_folder(size_t folder, const ScoreQuery& query) {
  // Every row is read, so that a cell which the filter leaves only some of its seeds is seen to lack the
  // others.
  auto rows = rows_as<ScoreRow>(databases_[folder]->select_untrusted(
      fmt::format(
          R"(SELECT sweep_number, cell_number, length, replicate, status, {} AS score, job,
                            {} AS is_baseline, {} AS is_wanted
                     FROM {} AND sweep_number IN (SELECT id FROM sweeps WHERE ?1 IN ('', name))
                     ORDER BY sweep_number, cell_number, length)",
          column_of_metric(metric), query.baseline.empty() ? "0" : sql_condition(query.baseline),
          sql_condition(query.where),
          is_of_loss()             ? "numbered_results WHERE 1"
          : query.takes_every_task ? "numbered_measures WHERE 1"
                                   : "numbered_measures WHERE task = '" + task + "'"),
      {query.sweep}));

  std::string values;
  for (const std::string& key : keys) values += fmt::format(R"(, {} AS "{}")", value_sql(key), key);
  // Accuracies are compared only on the same prompts.
  const std::string describing_sql = fmt::format(
      R"(
      SELECT s.name AS sweep_name, c.name,
             data || coalesce(' in tokens of ' || nullif(config ->> '$.data.tokenizer', 'bytes'), '') ||
               coalesce(' with stride ' || (config ->> '$.eval.stride'), '') ||
               iif(config ->> '$.eval.protocol' = 'prefix', ' as prefixes', '') AS data,
             targets{} AS targets, train_length, finetune_steps > 0 AS is_finetuned,
             (SELECT iif(min(train_job) = max(train_job), min(train_job), '') FROM sweep_rows
              WHERE sweep = ?1 AND task = '{}' AND cell = ?2) AS only_training, config, {} AS is_unextended,
             coalesce(labels, '[]') AS labels,
             coalesce((SELECT tuned FROM sweep_candidates WHERE sweep = ?1 AND cell = ?2 AND s.tuning ->> '$.selects'), '{{}}') AS selected{}
      FROM sweep_cells c JOIN sweeps s ON s.id = c.sweep WHERE c.sweep = ?1 AND c.number = ?2)",
      is_accuracy_task(task) ? " || json_remove(config -> '$.eval', '$.omit_needle')"
      : task == "long_ppl"   ? " || (config -> '$.eval.evaluator') || (config -> '$.eval.short_context')"
                             : "",
      task, kIsUnextendedSql, values);
  const auto point_key = [](const ScoreRow& row) {
    return std::tie(row.sweep_number, row.cell_number, row.length);
  };
  for_each_group(rows, point_key, [&](std::span<ScoreRow> seeds) {
    std::optional<Point> point = point_of(seeds);
    if (!point) return;
    const ScoreRow& row = seeds[0];
    const bool is_same_cell = !cells.empty() && cells.back().folder == folder &&
                              cells.back().sweep == row.sweep_number &&
                              cells.back().number == row.cell_number;
    if (!is_same_cell) add_cell(folder, row.sweep_number, row.cell_number, describing_sql);
    point->cell = cells.size() - 1;
    points.push_back(std::move(*point));
  });
}

void Scores::add_cell(size_t folder, int64_t sweep, int64_t number, const std::string& describing_sql) {
  Table table = databases_[folder]->select(describing_sql, {sweep, number});
  RowReader reader(table.columns, table.rows.at(0));
  ScoredCell& cell = cells.emplace_back(ScoredCell{folder, sweep, number});
  read_row(reader, cell);
  if (databases_.size() > 1) cell.values.emplace_back(folder_names_[folder]);
  if (has_many_sweeps_) cell.values.emplace_back(cell.sweep_name);
  for (const std::string& key : keys) reader.read(key, cell.values.emplace_back());
}

std::string Scores::label(size_t cell, Stage last) const {
  const ScoredCell& own = cells[cell];
  const Json config = from_text(own.config);
  return source_of(own) + cell_label(config_lookup(config), keys, last);
}

std::string Scores::source_of(const ScoredCell& cell) const {
  return (databases_.size() > 1 ? folder_names_[cell.folder] + ": " : "") +
         (has_many_sweeps_ ? cell.sweep_name + ": " : "");
}

std::vector<Scores::Warning> Scores::warnings() {
  std::map<std::string, std::vector<size_t>> concerned;
  for (size_t folder = 0; folder < databases_.size(); ++folder) {
    for (const WarningRow& row : databases_[folder]->select_rows<WarningRow>(
             "SELECT sweep, text, cells FROM sweep_notes WHERE cells IS NOT NULL")) {
      for (size_t index = 0; index < cells.size(); ++index) {
        const ScoredCell& cell = cells[index];
        if (cell.folder == folder && cell.sweep == row.sweep &&
            (row.cells.empty() || row.cells.contains(cell.number)))
          concerned[row.text].push_back(index);
      }
    }
  }
  std::vector<Warning> found;
  found.reserve(concerned.size());
  for (auto& [text, indices] : concerned)
    found.push_back({text, indices.size() == cells.size() ? std::vector<size_t>() : std::move(indices)});
  return found;
}

std::vector<std::string> Scores::unchosen_methods() {
  std::vector<std::string> found;
  for (Database* database : databases_) {
    std::ranges::move(column_as<std::string>(database->select(R"(
        SELECT printf('nothing is shown for ''%s'': %s', method_label,
                      iif(is_searching OR max(status = 'pending'), 'its settings are not chosen yet', 'none of its candidates has a number'))
        FROM candidate_scores k JOIN sweeps s ON s.id = k.sweep WHERE ? IN ('', name) AND tuning ->> '$.selects'
        GROUP BY k.sweep, method HAVING NOT max(is_chosen) LIMIT 20)",
                                                              {sweep_})),
                      std::back_inserter(found));
  }
  return found;
}

std::vector<std::string> Scores::tasks() {
  std::vector<std::string> found;
  for (const std::string& name : all_tasks()) {
    const auto has_task = [&](Database* database) {
      return !database
                  ->select_one(R"(SELECT 1 FROM sweeps WHERE ? IN ('', name)
                                      AND (EXISTS (SELECT 1 FROM sweep_rows WHERE sweep = id AND task = ?2) OR
                                           EXISTS (SELECT 1 FROM held_rows WHERE sweep = id AND task = ?2)))",
                               {sweep_, name})
                  .is_null();
    };
    if (std::ranges::any_of(databases_, has_task)) found.push_back(name);
  }
  return found;
}

std::map<double, double> Scores::parts(const Point& point) {
  std::map<double, Replicates> by_part;
  const std::string sql = fmt::format("SELECT part, {} AS value FROM measures WHERE job = ? AND part >= 0",
                                      column_of_metric(metric));
  for (const Point::Seed& seed : point.done) {
    for (const PartRow& row : databases_[cells[point.cell].folder]->select_rows<PartRow>(sql, {seed.job}))
      by_part[row.part].add(seed.seed, row.value);
  }
  std::map<double, double> means;
  for (const auto& [part, replicates] : by_part) means[part] = replicates.mean().value();
  return means;
}

int64_t Scores::samples(const Point& point) {
  return databases_[cells[point.cell].folder]->select_one(
      "SELECT samples FROM measures WHERE job = ? AND part = -1", {point.done.at(0).job});
}

Json Scores::outputs(const Point& point) {
  return from_text(databases_[cells[point.cell].folder]
                       ->select_one(R"(
      SELECT json_group_array(json_object('prompt', prompt, 'expected', expected, 'output', output))
      FROM (SELECT * FROM retrieval_outputs WHERE job = ? LIMIT 2))",
                                    {point.done.at(0).job})
                       .get<std::string>());
}

std::set<Json> Scores::models(const ScoredCell& cell) {
  const std::vector<Json> found =
      column_as<Json>(databases_[cell.folder]->select(R"(
      SELECT coalesce(train_job, config ->> '$.model.weights') FROM numbered_rows
      WHERE sweep_number = ? AND cell_number = ? AND task = ?)",
                                                      {cell.sweep, cell.number, task}));
  return {found.begin(), found.end()};
}

std::vector<std::vector<double>> Scores::entropies(const Point& point) {
  return column_as<std::vector<double>>(databases_[cells[point.cell].folder]->select(
      "SELECT details FROM measures WHERE job = ? AND part >= 0 ORDER BY part", {point.done.at(0).job}));
}

CellReach Scores::reach(const ScoredCell& cell) {
  return databases_[cell.folder]
      ->select_rows<CellReach>("SELECT * FROM reaches WHERE sweep = ? AND cell = ?",
                               {cell.sweep, cell.number})
      .at(0);
}

std::vector<double> Scores::position_losses(const Point& point) {
  std::vector<Replicates> bins;
  for (const Point::Seed& seed : point.done) {
    const std::vector<double> losses =
        column_as<std::vector<double>>(
            databases_[cells[point.cell].folder]->select(
                "SELECT position_losses FROM loss_details WHERE job = ?", {seed.job}))
            .at(0);
    bins.resize(losses.size());
    for (size_t bin = 0; bin < bins.size(); ++bin) bins[bin].add(seed.seed, losses[bin]);
  }
  std::vector<double> means;
  means.reserve(bins.size());
  for (const Replicates& bin : bins) means.push_back(bin.mean().value());
  return means;
}

std::vector<std::string> Scores::last_learners(const ScoredCell& cell) {
  return column_as<std::string>(databases_[cell.folder]->select(R"(
      WITH own AS (SELECT length, coalesce(finetune_job, train_job) AS job FROM sweep_rows WHERE sweep = ? AND task = ? AND cell = ?)
      SELECT DISTINCT job FROM own WHERE job IS NOT NULL AND length = (SELECT max(length) FROM own))",
                                                                {cell.sweep, task, cell.number}));
}

std::vector<LearningPoint> Scores::learning_curves(const ScoredCell& cell) {
  // A step that only some of the seeds have reached would make the mean jump.
  return databases_[cell.folder]->select_rows<LearningPoint>(
      R"(
      WITH jobs AS (SELECT value FROM json_each(?)), points AS MATERIALIZED (
        SELECT 0 AS length, step, loss, job FROM training_steps WHERE job IN jobs
        UNION ALL SELECT length, step, loss, job FROM validation_steps
        WHERE job IN jobs AND text = (SELECT validation_text FROM sweep_cells WHERE sweep = ? AND number = ?)),
      counts AS (SELECT length, count(DISTINCT job) AS seeds FROM points GROUP BY length)
      SELECT length, step, round(avg(loss), 4) AS loss FROM points JOIN counts USING (length)
      GROUP BY length, step HAVING count(*) = seeds ORDER BY length, step)",
      {Json(last_learners(cell)), cell.sweep, cell.number});
}

Windows Scores::windows(const Point& point) {
  return databases_[cells[point.cell].folder]
      ->select_rows<WindowsRow>(
          "SELECT window_sums AS sums, window_tokens AS tokens FROM loss_details WHERE job = ?",
          {point.done.at(0).job})
      .at(0);
}

}  // namespace ropewalk
