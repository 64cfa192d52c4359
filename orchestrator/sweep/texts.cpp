#include "orchestrator/sweep/texts.h"

#include <algorithm>

#include "orchestrator/sweep/corpus_files.h"
#include "support/clock.h"
#include "support/process.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

constexpr int64_t kMaxWindows = 1'000'000;

fs::path cache_folder() {
  const fs::path home = environment_variable("HOME").value_or(".");
  return fs::path(environment_variable("XDG_CACHE_HOME").value_or(home / ".cache")) / "ropewalk";
}

std::string cached_digest(const Corpus& corpus, const TextSpan& span) {
  constexpr int64_t kWorthCaching = 4 << 20;
  constexpr int64_t kWorthMentioning = 1 << 30;
  if (span.size() < kWorthCaching) return digest_of(corpus, span.begin, span.end);
  const fs::path entry =
      cache_folder() / "digests" / fmt::format("{}-{}-{}", span.corpus, span.begin, span.end);
  if (const std::optional<std::string> known = read_file(entry)) return *known;

  // A second write within the same tick of the file system's clock would go unseen, so let that tick pass.
  const double newest =
      1e-9 *
      static_cast<double>(std::ranges::max(corpus, {}, &CorpusFile::changed_nanoseconds).changed_nanoseconds);
  sleep_seconds(std::clamp(newest + 1 - unix_seconds(), 0.0, 1.0));
  if (span.size() > kWorthMentioning) fmt::print(stderr, "Hashing {} GiB of text, once\n", span.size() >> 30);
  std::string digest = digest_of(corpus, span.begin, span.end);
  for (const CorpusFile& file : corpus) {
    if (CorpusFile::stat(file.path) != file) fail<InputError>("{} is being written to", file.path);
  }
  try {
    fs::create_directories(entry.parent_path());
    write_file(entry, digest);
  } catch (const std::system_error& error) {
    fmt::print(stderr, "The text will be hashed again next time: {}\n", error.what());
  }
  return digest;
}

// The part of the evaluation text that is scored.
TextSpan scored_part(const Cell& cell, TextSpan text, const std::string& description) {
  const Json& lengths = cell.value("eval.lengths");
  const bool is_all = cell.value("eval.tokens") == "all";
  const int64_t tokens =
      is_all ? std::max<int64_t>(text.size() - 1, lengths.back()) : cell.integer("eval.tokens");
  if (lengths.back() > tokens) {
    refuse(cell.origin({"eval.lengths", "eval.tokens"}), "the length {} is above eval.tokens ({})",
           to_label(lengths.back()), tokens);
  }
  if (text.size() <= tokens) {
    refuse(cell.origin({"data.eval", "data.train"}),
           "the corpus is too short: {} has {} tokens, and scoring {} takes one more. Give more text, or "
           "lower {}",
           description, text.size(), tokens, lengths.back() == tokens ? "eval.lengths" : "eval.tokens");
  }
  if (tokens / lengths.front().get<int64_t>() > kMaxWindows) {
    refuse(cell.origin({"eval.tokens", "eval.lengths"}),
           "{} tokens at length {} are more than {} windows: lower eval.tokens", tokens,
           to_label(lengths.front()), kMaxWindows);
  }
  text.end = text.begin + tokens + 1;
  return text;
}

}  // namespace

const TextSpan& Texts::whole(const Choice& paths) {
  if (const auto known = wholes_.find(paths.json); known != wholes_.end()) return known->second;
  Corpus corpus = find_corpus(paths, sweep_folder_);
  TextSpan span{.corpus = sha256(to_binary(corpus)).substr(0, 32)};
  for (const CorpusFile& file : corpus) span.end += file.size;
  corpora[span.corpus] = std::move(corpus);
  return wholes_[paths.json] = span;
}

int Texts::intern(const TextSpan& span) {
  const auto [entry, is_new] = indices_.try_emplace({span.corpus, span.begin, span.end}, spans.size());
  if (is_new) spans.push_back(span);
  return entry->second;
}

Texts::Use Texts::use(const Cell& cell) {
  TextSpan train = whole(*cell.find("data.train"));
  const Choice* separate = cell.find("data.eval");
  TextSpan eval = separate != nullptr ? whole(*separate) : train;
  if (separate == nullptr) {
    eval.begin = train.end = train.end * 9 / 10;
  } else if (disjoint_.emplace(train.corpus, eval.corpus).second) {
    if (const auto shared = find_shared_file(corpora.at(train.corpus), corpora.at(eval.corpus))) {
      refuse(separate->origin, "{} is in data.eval and is also trained on", *shared);
    }
  }
  if (train.size() <= cell.integer("train.length")) {
    refuse(cell.origin({"data.train"}),
           "the corpus is too short: it has {} tokens to train on, and train.length is {}", train.size(),
           cell.integer("train.length"));
  }
  return {intern(train),
          intern(scored_part(cell, eval, separate != nullptr ? "data.eval" : "the last 10% of data.train"))};
}

void Texts::compute_digests() {
  for (TextSpan& span : spans) span.digest = cached_digest(corpora.at(span.corpus), span);
}

}  // namespace ropewalk
