// The user's cache: answers that take reading a whole corpus, and the results of the steps of the helper.
#include "orchestrator/inputs/cache.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "orchestrator/embedded.h"
#include "support/build_info.h"
#include "support/clock.h"
#include "support/process.h"
#include "support/secrets.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

std::string python() {
  if (const std::optional<std::string> chosen = environment_variable("ROPEWALK_PYTHON")) return *chosen;
  // A conda environment's Python comes first, then the one we were built with, which a package's host may
  // lack.
  for (const fs::path& path : {program_folder() / "python3", fs::path(kPython)}) {
    if (std::error_code unreadable; fs::exists(path, unreadable)) return path;
  }
  return "python3";
}

// Throws InputError with the helper's reason.
void run_helper(const Json& request, const fs::path& folder) {
  // The request may hold a password, so it stays out of the cache, which a group may share.
  const ScratchFolder scratch;
  write_file(scratch.path / "request.json", to_text(request));
  const CommandResult result = run_command(helper_command({scratch.path / "request.json", folder}), INFINITY);
  if (result.succeeded) return;
  fail<InputError>("{}", helper_failure(result.output));
}

// Lists the size, time and digest that each of an entry's files had when it was written.
constexpr const char* kManifest = "manifest.json";

void write_manifest(const fs::path& folder) {
  Json manifest;
  for (const fs::directory_entry& written : fs::recursive_directory_iterator(folder)) {
    sync_path(written);
    if (!written.is_regular_file()) continue;
    const CorpusFile file = CorpusFile::stat(written);
    manifest[written.path().lexically_relative(folder)] = {file.size, file.modified_nanoseconds,
                                                           digest_of({file}, whole_span({file}))};
  }
  write_file(folder / kManifest, to_text(manifest));
}

// Clusters purge old files, disks fill up, and people delete things. An answer's `sizes` are of files that it
// points to outside the entry.
bool is_whole(const fs::path& entry) try {
  const Json manifest = from_text(read_file(entry / kManifest).value_or(""));
  for (const auto& [name, recorded] : manifest.items()) {
    const CorpusFile file = CorpusFile::stat(entry / name);
    if (file.size != recorded.at(0) ||
        (file.modified_nanoseconds != recorded.at(1) &&
         cached_digest({file}, whole_span({file})) != recorded.at(2).get<std::string>()))
      return false;
  }
  const Json sizes = from_text(read_file(entry / "answer.json").value_or("")).value("sizes", Json::object());
  return std::ranges::all_of(
      sizes.items(), [](const auto& file) { return CorpusFile::stat(file.key()).size == file.value(); });
} catch (const Json::exception&) {
  return false;
} catch (const std::system_error&) {
  return false;
}

void run_step(Json request, const fs::path& entry, const Origin& origin) {
  fs::create_directories(entry.parent_path());
  const ScratchFolder scratch(entry.parent_path());
  // The scratch folder is private, and this one gets the permissions that the umask allows.
  const fs::path partial = scratch.path / "new";
  fs::create_directory(partial);
  if (fs::exists(entry)) request["previous"] = entry;
  try {
    run_helper(request, partial);
  } catch (const InputError& error) {
    refuse(origin, "{}", error.what());
  }
  write_manifest(partial);
  // If another process got there first, its result is the same, and may be in use.
  if (is_whole(entry)) return;
  std::error_code absent_or_raced;
  fs::rename(entry, scratch.path / "damaged", absent_or_raced);
  if (rename(partial.c_str(), entry.c_str()) != 0 && !is_whole(entry))
    fail_with_errno("can't replace {}", entry.string());
}

}  // namespace

ChildOptions helper_command(const std::vector<std::string>& arguments) {
  ChildOptions options{{python(), "-B", shared_folder() / "python/helper.py"},
                       {{"HF_HUB_DISABLE_PROGRESS_BARS", "1"}}};
  options.arguments.insert(options.arguments.end(), arguments.begin(), arguments.end());
  return options;
}

std::string helper_failure(const std::string& output) {
  constexpr std::string_view kFailure = "failed: ";
  const size_t at = output.rfind("\n" + std::string(kFailure));
  std::string reason = output.substr(at == std::string::npos ? 0 : at + 1);
  if (reason.starts_with(kFailure)) reason.erase(0, kFailure.size());
  return reason.substr(0, reason.find_last_not_of('\n') + 1);
}

