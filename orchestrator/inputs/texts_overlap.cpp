// The part of Texts that judges how much of what is scored is also trained on.
#include "orchestrator/inputs/overlap.h"
#include "orchestrator/inputs/texts.h"
#include "orchestrator/sweep/cell_defaults.h"

namespace ropewalk {
namespace {

// These are shares of the scored text that stand in the training text. An honest split of a manual reaches
// the first.
constexpr double kOverlapToWarnOf = 0.1;
constexpr double kOverlapToRefuse = 0.3;
constexpr int64_t kTellingSampleBytes = 32768;

}  // namespace

void Texts::check_shared_prompts(const Cell& cell, const Reading& reading, Use& use) {
  const auto [entry, is_unknown] = shared_prompts_.try_emplace({reading.prompts, reading.examples});
  if (is_unknown) entry->second = reading.prompts->share_in(*reading.examples);
  judge_overlap(cell, reading.prompts->name, entry->second, entry->second >= kOverlapToRefuse, use);
}

void Texts::check_overlap(const Cell& cell, const Reading& reading, const Scored& scored, Use& use) {
  const auto share_of = [&](const TextSpan& span) {
    return share_trained_on({*scored.source, span}, {*reading.trained, spans[use.train]},
                            static_cast<double>(scored.bytes) / static_cast<double>(scored.tokens));
  };
  const auto [entry, is_new] = overlaps_.try_emplace({use.train, use.eval});
  if (is_new) {
    const double of_sample = share_of(spans[use.eval]);
    // A small sample of an honest split may fall on boilerplate, so the whole text must bear it out.
    const bool is_leak = of_sample >= kOverlapToRefuse &&
                         (scored.bytes >= kTellingSampleBytes ||
                          share_of(scored.source->span_of({reading.evaluated.tokens})) >= kOverlapToRefuse);
    entry->second = {of_sample, is_leak};
  }
  const auto [share, is_leak] = entry->second;
  if (is_new || share >= kOverlapToWarnOf) judge_overlap(cell, reading.sample->name, share, is_leak, use);
}

void Texts::check_apart_from_test(const Cell& cell, const Reading& reading) {
  Cell tested = cell;
  tested.set("eval.is_validation", nullptr);
  double share = 0;
  if (cell.value("eval.is_validation") == "rows") {
    const RowFile& rows = rows_.prompts(tested);
    if (apart_from_test_.emplace(reading.prompts, &rows).second) share = reading.prompts->share_in(rows);
  } else if (const Choice* separate = cell.find("data.eval"); reading.sample != nullptr) {
    const TokenSource& source =
        sources_.source(tested, separate != nullptr ? *separate : *cell.find("data.train"));
    const Scored& scored = scored_.at({reading.sample, reading.evaluated.source});
    if (!apart_from_test_.emplace(&scored, &source).second) return;
    share = share_trained_on({*scored.source, spans[scored.span]},
                             {source, source.span_of({scored_part(source, separate != nullptr).tokens})},
                             static_cast<double>(scored.bytes) / static_cast<double>(scored.tokens));
  }
  if (share >= kOverlapToRefuse)
    refuse(cell.origin({"select.data"}),
           "{:.0f}% of select.data also appears in the test data, so the choice would be made on that",
           100 * share);
}

void Texts::judge_overlap(const Cell& cell, const std::string& name, double share, bool is_leak, Use& use) {
  const std::string finding =
      fmt::format("{:.1f}% of what is scored of {} also appears in data.train", 100 * share, name);
  if (is_leak && cell.value("data.allow_overlap") == false) {
    refuse(cell.origin({use.groups.empty() ? scored_text_key(cell) : "eval.prompts", "data.train"}),
           "{}, and is also trained on. Remove the copies, or to study memorisation set data.allow_overlap",
           finding);
  }
  if (share >= kOverlapToWarnOf) {
    use.warnings.push_back(finding);
  } else {
    add_note(finding);
  }
}

}  // namespace ropewalk
