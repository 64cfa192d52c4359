#pragma once

#include "schema/model/encoding_spec.h"

namespace ropewalk::position {

// The Forgetting Transformer (Lin et al. 2025) gives each token a learned gate, which fades the keys before
// it.
struct Fox : EncodingSpec {
  // clang-format off
  static std::vector<Setting> settings() {
    return {
      {.key = "position.fox_bias", .type = kNumber, .default_value = 0.0, .minimum = -10, .maximum = 20,
       .applies_when = {encoding_is({"fox"})},
       .help = "The bias that FoX's gates begin with. At 0, as in the paper, each token halves the weight of those before it."},
    };
  }
  // clang-format on

  Fox(const Settings& settings, const ModelShape& /*shape*/)
      : initial_bias(settings.number("position.fox_bias")) {}

  static int64_t parameters(const ModelShape& shape) { return shape.layers * (shape.dim + 1) * shape.heads; }
  static std::optional<int64_t> fused_channels(const ModelShape& shape) {
    return channels_for_sums(shape.heads / shape.kv_heads);
  }
  static AttentionTerms attention_terms(int64_t /*length*/, Precision /*precision*/) {
    return AttentionTerms::kInKernel;
  }

  double initial_bias;
};

}  // namespace ropewalk::position
