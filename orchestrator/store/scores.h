#pragma once

#include <set>
#include <string>
#include <vector>

#include "orchestrator/stats/statistics.h"
#include "orchestrator/store/snapshot.h"
#include "schema/spec/declarations.h"

namespace ropewalk {

// ScoreQuery says which results Scores reads.
struct ScoreQuery {
  // `metric` is a key of tasks_by_metric(). Empty means the loss or, where that isn't measured, the first
  // task that is.
  std::string metric;
  // `sweep` is a sweep's name, or is empty for all sweeps.
  std::string sweep;
  // `where` and `baseline` are filters, as sql_condition reads them.
  std::vector<std::string> where;
  std::vector<std::string> baseline;
  // Under data.task, each cell has a task of its own. Reach is of them all, and then `points` mean nothing.
  bool takes_every_task = false;
};

// CellLabel is the user's name for the cells that have certain values of `keys`.
struct CellLabel {
  std::string text;
  std::vector<std::string> keys;
};
ROPEWALK_JSON(CellLabel, text, keys)

// ScoredCell describes one cell whose results were read.
struct ScoredCell {
  // `folder` is an index into the folders that were read.
  size_t folder = 0;
  int64_t sweep = 0;
  // `number` is the cell's number within its sweep.
  int64_t number = 0;
  std::string name;
  std::string data;
  // Only cells with the same targets can be compared.
  std::string targets;
  int64_t train_length = 0;
  bool is_finetuned = false;
  // `only_training` is the training job that all its rows rest on. It is empty if the cell has several, or is
  // a published checkpoint.
  std::string only_training;
  // `config` is nested JSON of its settings.
  std::string config;
  std::string sweep_name;
  bool is_unextended = false;
  // These are the sweep's labels that match, and the values that `select` has chosen, by key.
  std::vector<CellLabel> labels;
  std::map<std::string, Json> selected;
  // There is one value for each of Scores::axes.
  std::vector<Json> values;
};
ROPEWALK_ROW(ScoredCell, sweep_name, name, data, targets, train_length, is_finetuned, only_training, config,
             is_unextended, labels, selected)

// CellReach is a row of the view `reach`, whose columns docs/tasks.md explains.
struct CellReach {
  Json nominal_length, loss_length, retrieval_length, longest_tested;
  Json reference_loss, loss_margin, retrieval_task, least_accuracy;
};
#define ROPEWALK_REACH_COLUMNS                                                                \
  nominal_length, loss_length, retrieval_length, longest_tested, reference_loss, loss_margin, \
      retrieval_task, least_accuracy
ROPEWALK_ROW(CellReach, ROPEWALK_REACH_COLUMNS)
ROPEWALK_JSON(CellReach, ROPEWALK_REACH_COLUMNS)
#undef ROPEWALK_REACH_COLUMNS

// Point holds the results of one cell at one length.
struct Point {
  struct Seed {
    // `seed` is that of training or, where the cell has one model, that of fine-tuning.
    int64_t seed = 0;
    // For a perplexity this is the loss, on which all statistics are done.
    double value = 0;
    std::string job;
  };

  size_t cell = 0;
  int64_t length = 0;
  std::vector<Seed> done;
  int planned = 0;
  // `status` is "done", the status of a seed that isn't done, or "filtered" if a filter left a seed out.
  std::string status = "done";
  bool is_baseline = false;

  bool is_complete() const { return std::ssize(done) == planned; }
};

struct LearningPoint {
  int64_t length = 0;
  int64_t step = 0;
  double loss = 0;
};
ROPEWALK_ROW(LearningPoint, length, step, loss)

// Scores holds the results of one or more run folders, by cell and length, in the order of their sweep files.
class Scores {
 public:
  // Reads the results that `query` asks for. The snapshots must outlive this object. Throws InputError for a
  // faulty filter.
  Scores(const std::vector<Snapshot*>& folders, const ScoreQuery& query);

  std::string metric;
  std::string task;
  // `axes` names whatever differs between the cells.
  std::vector<std::string> axes;
  // `keys` has the dotted keys of the last of those, which are settings.
  std::vector<std::string> keys;
  std::vector<ScoredCell> cells;
  std::vector<Point> points;

  bool is_of_loss() const { return task == "loss"; }
  bool is_accuracy() const { return is_accuracy_task(metric); }
  // A perplexity's statistics are done on its logarithm.
  bool is_perplexity() const { return metric == "perplexity" || metric == "long_ppl"; }
  bool is_lower_better() const { return ropewalk::is_lower_better(metric); }
  struct Warning {
    std::string text;
    // These are indices into Scores::cells. There are none if the warning concerns all cells.
    std::vector<size_t> cells;
  };
  // Returns the plans' warnings that concern any of the cells.
  std::vector<Warning> warnings();
  // Returns a sentence on each method that `select` has chosen nothing for.
  std::vector<std::string> unchosen_methods();
  // Returns the tasks that the sweeps have.
  std::vector<std::string> tasks();
  // Returns the value at each depth or layer, as the mean over the point's seeds.
  std::map<double, double> parts(const Point& point);
  // These return the number of prompts, and each layer's entropy by position, of the point's first seed.
  int64_t samples(const Point& point);
  std::vector<std::vector<double>> entropies(const Point& point);
  // Returns the first few prompts and outputs that were kept of that seed.
  Json outputs(const Point& point);
  // Returns the training jobs or the checkpoint that `cell` starts from.
  std::set<Json> models(const ScoredCell& cell);
  // Returns the cell's label, after those of its run and its sweep where there are several.
  std::string label(size_t cell, Stage last = Stage::kEval) const;
  // Returns just what goes before the label.
  std::string source_of(const ScoredCell& cell) const;
  CellReach reach(const ScoredCell& cell);
  // kReachColumns lists the fields of CellReach in the order in which tables show them.
  static constexpr std::array kReachColumns = {"nominal_length", "loss_length",    "retrieval_length",
                                               "longest_tested", "reference_loss", "loss_margin",
                                               "retrieval_task", "least_accuracy"};

  // Returns the jobs that last trained, fitted or fine-tuned the cell's models, as they are at its longest
  // length.
  std::vector<std::string> last_learners(const ScoredCell& cell);
  // Returns their mean curves, in order of length and step. The training loss has the length 0, and the rest
  // is validation.
  std::vector<LearningPoint> learning_curves(const ScoredCell& cell);

  // Returns the windows of the point's first seed.
  Windows windows(const Point& point);
  // Returns the loss by position, as the mean over the point's seeds, in the bins of position_bin_width.
  std::vector<double> position_losses(const Point& point);

 private:
  std::vector<std::string> varying_keys(const std::string& sweep);
  void read_folder(size_t folder, const ScoreQuery& query);
  void add_cell(size_t folder, int64_t sweep, int64_t number, const std::string& describing_sql);

  std::vector<Database*> databases_;
  std::vector<std::string> folder_names_;
  bool has_many_sweeps_ = false;
  std::string sweep_;
};

}  // namespace ropewalk
