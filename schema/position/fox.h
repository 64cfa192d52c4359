#pragma once

#include "schema/model/encoding_spec.h"

namespace ropewalk::position {

// The Forgetting Transformer (Lin et al. 2025) gives each token a learned gate, which fades the keys before
// it.
struct Fox : EncodingSpec {
  using EncodingSpec::EncodingSpec;

  static int64_t parameters(const ModelShape& shape) { return shape.layers * (shape.dim + 1) * shape.heads; }
  static std::optional<int64_t> fused_channels(const ModelShape& shape) {
    return channels_for_sums(shape.heads / shape.kv_heads);
  }
  static AttentionTerms attention_terms(int64_t /*length*/, Precision /*precision*/) {
    return AttentionTerms::kInKernel;
  }
};

}  // namespace ropewalk::position
