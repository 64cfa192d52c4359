#pragma once

#include <string>

#include "orchestrator/sweep/yaml_tree.h"
#include "schema/formats/corpus.h"
#include "support/process.h"

// What is costly to work out is kept in the user's cache folder, by the names, sizes and times of its files.
namespace ropewalk {

// Returns Ropewalk's folder under $XDG_CACHE_HOME, or else under ~/.cache.
fs::path cache_folder();

// Returns a key that names these files as they are now.
std::string corpus_key(const Corpus& corpus);
// Returns the span that covers all of `corpus`.
TextSpan whole_span(const Corpus& corpus, int64_t token_bytes = 1);

std::string cached_digest(const Corpus& corpus, const TextSpan& span);

// Returns the answer to a question that takes reading the whole span, and calls `work_out` only if the cache
// has no sound one.
std::string remembered(const std::string& question, const Corpus& corpus, const TextSpan& span,
                       const std::function<std::string()>& work_out);

// Prepared is the result of a step of the helper: its folder in the cache, and its answer.
struct Prepared {
  fs::path folder;
  Json answer;
};

// Runs a step of the helper, unless the cache holds its result whole. `doing` is shown while it runs, and
// `origin` is blamed if it fails.
Prepared prepare(const Json& request, const std::string& doing, const Origin& origin);

// Runs a step of the helper without the cache, and returns its answer. It is for a result that is private or
// not worth keeping. Any files that it writes go into `folder`.
Json ask_helper(const Json& request, const fs::path& folder = ScratchFolder().path);

// Returns how to start the helper, the part of the Python package that the programs call.
ChildOptions helper_command(const std::vector<std::string>& arguments);
// Returns the reason that a helper which failed gives in its `output`.
std::string helper_failure(const std::string& output);

// HubFiles says how much of a model is downloaded.
enum class HubFiles : uint8_t { kTokenizer, kConfig, kAll };

// Returns the path `name` if it exists, or else takes `name` for a hub id and returns its folder, which is
// downloaded once.
fs::path local_or_hub(const std::string& name, const fs::path& relative_to, HubFiles wanted,
                      const Origin& origin);

// Returns the absolute path, with `~/` expanded and `..` resolved as the kernel would. The other parts keep
// their names, because those order the files.
fs::path absolute_path(const std::string& written, const fs::path& relative_to);

}  // namespace ropewalk
