#include "orchestrator/store/stored_jobs.h"

namespace ropewalk {
namespace {

struct StatusRow {
  std::string id;
  JobStatus status = JobStatus::kPending;
};
ROPEWALK_ROW(StatusRow, id, status)

struct LineageRow {
  JobKind kind = JobKind::kTrain;
  std::string settings;
  // These two are empty where there is none.
  std::string parent;
  std::string weights;
};
ROPEWALK_ROW(LineageRow, kind, settings, parent, weights)

struct MembershipRow {
  std::string resources;
  TextSpan span;
  std::string label;
  double tokens = 0;
};
ROPEWALK_ROW(MembershipRow, resources, span, label, tokens)

struct TrialRecord : Trial {};
ROPEWALK_ROW(TrialRecord, study, number, point, rung, state, reason)

size_t stage_of(const Json& settings) { return settings.value("extend.earlier", Json()).size(); }

}  // namespace

Statuses read_statuses(Database& database) {
  Statuses statuses;
  for (StatusRow& row : database.select_rows<StatusRow>("SELECT id, status FROM job_states"))
    statuses.emplace(std::move(row.id), row.status);
  return statuses;
}

std::vector<Trial> read_trials(Database& database, const std::string& sweep) {
  const auto rows = database.select_rows<TrialRecord>(
      "SELECT t.* FROM search_trials t JOIN sweeps s ON s.id = t.sweep WHERE name = ? ORDER BY study, number",
      {sweep});
  return {rows.begin(), rows.end()};
}

void add_inherited(Database& database, const std::string& job, Json& settings) {
  const Json inherited = database.select_one("SELECT settings FROM fits WHERE job = ?", {job});
  if (!inherited.is_null()) settings.update(from_text(inherited.get<std::string>()));
}

Task read_model_task(Database& database, const RunFolder& folder, const std::string& job) {
  Task task{.job = job, .folder = folder.root()};
  for (std::string id = job; !id.empty();) {
    const LineageRow row = database
                               .select_rows<LineageRow>(
                                   "SELECT kind, settings, coalesce(parent, '') AS parent, coalesce(weights, "
                                   "'') AS weights FROM job_states WHERE id = ?",
                                   {id})
                               .at(0);
    Json settings = from_text(row.settings);
    if (id == job) {
      task.settings = settings;
      task.kind = row.kind;
      task.parent = row.parent;
    } else if (row.kind != JobKind::kFinetune || stage_of(settings) == stage_of(task.settings)) {
      task.settings.insert(settings.begin(), settings.end());
      add_inherited(database, id, task.settings);
    } else {
      // What an earlier stage did to the model is in its weights.
      std::erase_if(settings.get_ref<Json::object_t&>(),
                    [](const auto& entry) { return entry.first.starts_with("extend."); });
      task.settings.insert(settings.begin(), settings.end());
    }
    if (id == task.parent) task.parent_weights = row.weights;
    id = row.parent;
  }
  if (task.settings.contains("eval.keys_job"))
    add_inherited(database, task.settings["eval.keys_job"].get<std::string>(), task.settings);
  return task;
}

StoredTask read_task(Database& database, const RunFolder& folder, int64_t sweep, const std::string& job) {
  const MembershipRow row = database
                                .select_rows<MembershipRow>(R"(
      SELECT s.resources, t.span, m.label, m.tokens
      FROM sweep_jobs m JOIN sweeps s ON s.id = m.sweep JOIN sweep_texts t ON t.sweep = m.sweep AND t.number = m.text
      WHERE m.job = ? AND m.sweep = ?)",
                                                            {job, sweep})
                                .at(0);
  Task task = read_model_task(database, folder, job);
  task.settings.update(from_text(row.resources));
  task.text = row.span;
  return {std::move(task), row.label, row.tokens};
}

}  // namespace ropewalk
