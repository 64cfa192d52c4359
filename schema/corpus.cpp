#include "schema/corpus.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "support/errors.h"
#include "support/sha256.h"

namespace ropewalk {

CorpusFile CorpusFile::stat(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail_with_errno("can't read {}", path.string());
  const auto nanoseconds = [](const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return {path.string(), status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

void read_span(const Corpus& corpus, const TextSpan& span,
               const std::function<void(std::string_view)>& take) {
  constexpr int64_t kBufferBytes = 1 << 20;
  const int64_t begin = span.begin * span.token_bytes;
  const int64_t end = span.end * span.token_bytes;
  std::string buffer(std::min(end - begin, kBufferBytes), '\0');
  int64_t file_begin = 0;
  for (const CorpusFile& file : corpus) {
    int64_t at = std::max<int64_t>(begin - file_begin, 0);
    const int64_t stop = std::min(end - file_begin, file.size);
    file_begin += file.size;
    if (at >= stop) continue;
    const Descriptor input(file.path, O_RDONLY);
    while (at < stop) {
      const ssize_t size = pread(input.number(), buffer.data(), std::min(stop - at, kBufferBytes), at);
      if (size < 0) fail_with_errno("can't read {}", file.path);
      if (size == 0) fail("{} has become shorter since the sweep was planned", file.path);
      take({buffer.data(), static_cast<size_t>(size)});
      at += size;
    }
  }
}

std::string digest_of(const Corpus& corpus, const TextSpan& span) {
  Sha256 hash;
  read_span(corpus, span, [&](std::string_view bytes) { hash.add(bytes); });
  return hash.finish();
}

}  // namespace ropewalk
