// Gathers all that the report shows into one JSON object, and writes it into the page in page/.
#include "orchestrator/report/html_report.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <set>

#include "orchestrator/embedded.h"
#include "orchestrator/report/task_data.h"
#include "orchestrator/results/comparison.h"
#include "orchestrator/results/methods.h"
#include "orchestrator/results/result_tables.h"
#include "orchestrator/results/spectrum.h"
#include "orchestrator/store/snapshot.h"
#include "schema/spec/declarations.h"
#include "schema/spec/job_spec.h"
#include "support/build_info.h"
#include "support/errors.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

// Every result is in the report. Curves by position and by step, and spectra, are kept for the best cells.
constexpr size_t kDetailedCells = 600;
constexpr int kListedProblems = 500;

// Returns the table as arrays by column name, which is how Plotly takes them.
Json by_column(const Table& table) {
  Json columns = Json::object();
  for (size_t column = 0; column < table.columns.size(); ++column) {
    Json& values = columns[table.columns[column]] = Json::array();
    for (const std::vector<Json>& row : table.rows) values.push_back(row[column]);
  }
  return columns;
}

Json by_row(const Table& table) { return {{"columns", table.columns}, {"rows", table.rows}}; }

class ReportData {
 public:
  explicit ReportData(const RunFolder& folder) : snapshot_(folder), scores_({&snapshot_}, {}) {}

  Json collect() {
    // Under data.task, the first task has only some of the cells.
    std::optional<Scores> of_all_tasks;
    Scores& all = scores_.is_of_loss()
                      ? scores_
                      : of_all_tasks.emplace(std::vector{&snapshot_}, ScoreQuery{.takes_every_task = true});
    const Palette palette(all);
    Json cells = length_curves(scores_, palette);
    std::vector<std::string> labels;
    for (const Json& cell : cells) labels.push_back(cell["label"]);
    data_ = {{"version", kVersion},
             {"colours", kColours},
             {"metric",
              {{"name", scores_.metric},
               {"quantity", quantity_of(scores_)},
               {"isLowerBetter", scores_.is_lower_better()},
               {"isAccuracy", scores_.is_accuracy()}}},
             {"chosen", by_row(snapshot_.choices())},
             {"axes", scores_.axes},
             {"best", by_row(scores_.metric != "entropy" ? best_table(scores_, labels) : Table{})},
             {"sweeps", by_column(snapshot_.sweep_files())},
             {"environments", by_row(snapshot_.environments())},
             {"problems", by_row(snapshot_.jobs_without_numbers(kListedProblems))},
             {"warnings", describe_warnings(all)},
             {"notes", by_column(snapshot_.notes()).at("text")},
             {"sources", by_row(snapshot_.module_sources())},
             {"trials", snapshot_.trial_findings()},
             {"training", Json::object()},
             {"spectra", Json::object()},
             {"cells", std::move(cells)},
             {"reach", reach_for_report(all)},
             {"tasks", tasks_for_report(snapshot_, scores_.tasks(), palette)}};
    for (const SweepProgress& sweep : snapshot_.sweeps()) data_["jobs"][sweep.name] = sweep.jobs;
    for (size_t index = 0; const ScoredCell& cell : scores_.cells)
      data_["cells"][index++].update({{"values", cell.values}, {"targets", cell.targets.substr(0, 16)}});
    add_rope_settings();
    const std::vector<std::string> model_labels = short_labels(scores_, /*of_models=*/true);
    for (const Point* point : detailed_points()) {
      add_learning(point->cell, model_labels[point->cell]);
      add_details(*point);
    }
    return std::move(data_);
  }

 private:
  // The heat maps need these even where they don't vary.
  void add_rope_settings() {
    std::map<Json, Json> by_name;
    for (const RopeCell& cell : snapshot_.rope_cells())
      by_name[cell.name] = {{"base", cell.base}, {"scaling", cell.scaling}, {"factor", cell.factor}};
    for (size_t cell = 0; cell < scores_.cells.size(); ++cell) {
      if (const auto found = by_name.find(scores_.cells[cell].name); found != by_name.end())
        data_["cells"][cell].update(found->second);
    }
  }

