#pragma once

#include "schema/model/encoding_spec.h"

namespace ropewalk::position {

// ALiBi (Press et al. 2022) subtracts the distance from each logit, times a fixed slope for each head.
struct Alibi : EncodingSpec {
  Alibi(const Settings& /*settings*/, const ModelShape& shape) : is_rounded(shape.rounds_alibi) {}

  AttentionTerms attention_terms(int64_t /*length*/, Precision /*precision*/) const {
    return is_rounded ? AttentionTerms::kInKernel : AttentionTerms::kByDistance;
  }

  static std::optional<int64_t> fused_channels(const ModelShape& shape) {
    return channels_for_sums(shape.heads / shape.kv_heads);
  }

  // Falcon's bias is rounded, and so depends on more than the distance.
  bool is_rounded;
};

}  // namespace ropewalk::position
