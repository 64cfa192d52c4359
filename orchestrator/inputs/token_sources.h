#pragma once

#include <map>
#include <string>
#include <vector>

#include "orchestrator/inputs/corpus_files.h"
#include "orchestrator/inputs/pretrained_models.h"
#include "schema/formats/vocabulary.h"

namespace ropewalk {

// Tokenizer is what the planner knows of a value of data.tokenizer.
struct Tokenizer {
  // `path` and `digest` are those of tokenizer.json. Both are empty for `bytes`.
  std::string path;
  std::string digest;
  int64_t vocabulary = kByteVocabulary;
  // `bos` is -1 if the tokenizer adds none.
  int64_t bos = -1;
  Vocabulary pieces;
  // `pieces_file` is the file that `pieces` came from, which engines read too. It is empty for `bytes`.
  Corpus pieces_file;
  // These are the files beside it that name its chat template and its stop tokens.
  Corpus configs;

  // Returns all that the helper needs to word a prompt.
  Json as_request() const {
    return {{"tokenizer", path}, {"digest", digest}, {"bos", bos}, {"configs", configs}};
  }
};

// TokenSource is a corpus as tokens. Clean text is read as bytes where it lies, and anything else is
// converted once, in the cache.
struct TokenSource {
  // `originals` lists the files as the user named them.
  CorpusListing originals;
  const Tokenizer* tokenizer = nullptr;
  Corpus files;
  TextSpan whole;
  // `converted` is the cache's entry, and is empty where the originals are read as they are.
  fs::path converted;
  // Rows of prompts and answers are no text. Such a source has only its `originals` and its `tokenizer`.
  bool has_examples = false;

  bool has_shards() const;
  // These return the token at which each of the originals ends, and each document. A shard counts as one
  // document.
  std::vector<int64_t> file_ends() const { return ends("files"); }
  std::vector<int64_t> document_ends() const { return ends("documents"); }
  // Returns the span that joins these ranges of the corpus's tokens.
  TextSpan span_of(std::vector<TokenRange> ranges) const;

 private:
  std::vector<int64_t> ends(const char* name) const;
};

// TokenSources opens each tokenizer and each corpus of a sweep once.
class TokenSources {
 public:
  TokenSources(fs::path sweep_folder, PretrainedModels& models)
      : sweep_folder_(std::move(sweep_folder)), models_(models) {}

  const Tokenizer& tokenizer(const Cell& cell);
  // Returns the corpus under the cell's tokenizer. `paths` is the cell's data.train or data.eval.
  const TokenSource& source(const Cell& cell, const Choice& paths);
  // Refuses a data.field or data.token_bytes that no file so far had any use for.
  void check_options_are_used(const Cell& cell) const;

  // Returns a key that is the same for cells that read the same text, whatever their tokenizers.
  static std::string text_key(const Cell& cell, const Choice& paths);

 private:
  fs::path sweep_folder_;
  PretrainedModels& models_;
  std::map<std::string, Tokenizer> tokenizers_;
  std::map<std::string, TokenSource> sources_;
  bool has_rows_ = false;
  bool has_raw_shards_ = false;
};

}  // namespace ropewalk