  // Returns the longest finished point of the best cell of each method, and of the best of the other cells.
  std::vector<const Point*> detailed_points() {
    std::set<std::tuple<int64_t, double, const Point*>> ranked;
    for (const auto& [cell, point] : longest_points(scores_))
      ranked.emplace(
          -point->length,
          data_["cells"][cell]["points"].back()[1].get<double>() * (scores_.is_lower_better() ? 1 : -1),
          point);
    std::vector<const Point*> detailed;
    std::set<std::pair<Json, std::string>> methods;
    for (const auto& [length, value, point] : ranked) {
      const bool leads_method =
          methods.emplace(data_["cells"][point->cell]["method"], scores_.cells[point->cell].data).second;
      if (detailed.size() < (leads_method ? 2 : 1) * kDetailedCells) detailed.push_back(point);
    }
    return detailed;
  }

  void add_learning(size_t cell, const std::string& label) {
    const std::vector<std::string> jobs = scores_.last_learners(scores_.cells[cell]);
    if (jobs.empty()) return;
    data_["cells"][cell]["model"] = jobs[0];
    if (!data_["training"].contains(jobs[0]))
      data_["training"][jobs[0]] = {{"label", label}, {"curves", learning_curves(scores_, cell)}};
  }

  void add_details(const Point& point) {
    if (!scores_.is_of_loss()) return;
    Json& cell = data_["cells"][point.cell];
    cell["positions"] = position_curve(scores_.position_losses(point), point.length);
    cell["positions"]["length"] = point.length;
    const Task task = snapshot_.task(snapshot_.find_job(point.done[0].job));
    const ModelSpec model = resolve_model(task.settings);
    if (model.rope() == nullptr) return;
    const Spectrum spectrum(model.rope()->global, point.length);
    const Json pairs = by_column(spectrum.pairs(point.length - 1));
    const std::string key = sha256(to_text({pairs, point.length})).substr(0, 16);
    cell["spectrum"] = key;
    cell["isBf16"] = model.precision == Precision::kBf16;
    if (data_["spectra"].contains(key)) return;
    data_["spectra"][key] = {{"pairs", pairs},
                             {"decay", by_column(spectrum.decay(spectrum.spread_distances(80)))}};
  }

  Snapshot snapshot_;
  Scores scores_;
  Json data_;
};

// Inside a script element, only `<` can end the text early. In JSON it occurs only within strings.
std::string safe_in_script(const Json& data) {
  std::string safe;
  for (const char letter : to_text(data))
    safe += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return safe;
}

}  // namespace

void check_report_is_ours(const RunFolder& folder) {
  if (!fs::exists(folder.report())) return;
  std::string beginning(1024, '\0');
  std::ifstream(folder.report()).read(beginning.data(), std::ssize(beginning));
  if (beginning.find("<title>Ropewalk report</title>") == std::string::npos)
    fail<InputError>("{} is not Ropewalk's, and would be overwritten: move it, or use another folder",
                     folder.report().string());
}

void write_report(const RunFolder& folder) {
  check_report_is_ours(folder);
  const std::string data = safe_in_script(ReportData(folder).collect());
  const std::string plotly = read_file(shared_folder() / "plotly.min.js").value_or("");
  const auto& files = embedded_files();
  write_file(folder.report(),
             fmt::format(fmt::runtime(files.at("report.html")), fmt::arg("style", files.at("report.css")),
                         fmt::arg("data", data), fmt::arg("plotly", plotly),
                         fmt::arg("script", files.at("text.js") + files.at("figures.js") +
                                                files.at("tasks.js") + files.at("page.js"))));
}

}  // namespace ropewalk
