#pragma once

#include "orchestrator/inputs/span_table.h"
#include "orchestrator/inputs/token_sources.h"
#include "schema/model/question.h"

namespace ropewalk {

// A trial of precision reads this many targets.
inline constexpr int64_t kTrialTokens = 4096;

// JobRows is the text of an evaluation that reads rows.
struct JobRows {
  int span = 0;
  RowsSize size;
};

// RowFile is what the helper has made of rows of prompts and answers.
struct RowFile {
  std::string name;
  // `digest` is of the rows as they were written and of their groups, but not of their tokens.
  std::string digest;
  // `trial` is a span of their first tokens.
  int trial = -1;
  // `prompts` has a hash of each row's prompt.
  std::vector<uint64_t> prompts;
  std::vector<std::string> notes, warnings;

  // Rows to train on are one `span`, and the longest has `longest` inputs.
  int span = -1;
  int64_t longest = 0;
  // Rows to evaluate are grouped by length.
  std::map<int64_t, JobRows> groups;

  // Returns the share of these rows whose prompt `trained` has too.
  double share_in(const RowFile& trained) const;
};

// RowFiles prepares each file of prompts and answers once for each way in which a sweep reads it.
class RowFiles {
 public:
  RowFiles(fs::path sweep_folder, TokenSources& sources, PretrainedModels& models, SpanTable& table)
      : sweep_folder_(std::move(sweep_folder)), sources_(sources), models_(models), table_(table) {}

  // Returns the rows of data.train to train on. If the task `prompts` has no eval.prompts, their last tenth
  // is held out.
  const RowFile& examples(const Cell& cell);
  // Returns the rows of eval.prompts, or else that last tenth.
  const RowFile& prompts(const Cell& cell);

 private:
  const RowFile& prepared(const Cell& cell, const Choice& paths, const CorpusListing& listing, Json request);

  fs::path sweep_folder_;
  TokenSources& sources_;
  PretrainedModels& models_;
  SpanTable& table_;
  std::map<std::string, CorpusListing> listings_;
  std::map<Json, RowFile> files_;
};

}  // namespace ropewalk
