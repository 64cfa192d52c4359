#include "orchestrator/cli/common.h"
#include "orchestrator/results/methods.h"
#include "orchestrator/results/result_tables.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

Table table_of_cells(const Options& options, Scores& scores) {
  if (options.reach) return reach_table(scores);
  if (options.detail) return parts_table(scores);
  return (options.pivot ? pivot_table : long_table)(scores, !options.scores.baseline.empty(),
                                                    options.is_for_reading());
}

}  // namespace

int results(const Options& options) {
  ChosenResults chosen(options);
  ScoreQuery query = options.scores;
  query.takes_every_task = options.reach;
  Scores scores = chosen.read(query);
  Layout layout = options.layout;
  layout.is_for_paper = options.format == "latex";
  Table table;
  if (options.selection) {
    table = selection_table(chosen.first(), options.sweep, options.is_for_reading());
  } else if (options.best) {
    const bool shortens = layout.is_for_paper || (options.is_for_reading() && has_user_labels(scores));
    table = best_table(scores, shortens ? short_labels(scores) : std::vector<std::string>());
  } else {
    table = table_of_cells(options, scores);
    add_labels(table, scores, layout);
  }
  apply_layout(table, layout);
  print(render(table, options.format));
  remark_warnings(scores);
  return 0;
}

}  // namespace ropewalk::cli
