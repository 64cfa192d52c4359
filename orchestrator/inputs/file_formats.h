#pragma once

#include <string>
#include <vector>

#include "schema/formats/corpus.h"

// Decides how each file of a corpus is read, and which are no data at all.
namespace ropewalk {

// FileFormat says how a file is read. The last two are token shards, which only a file's name can announce.
enum class FileFormat : uint8_t { kAuto, kText, kRaw, kJson, kCsv, kTsv, kParquet, kArrow, kBin, kNpy };
NLOHMANN_JSON_SERIALIZE_ENUM(FileFormat, {{FileFormat::kAuto, "auto"},
                                          {FileFormat::kText, "text"},
                                          {FileFormat::kRaw, "raw"},
                                          {FileFormat::kJson, "json"},
                                          {FileFormat::kCsv, "csv"},
                                          {FileFormat::kTsv, "tsv"},
                                          {FileFormat::kParquet, "parquet"},
                                          {FileFormat::kArrow, "arrow"},
                                          {FileFormat::kBin, "bin"},
                                          {FileFormat::kNpy, "npy"}})

inline bool has_rows(FileFormat format) {
  return format >= FileFormat::kJson && format <= FileFormat::kArrow;
}
inline bool is_shard(FileFormat format) { return format >= FileFormat::kBin; }

// FormatOptions holds the values of data.format and data.field.
struct FormatOptions {
  FileFormat format = FileFormat::kAuto;
  std::string field;
};

// Returns the format of each of `files`, which are all that one path, folder or glob names. A data set's
// README and metadata get none. Throws InputError for an archive or a pickle.
std::vector<std::optional<FileFormat>> formats_of(const std::vector<std::string>& files,
                                                  const FormatOptions& options);

// Says whether reading these files as text would give their bytes as they are, so that they can be used where
// they lie. the helper converts or refuses all others.
bool is_clean_text(const Corpus& files);

}  // namespace ropewalk
