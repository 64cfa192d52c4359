#include "orchestrator/cli/common.h"
#include "orchestrator/inputs/cache.h"

namespace ropewalk::cli {
namespace {

// These are the widths of a two-column paper in the style of ICML or ACL, to within a few percent.
double inches_of(const std::string& width) {
  if (width == "column" || width == "page") return width == "column" ? 3.25 : 6.75;
  const std::optional<double> inches = parse_number(width);
  if (!inches || *inches < 1 || *inches > 50)
    fail<InputError>("--width must be column, page, or from 1 to 50 inches, not '{}'", width);
  return *inches;
}

}  // namespace

int figure(const Options& options) {
  const fs::path file = fs::absolute(options.destination);
  const std::string extension = lower_case(file.extension());
  if (extension != ".pdf" && extension != ".svg" && extension != ".png")
    fail<InputError>("{} must end in .pdf, .svg or .png", options.destination);
  if (!fs::is_directory(file.parent_path()))
    fail<InputError>("there is no folder {}", file.parent_path().string());
  const double inches = inches_of(options.width);
  ChosenResults chosen(options);
  Scores all = chosen.read({.takes_every_task = true});
  ScoreQuery query = options.scores;
  if (options.figure.kind == "needle" && query.metric.empty()) {
    const std::vector<std::string> tasks = all.tasks();
    const auto task = std::ranges::find_if(tasks, is_accuracy_task);
    query.metric = task != tasks.end() ? *task : "needle";
  }
  Scores scores = chosen.read(query);
  if (!query.baseline.empty() && std::ranges::none_of(scores.points, &Point::is_baseline))
    fail<InputError>("--baseline matches no cell among those shown");
  std::vector<std::string> notes;
  const Json panels = figure_panels(scores, Palette(all), options.figure, notes);
  const ScratchFolder scratch;
  const std::string name = "figure" + extension;
  const Json answer =
      ask_helper({{"step", "draw"}, {"name", name}, {"inches", inches}, {"panels", panels}}, scratch.path);
  write_file(file, read_file(scratch.path / name).value());
  for (const std::string note : answer.at("notes")) notes.push_back(note);
  for (const std::string& note : std::set(notes.begin(), notes.end())) remark("Note: " + note);
  remark_warnings(scores);
  return 0;
}

}  // namespace ropewalk::cli
