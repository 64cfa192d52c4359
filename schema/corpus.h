#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/json.h"

namespace ropewalk {

// A file as it was when the sweep was planned. While these fields stay the same, so does its content.
struct CorpusFile {
  std::string path;
  int64_t size = 0;
  int64_t modified_nanoseconds = 0;
  // Unlike the modification time, no program can set this one back.
  int64_t changed_nanoseconds = 0;

  static CorpusFile stat(const fs::path& path);
  bool operator==(const CorpusFile&) const = default;
};
ROPEWALK_JSON(CorpusFile, path, size, modified_nanoseconds, changed_nanoseconds)

// Files joined into one text. None of them is empty.
using Corpus = std::vector<CorpusFile>;

// The tokens [begin, end) of a corpus. Only `digest` enters a job's name.
struct TextSpan {
  std::string corpus;
  int64_t begin = 0;
  int64_t end = 0;
  std::string digest;
  int64_t token_bytes = 1;

  int64_t size() const { return end - begin; }
};
ROPEWALK_JSON(TextSpan, corpus, begin, end, digest, token_bytes)

// Hands over a span's bytes piece by piece, in constant memory.
void read_span(const Corpus& corpus, const TextSpan& span, const std::function<void(std::string_view)>& take);
// Their SHA-256.
std::string digest_of(const Corpus& corpus, const TextSpan& span);

}  // namespace ropewalk
