// How the engine goes about a pass. The engine acts on these functions and the memory estimate reads them, so
// the two can't drift apart.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace ropewalk {

// AttentionTerms says what a position method adds to attention, beyond rotating queries and keys.
enum class AttentionTerms : uint8_t {
  kByDistance,  // Nothing, or a bias that depends only on the distance.
  kByPair,      // Other terms for each query and key, as Shaw's and ReRoPE's are.
  kInKernel,    // A bias for each query and key that our CPU kernel computes, as FIRE's and FoX's are.
  kBlockBias,   // Any other bias that is computed for each block of queries.
};

enum class AttentionKind : uint8_t {
  kTiled,    // Our CPU kernel, which keeps no weights for the backward pass.
  kFused,    // A composition of that kernel, or of LibTorch's CUDA kernels. It keeps none either.
  kBlocked,  // Plain tensor operations on a block of queries at a time. They serve every method.
};

// The fused kernels take heads whose width is a multiple of this, up to the largest.
inline constexpr int64_t kChannelAlignment = 8;
inline constexpr int64_t kMostFusedChannels = 256;

constexpr int64_t aligned_channels(int64_t channels) {
  return (channels + kChannelAlignment - 1) / kChannelAlignment * kChannelAlignment;
}

// Returns the channels that a bias of the query's sum less the key's takes, where `group` heads share a key.
constexpr int64_t channels_for_sums(int64_t group) { return 3 * group + 1; }

// Returns the fastest way that can compute such attention. `fused_channels` is how many channels the fused
// kernels need beside a head's own, and is empty if they can't serve the method.
constexpr AttentionKind attention_kind(AttentionTerms terms, std::optional<int64_t> fused_channels,
                                       bool has_cap, int64_t head_dim, bool on_gpu) {
  if (!on_gpu && (terms == AttentionTerms::kByDistance || terms == AttentionTerms::kInKernel))
    return AttentionKind::kTiled;
  const bool can_fuse = fused_channels && !has_cap && head_dim + *fused_channels <= kMostFusedChannels;
  return can_fuse ? AttentionKind::kFused : AttentionKind::kBlocked;
}

// Says whether kBlocked computes each block again in the backward pass, rather than keep its weights. A GPU
// is short of memory, and a CPU of time unless it is under activation checkpointing.
constexpr bool recomputes_blocks(bool on_gpu, bool is_checkpointing) { return on_gpu || is_checkpointing; }

// Returns how many queries kBlocked takes at once. `rows` is sequences times heads, and a `window` of 0 is
// none.
constexpr int64_t queries_per_block(AttentionTerms terms, int64_t rows, int64_t length, int64_t window,
                                    bool on_gpu) {
  // FIRE has a hidden layer for each logit.
  const int64_t logits = (on_gpu ? 1 << 28 : 1 << 21) / (terms >= AttentionTerms::kInKernel ? 4 : 1);
  const int64_t keys =
      window > 0 ? std::clamp<int64_t>(2 * window, std::min<int64_t>(1024, length), length) : length;
  return std::max<int64_t>(logits / (rows * keys), 8);
}

// Returns how many tokens go through the model at once, where there is a choice. A CPU is fastest while the
// activations stay in its cache, and a GPU with few, large launches.
constexpr int64_t tokens_per_pass(bool on_gpu) { return on_gpu ? 65536 : 1024; }

// Returns how many positions the head scores at once, so that it never holds length x vocabulary logits.
constexpr int64_t positions_per_logit_block(int64_t vocabulary, bool on_gpu) {
  // A GPU multiplies in tiles of 128 rows.
  return on_gpu ? std::max<int64_t>((1 << 21) / vocabulary, 1) * 128
                : std::max<int64_t>((1 << 23) / vocabulary, 1);
}

// Returns how many positions a feed-forward layer takes at once, where its activations needn't be kept.
constexpr int64_t positions_per_feed_forward_tile(bool on_gpu) { return on_gpu ? 32768 : 2048; }

// Says whether a checkpoint's embedding and head keep the 16 bits that they are stored in. They are never
// rounded. A CPU computes logits in fp32, and its kernel widens only bf16 as it reads.
constexpr bool keeps_narrow_head(bool is_stored_at_job_precision, bool on_gpu, bool is_bf16) {
  return is_stored_at_job_precision && (on_gpu || is_bf16);
}

}  // namespace ropewalk
