#include "orchestrator/store/versions.h"

#include <unordered_set>

#include "support/clock.h"

namespace ropewalk {
namespace {

// Each has a twin whose name begins with `past_`.
constexpr std::array kVersionedTables = {"sweeps",      "sweep_cells",      "sweep_rows",
                                         "sweep_notes", "sweep_candidates", "sweep_criteria"};

const char* sweep_column(std::string_view table) { return table == "sweeps" ? "id" : "sweep"; }

// The same file leads to other jobs once a corpus or a module has changed, and to another choice as a search
// than as a grid.
bool drops_rows(Database& database, int64_t sweep, const Plan& plan) {
  if ((database.select_one("SELECT tuning ->> '$.is_search' FROM sweeps WHERE id = ?", {sweep}) == 1) !=
      plan.tuning.is_search)
    return true;
  std::unordered_set<std::string_view> kept;
  for (const PlannedJob& job : plan.jobs) kept.insert(job.id);
  return !std::ranges::all_of(
      column_as<std::string>(database.select(
          "SELECT job FROM sweep_rows WHERE sweep = ?1 UNION SELECT job FROM sweep_criteria WHERE sweep = ?1",
          {sweep})),
      [&](const std::string& job) { return kept.contains(job); });
}

}  // namespace

std::vector<Version> read_versions(Database& database, int64_t sweep) {
  return database.select_rows<Version>(R"(
      WITH counts AS (
        SELECT version, count(DISTINCT cell) AS cells, sum(status = 'done') AS results
        FROM (SELECT version, cell, job FROM past_sweep_rows WHERE sweep = ?1 UNION ALL SELECT 0, cell, job FROM sweep_rows WHERE sweep = ?1)
        JOIN job_states ON id = job GROUP BY version)
      SELECT number, saved_at, path, text, overrides, coalesce(cells, none) AS cells, coalesce(results, none) AS results
      FROM (SELECT *, iif(is_current OR id IN (SELECT version FROM past_sweeps), 0, NULL) AS none FROM numbered_versions)
      LEFT JOIN counts ON version = iif(is_current, 0, id) WHERE sweep = ?1 ORDER BY number)",
                                       {sweep});
}

void add_version(Database& database, int64_t sweep, const Plan& plan) {
  const Json last = database.select_one("SELECT max(id) FROM sweep_versions WHERE sweep = ?", {sweep});
  if (!last.is_null()) {
    const bool is_same_file =
        database.select_one("SELECT (path, text, overrides) = (?, ?, ?) FROM sweep_versions WHERE id = ?",
                            {plan.path, plan.text, plan.overrides, last}) == 1;
    if (is_same_file && !drops_rows(database, sweep, plan)) return;
    for (const char* table : kVersionedTables)
      database.run(
          fmt::format("INSERT INTO past_{0} SELECT ?, * FROM {0} WHERE {1} = ?", table, sweep_column(table)),
          {last, sweep});
  }
  database.run("INSERT INTO sweep_versions (sweep, saved_at, path, text, overrides) VALUES (?, ?, ?, ?, ?)",
               {sweep, unix_seconds(), plan.path, plan.text, plan.overrides});
}

void rewind_to(Database& copy, int64_t sweep, int64_t number) {
  const int64_t count = copy.select_one("SELECT count(*) FROM sweep_versions WHERE sweep = ?", {sweep});
  if (number < 1 || number > count)
    fail<InputError>("there is no version {}: `ropewalk history` lists all {}", number, count);
  const Json id =
      copy.select_one("SELECT id FROM numbered_versions WHERE sweep = ? AND number = ?", {sweep, number});
  if (number < count && copy.select_one("SELECT 1 FROM past_sweeps WHERE version = ?", {id}).is_null())
    fail<InputError>(
        "version {} was replaced by a release that kept no rows of it. Its results are in the view "
        "earlier_results",
        number);
  for (const char* table : kVersionedTables) {
    copy.run(fmt::format("DELETE FROM {} WHERE {} != ?", table, sweep_column(table)),
             {number < count ? -1 : sweep});
    const std::string columns =
        copy.select_one("SELECT group_concat(name) FROM pragma_table_info(?)", {table});
    copy.run(fmt::format("INSERT INTO {0} ({1}) SELECT {1} FROM past_{0} WHERE version = ?", table, columns),
             {id});
  }
}

}  // namespace ropewalk
