#include "orchestrator/store/scores.h"

#include <algorithm>
#include <set>
#include <span>

#include "orchestrator/store/filter.h"
#include "support/errors.h"

namespace ropewalk {
namespace {

std::string column_name(const std::string& key) {
  static const std::map<std::string, std::string> special = {{"model.pretrained", "model"},
                                                             {"data.eval", "data"},
                                                             {"data.train", "train_data"},
                                                             {"train.length", "train_length"},
                                                             {"eval.tokens", "eval_tokens"}};
  if (special.contains(key)) return special.at(key);
  const std::string last_part = key.substr(key.find('.') + 1);
  const auto namesakes = std::ranges::count_if(all_settings(), [&](const Setting& other) {
    return !other.is_internal() && other.key.ends_with("." + last_part);
  });
  return namesakes > 1 && key != "position.base" ? key : last_part;
}

std::string value_sql(const std::string& key) {
  if (key == "extend.scaling") return "scaling";
  if (key == "data.eval") return "data";
  if (key == "data.train")
    return "(SELECT group_concat(value, ' + ') FROM json_each(config, '$.data.train'))";
  if (key.ends_with(".parameters")) {
    return fmt::format(
        "(SELECT group_concat(key || '=' || printf('%.15g', value), ' ') FROM json_each(config, '$.{}'))",
        key);
  }
  if (std::ranges::find(all_settings(), key, &Setting::key)->type == ValueType::kFlag)
    return fmt::format("json_type(config, '$.{}')", key);
  return fmt::format("json_extract(config, '$.{}')", key);
}

// From the rows of its seeds, as Scores::read_folder selects them. Empty if the filter keeps none.
std::optional<Point> point_of(std::span<std::vector<Json>> seeds) {
  Point point{.length = seeds[0][2], .planned = static_cast<int>(seeds.size())};
  bool is_wanted = false;
  for (std::vector<Json>& row : seeds) {
    if (row[8] != 1) {
      point.status = "filtered";
      continue;
    }
    is_wanted = true;
    point.is_baseline |= row[7] == 1;
    if (!row[4].is_null()) point.status = row[4];
    if (!row[5].is_null()) point.done.push_back({row[3], row[5], std::move(row[6].get_ref<std::string&>())});
  }
  std::ranges::sort(point.done, {}, &Point::Seed::seed);
  return is_wanted ? std::optional(std::move(point)) : std::nullopt;
}

}  // namespace

Scores::Scores(const std::vector<Snapshot*>& folders, const ScoreQuery& query) : metric(query.metric) {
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
  if (folders.size() > 1) axes.emplace_back("run");
  if (has_many_sweeps_) axes.emplace_back("sweep");
  const std::vector<std::string> keys = varying_keys(query.sweep);
  for (const std::string& key : keys) {
    if (std::ranges::find(all_settings(), key, &Setting::key)->stage != Stage::kTrain)
      later_axes.insert(axes.size());
    axes.push_back(column_name(key));
  }
  for (size_t folder = 0; folder < folders.size(); ++folder) read_folder(folder, keys, query);
  if (points.empty() && !query.where.empty()) fail<InputError>("no result matches --where");
}

// Those that vary within a sweep, and those in which sweeps differ.
std::vector<std::string> Scores::varying_keys(const std::string& sweep) {
  std::set<std::string> varying = {"position.encoding"};
  std::vector<Json> configs;
  for (Database* database : databases_) {
    for (const auto& row :
         database
             ->select(
                 R"(SELECT axes, config, (SELECT count(DISTINCT data) FROM sweep_cells WHERE sweep = s.id)
 FROM sweeps s JOIN sweep_cells ON sweep = id AND number = 0
 WHERE ? IN ('', s.name))",
                 {sweep})
             .rows) {
      varying.merge(from_text(row[0].get<std::string>()).get<std::set<std::string>>());
      configs.push_back(from_text(row[1].get<std::string>()));
      if (row[2] > 1) varying.insert("data.eval");
      if (configs.back()["model"].contains("pretrained")) varying.insert("model.pretrained");
    }
  }
  std::vector<std::string> keys;
  for (const Setting& setting : all_settings()) {
    std::string path = "/" + setting.key;
    std::ranges::replace(path, '.', '/');
    std::set<Json> values;
    for (const Json& config : configs) values.insert(config.value(Json::json_pointer(path), Json()));
    if ((values.size() > 1 && !setting.is_internal()) || varying.contains(setting.key))
      keys.push_back(setting.key);
  }
  return keys;
}

void Scores::read_folder(size_t folder, const std::vector<std::string>& keys, const ScoreQuery& query) {
  Database& database = *databases_[folder];
  // Every row is read, so that a cell which the filter leaves only some of its seeds is seen to lack the
  // others.
  Table rows = database.select_untrusted(
      fmt::format(
          R"(SELECT sweep_number, cell_number, length, coalesce(seed, -1), nullif(status, 'done'), {}, job, {}, {}
                     FROM numbered_results WHERE ?1 = '' OR sweep_number = (SELECT id FROM sweeps WHERE name = ?1)
                     ORDER BY sweep_number, cell_number, length)",
          query.metric, query.baseline.empty() ? "0" : sql_condition(query.baseline),
          sql_condition(query.where)),
      {query.sweep});
  std::string values;
  for (const std::string& key : keys) values += ", " + value_sql(key);
  const std::string describe = fmt::format(R"(
      SELECT s.name, c.name, data || coalesce(' in tokens of ' || nullif(json_extract(config, '$.data.tokenizer'), 'bytes'), ''),
             targets, train_length{}
      FROM sweep_cells c JOIN sweeps s ON s.id = c.sweep WHERE c.sweep = ? AND c.number = ?)",
                                           values);

  Database::Parameters last_cell;
  for (auto first = rows.rows.begin(), last = first; first != rows.rows.end(); first = last) {
    while (last != rows.rows.end() && std::equal(first->begin(), first->begin() + 3, last->begin())) ++last;
    std::optional<Point> point = point_of({first, last});
    if (!point) continue;
    if (const Database::Parameters cell = {(*first)[0], (*first)[1]};
        cell != std::exchange(last_cell, cell)) {
      add_cell(folder, std::move(database.select(describe, cell).rows.at(0)));
    }
    point->cell = cells.size() - 1;
    points.push_back(std::move(*point));
  }
}

void Scores::add_cell(size_t folder, std::vector<Json> row) {
  ScoredCell& cell = cells.emplace_back(ScoredCell{folder, row[1], row[2], row[3], row[4]});
  if (databases_.size() > 1) cell.values.emplace_back(folder_names_[folder]);
  if (has_many_sweeps_) cell.values.push_back(row[0]);
  std::move(row.begin() + 5, row.end(), std::back_inserter(cell.values));
}

std::vector<double> Scores::position_losses(const Point& point, const Point::Seed& seed) {
  Database& database = *databases_[cells[point.cell].folder];
  return from_text(database.select_one("SELECT position_losses FROM loss_details WHERE job = ?", {seed.job})
                       .get<std::string>());
}

Windows Scores::windows(const Point& point) {
  const Table table = databases_[cells[point.cell].folder]->select(
      "SELECT window_sums, window_tokens FROM loss_details WHERE job = ?", {point.done.at(0).job});
  const std::vector<Json>& row = table.rows.at(0);
  return {from_text(row[0].get<std::string>()), from_text(row[1].get<std::string>())};
}

}  // namespace ropewalk
