#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "orchestrator/inputs/documents.h"
#include "orchestrator/inputs/evaluator.h"
#include "orchestrator/inputs/sampling.h"

namespace ropewalk {

// Texts finds the spans of text that each cell trains and is evaluated on. The costly passes over the
// training text come last, so most mistakes are found at once, however large the corpus.
class Texts : public SpanTable {
 public:
  Texts(const fs::path& sweep_folder, PretrainedModels& models, DerivedChoices& derived)
      : sources_(sweep_folder, models),
        rows_(sweep_folder, sources_, models, *this),
        models_(models),
        derived_(derived) {}

  // Finds the spans, and fills in the cells' settings that depend on their text. Refuses text that is
  // missing, too short, beyond the model's vocabulary, or both trained and evaluated on.
  void find(std::vector<Cell>& cells);
  // Does the same for an estimate, with spans that have a size and no files.
  void assume(std::vector<Cell>& cells);

  // Use is what one cell reads. Each number is an index into `spans`, or -1.
  struct Use {
    int train = -1;
    int eval = -1;
    // `weights` is a pretrained model's files, and `trial` is the text that its precision is tried on.
    int weights = -1;
    int trial = -1;
    const Tokenizer* tokenizer = nullptr;
    // `warnings` says what could mislead about the cell's results.
    std::vector<std::string> warnings;
    // For the task `prompts`, these are the rows of each length.
    std::map<int64_t, JobRows> groups;
    // It is null unless the task is long_ppl.
    const Evaluator* evaluator = nullptr;
  };

  // `uses` has one entry for each cell.
  std::vector<Use> uses;
  // `notes` says which files are read, and which share of them is scored.
  std::vector<std::string> notes;

 private:
  // Sample is shared by the cells that score the same bytes.
  struct Sample {
    SampleOptions options;
    std::vector<EvalText> texts;
    std::string name;
    Origin origin;
  };
  // Scored is a sample under one tokenizer.
  struct Scored {
    const TokenSource* source = nullptr;
    int span = 0;
    int64_t tokens = 0;
    int64_t bytes = 0;
    // `segment` is null where the text is one segment.
    const Choice* segment = nullptr;
    std::string warning;
  };
  // Reading is a cell's text, until its sample has been chosen.
  struct Reading {
    const Sample* sample = nullptr;
    EvalText evaluated;
    // The model learns from either of these, or from neither.
    const TokenSource* trained = nullptr;
    const RowFile* examples = nullptr;
    const RowFile* prompts = nullptr;
  };

  // Returns all of a text that `is_separate` from the training text, and otherwise its last 10%.
  static EvalText scored_part(const TokenSource& source, bool is_separate) {
    return {&source, {is_separate ? 0 : source.whole.end * 9 / 10, source.whole.end}};
  }
  Reading add_to_sample(const Cell& cell);
  Use make_problems(const Cell& cell);
  void find_prompts(Cell& cell, Reading& reading, Use& use);
  void find_examples(Cell& cell, Reading& reading, Use& use);
  void find_training_text(Cell& cell, Reading& reading, Use& use);
  void set_scored_text(Cell& cell, const Reading& reading, Use& use);
  void choose(const Sample& sample);
  void set_vocabulary(Cell& cell, const Tokenizer& tokenizer);
  void set_scored(Cell& cell, const Scored& scored);
  void check_ids(const Cell& cell, const TokenSource& source, int span);
  void check_overlap(const Cell& cell, const Reading& reading, const Scored& scored, Use& use);
  void check_shared_prompts(const Cell& cell, const Reading& reading, Use& use);
  void check_apart_from_test(const Cell& cell, const Reading& reading);
  void judge_overlap(const Cell& cell, const std::string& name, double share, bool is_leak, Use& use);
  void set_documents(Cell& cell, const TokenSource& source);
  void add_note(const std::string& note);

  TokenSources sources_;
  RowFiles rows_;
  PretrainedModels& models_;
  DerivedChoices& derived_;
  std::map<std::string, Evaluator> evaluators_;
  std::map<std::pair<const RowFile*, const RowFile*>, double> shared_prompts_;
  std::map<std::string, Sample> samples_;
  std::map<std::pair<const Sample*, const TokenSource*>, Scored> scored_;
  std::map<const PretrainedModel*, int> weights_;
  std::map<const Tokenizer*, const Choice*> vocabulary_files_;
  std::set<std::pair<const TokenSource*, const TokenSource*>> disjoint_;
  std::set<std::pair<const void*, const void*>> apart_from_test_;
  std::set<const TokenSource*> described_;
  std::map<const TokenSource*, DocumentEnds> documents_;
  bool masks_documents_ = false;
  // The first is keyed by span, and the second by training span and evaluation span.
  std::map<int, int64_t> largest_ids_;
  std::map<std::pair<int, int>, std::pair<double, bool>> overlaps_;
};

}  // namespace ropewalk
