#include "orchestrator/store/scores.h"

#include <algorithm>
#include <set>
#include <unordered_map>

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
  const Table rows = database.select_untrusted(
      fmt::format("SELECT sweep, cell, length, coalesce(seed, -1), status, {}, job, {}, {} FROM results "
                  "WHERE ? IN ('', sweep)",
                  query.metric, query.baseline.empty() ? "0" : sql_condition(query.baseline),
                  sql_condition(query.where)),
      {query.sweep});
  const auto name_in = [](const std::vector<Json>& row) {
    return row[1].get<std::string>() + row[0].get<std::string>();
  };
  struct Gathered {
    Point point;
    bool is_wanted = false;
  };
  std::unordered_map<std::string, std::map<int64_t, Gathered>> by_cell;
  for (const std::vector<Json>& row : rows.rows) {
    auto& [point, is_wanted] = by_cell[name_in(row)][row[2]];
    ++point.planned;
    if (row[8] != 1) {
      point.status = "filtered";
      continue;
    }
    is_wanted = true;
    point.is_baseline |= row[7] == 1;
    if (!row[5].is_null()) point.done.push_back({row[3], row[5], row[6]});
    if (const auto& status = row[4].get_ref<const std::string&>(); status != "done") point.status = status;
  }

  std::string values;
  for (const std::string& key : keys) values += ", " + value_sql(key);
  Table described = database.select(
      fmt::format("SELECT s.name, c.name, data || coalesce(' in tokens of ' || nullif(json_extract(config, "
                  "'$.data.tokenizer'), 'bytes'), ''), targets, train_length{} FROM sweep_cells c "
                  "JOIN sweeps s ON s.id = c.sweep ORDER BY c.sweep, c.number",
                  values));
  for (std::vector<Json>& row : described.rows) {
    const size_t before = points.size();
    for (auto& [length, gathered] : by_cell[name_in(row)]) {
      if (!gathered.is_wanted) continue;
      std::ranges::sort(gathered.point.done, {}, &Point::Seed::seed);
      gathered.point.cell = cells.size();
      gathered.point.length = length;
      points.push_back(std::move(gathered.point));
    }
    if (points.size() == before) continue;
    ScoredCell& cell = cells.emplace_back(ScoredCell{folder, row[1], row[2], row[3], row[4]});
    if (databases_.size() > 1) cell.values.emplace_back(folder_names_[folder]);
    if (has_many_sweeps_) cell.values.push_back(row[0]);
    std::move(row.begin() + 5, row.end(), std::back_inserter(cell.values));
  }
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
