#pragma once

#include "schema/model/encoding_spec.h"

namespace ropewalk::position {

// FIRE (Li et al. 2024) adds a small network's output for the distance, measured against the query's
// position.
struct Fire : EncodingSpec {
  // clang-format off
  static std::vector<Setting> settings() {
    return {
      {.key = "position.fire_threshold", .derived_default = "a quarter of train.length", .minimum = 1, .maximum = kMaxLength,
       .applies_when = {encoding_is({"fire"})}, .help = "Where FIRE's learned threshold starts.",
       .derive = [](const Lookup& cell) { return std::max<int64_t>(trained_length(cell) / 4, 1); }},
    };
  }
  // clang-format on

  Fire(const Settings& settings, const ModelShape& /*shape*/)
      : first_threshold(settings.number("position.fire_threshold")) {}

  static constexpr int64_t kHiddenUnits = 32;

  static int64_t parameters(const ModelShape& shape) {
    return shape.layers * (2 + 2 * kHiddenUnits + (kHiddenUnits + 1) * shape.heads);
  }
  static std::optional<int64_t> fused_channels(const ModelShape& /*shape*/) { return std::nullopt; }
  static AttentionTerms attention_terms(int64_t /*length*/, Precision /*precision*/) {
    return AttentionTerms::kInKernel;
  }
  static constexpr int64_t kFloatsPerPair = kHiddenUnits + 8;

  double first_threshold;
};

}  // namespace ropewalk::position
