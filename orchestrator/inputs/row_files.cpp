#include "orchestrator/inputs/row_files.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_set>

namespace ropewalk {
namespace {

constexpr int64_t kWordBytes = 4;

// Returns eval.lengths as the user wrote it, or nothing if that was left out. `exclude` must not move rows
// into another group.
std::set<int64_t> written_lengths(const Cell& cell) {
  if (!cell.find("eval.lengths")->key_origin) return {};
  std::set<int64_t> lengths = cell.value("eval.lengths");
  if (const Choice* excluded = cell.find("eval.lengths_excluded"))
    lengths.merge(excluded->value.get<std::set<int64_t>>());
  return lengths;
}

}  // namespace

double RowFile::share_in(const RowFile& trained) const {
  const std::unordered_set known(trained.prompts.begin(), trained.prompts.end());
  const auto count = std::ranges::count_if(prompts, [&](uint64_t prompt) { return known.contains(prompt); });
  return static_cast<double>(count) / static_cast<double>(prompts.size());
}

const RowFile& RowFiles::examples(const Cell& cell) {
  const Choice& paths = *cell.find("data.train");
  const bool holds_out = cell.find("eval.prompts_digest") != nullptr && cell.find("eval.prompts") == nullptr;
  return prepared(cell, paths, sources_.source(cell, paths).originals,
                  {{"step", "examples"}, {"part", holds_out ? "trained" : "all"}});
}

const RowFile& RowFiles::prompts(const Cell& cell) {
  const Lookup lookup = cell.lookup();
  const Choice* own = cell.find(lookup("eval.is_validation") == "rows" ? "select.data" : "eval.prompts");
  const Json request = {{"step", "prompts"},
                        {"part", own != nullptr ? "all" : "held_out"},
                        {"lengths", written_lengths(cell)},
                        {"scorer", lookup("eval.scorer")},
                        {"max_new_tokens", lookup("eval.max_new_tokens")},
                        {"stop", lookup("eval.stop")}};
  if (own != nullptr) {
    if (!listings_.contains(own->json))
      listings_[own->json] = find_corpus(*own, sweep_folder_, {FileFormat::kAuto, "prompt"});
    return prepared(cell, *own, listings_[own->json], request);
  }
  const Choice& trained = *cell.find("data.train");
  const TokenSource& source = sources_.source(cell, trained);
  if (!source.has_examples)
    refuse(cell.origin({"eval.tasks"}), "the task prompts needs eval.prompts, since data.train is text");
  return prepared(cell, trained, source.originals, request);
}

const RowFile& RowFiles::prepared(const Cell& cell, const Choice& paths, const CorpusListing& listing,
                                  Json request) {
  const Tokenizer& tokenizer = sources_.tokenizer(cell);
  const PretrainedModel* model = models_.of(cell);
  const Choice* chat = cell.find("eval.chat");
  request.update(tokenizer.as_request());
  request.update(
      {{"files", listing.files},
       {"formats", listing.formats},
       {"vocabulary", model != nullptr ? model->config.architecture.vocabulary : tokenizer.vocabulary},
       {"chat", chat != nullptr ? chat->value : "auto"},
       {"trial_tokens", kTrialTokens + 1}});
  const auto [entry, is_new] = files_.try_emplace(request);
  RowFile& file = entry->second;
  if (!is_new) return file;
  const auto [folder, answer] =
      prepare(request, fmt::format("Reading the rows of {}, once", to_label(paths.value)), paths.origin);
  const auto span_of = [&](const std::string& name, int64_t token_bytes) {
    return table_.intern_whole({CorpusFile::stat(folder / name)}, token_bytes);
  };
  file.name = (request["part"] == "held_out" ? "the last 10% of " : "") + to_label(paths.value);
  file.digest = answer.at("digest");
  file.trial = span_of("trial", kWordBytes);
  const std::string hashes = read_file(folder / "hashes").value_or("");
  file.prompts.resize(hashes.size() / sizeof(uint64_t));
  std::memcpy(file.prompts.data(), hashes.data(), hashes.size());
  for (const std::string note : answer.at("notes")) file.notes.push_back(file.name + " " + note);
  for (const std::string warning : answer.at("warnings")) file.warnings.push_back(file.name + " " + warning);
  if (request["step"] == "examples") {
    file.span = span_of("examples", kWordBytes);
    file.longest = answer.at("longest");
    return file;
  }
  for (const auto& [length, size] : answer.at("groups").items())
    file.groups[std::stoll(length)] = {span_of(length, 1), size};
  return file;
}

}  // namespace ropewalk