std::string remembered(const std::string& question, const Corpus& corpus, const TextSpan& span,
                       const std::function<std::string()>& work_out) {
  constexpr int64_t kWorthCaching = 4 << 20;
  constexpr int64_t kWorthMentioning = 1 << 30;
  const int64_t bytes = span.size() * span.token_bytes;
  if (bytes < kWorthCaching) return work_out();
  const fs::path entry =
      cache_folder() / "answers" / sha256(to_text({span.corpus, span.token_bytes, span.ranges(), question}));
  // An entry is the answer's digest and then the answer, so one that is cut short is noticed.
  constexpr size_t kDigestLetters = 64;
  if (const std::string known = read_file(entry).value_or("");
      known.size() >= kDigestLetters && known.starts_with(sha256(known.substr(kDigestLetters))))
    return known.substr(kDigestLetters);

  // A second write within the same tick of the file system's clock would go unseen, so let that tick pass.
  const int64_t newest = std::ranges::max(corpus, {}, &CorpusFile::changed_nanoseconds).changed_nanoseconds;
  sleep_seconds(std::clamp(1e-9 * static_cast<double>(newest) + 1 - unix_seconds(), 0.0, 1.0));
  if (bytes > kWorthMentioning) fmt::print(stderr, "Reading {} GiB, once\n", bytes >> 30);
  std::string answer = work_out();
  for (const CorpusFile& file : corpus) {
    if (CorpusFile::stat(file.path) != file) fail<InputError>("{} is being written to", file.path);
  }
  try {
    fs::create_directories(entry.parent_path());
    write_file(entry, sha256(answer) + answer);
  } catch (const std::system_error& error) {
    fmt::print(stderr, "It will be read again next time: {}\n", error.what());
  }
  return answer;
}

fs::path cache_folder() {
  const fs::path home = environment_variable("HOME").value_or(".");
  return fs::absolute(environment_variable("XDG_CACHE_HOME").value_or(home / ".cache")) / "ropewalk";
}

std::string corpus_key(const Corpus& corpus) { return sha256(to_binary(corpus)).substr(0, 32); }

TextSpan whole_span(const Corpus& corpus, int64_t token_bytes) {
  TextSpan span{.corpus = corpus_key(corpus), .token_bytes = token_bytes};
  for (const CorpusFile& file : corpus) span.end += file.size / token_bytes;
  return span;
}

std::string cached_digest(const Corpus& corpus, const TextSpan& span) {
  return remembered("digest", corpus, span, [&] { return digest_of(corpus, span); });
}

Prepared prepare(const Json& request, const std::string& doing, const Origin& origin) {
  // When a step comes to give another result, its request gets a new "version".
  const fs::path entry = cache_folder() / "prepared" / sha256(to_text({1, request})).substr(0, 32);
  if (!is_whole(entry)) {
    if (!doing.empty()) fmt::print(stderr, "{}\n", without_secrets(doing));
    run_step(request, entry, origin);
  }
  return {entry, from_text(read_file(entry / "answer.json").value_or(""))};
}

Json ask_helper(const Json& request, const fs::path& folder) {
  run_helper(request, folder);
  return from_text(read_file(folder / "answer.json").value_or(""));
}

fs::path local_or_hub(const std::string& name, const fs::path& relative_to, HubFiles wanted,
                      const Origin& origin) {
  static const std::regex hub_id(R"(\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?)");
  fs::path path = absolute_path(name, relative_to);
  if (fs::exists(path)) return path;
  if (name.size() > 300 || !std::regex_match(name, hub_id))
    refuse(origin, "there is nothing at {}", path.string());
  Json request = {{"step", "fetch"}, {"id", name}, {"weights", wanted == HubFiles::kAll}};
  if (wanted == HubFiles::kConfig) request["only"] = "config.json";
  return prepare(request, fmt::format("There is no {}. Fetching {} from the hub", path.string(), name),
                 origin)
      .answer.at("path")
      .get<std::string>();
}

fs::path absolute_path(const std::string& written, const fs::path& relative_to) {
  const std::optional<std::string> home = environment_variable("HOME");
  fs::path result;
  for (const fs::path& part :
       home&& written.starts_with("~/") ? fs::path(*home + written.substr(1)) : relative_to / written) {
    if (part == "..") {
      result = fs::weakly_canonical(result).parent_path();
    } else if (part != "." && !part.empty()) {
      result /= part;
    }
  }
  return result;
}

}  // namespace ropewalk
