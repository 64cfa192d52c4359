#pragma once

#include <memory>
#include <vector>

#include "schema/model_cost.h"
#include "worker/model/parameters.h"
#include "worker/position/encoding.h"

namespace ropewalk {

// A Llama-style decoder: RMSNorm, grouped-query attention and SwiGLU, with no biases. Weights, norms, the
// residual stream and the loss are fp32; matrix products run at the job's precision.
// Shapes: B sequences, T positions, D the width.
class Decoder {
 public:
  // For sequences of up to `length` tokens.
  Decoder(const Settings& settings, int64_t length, at::Device device, ParameterSource source);

  // Groups: the embedding with the position encoding, each block, then the head.
  const Parameters& parameters() const { return parameters_; }
  int64_t layers() const { return shape_.layers; }

  Tensor embed(const Tensor& tokens) const;                    // [B, T] -> [B, T, D]
  Tensor block(int64_t layer, const Tensor& x) const;          // [B, T, D] -> [B, T, D]
  Tensor score(const Tensor& x, const Tensor& targets) const;  // -> [B, T], in nats

  // All three. Each window [B, T + 1] holds one token more than its inputs.
  Tensor losses(const Tensor& windows) const;

 private:
  struct Block {
    Tensor attention_norm, qkv, out, ffn_norm, gate_up, down;
  };

  Tensor normalize(const Tensor& x, const Tensor& gain) const;
  Tensor project(const Tensor& x, const Tensor& weight) const;

  ModelShape shape_;
  at::ScalarType compute_type_;
  Parameters parameters_;
  Tensor embedding_;
  std::unique_ptr<PositionEncoding> position_;
  std::vector<Block> blocks_;
  Tensor norm_;
  Tensor head_;
};

inline Tensor inputs_of(const Tensor& windows) { return windows.slice(1, 0, -1); }
inline Tensor targets_of(const Tensor& windows) { return windows.slice(1, 1); }

}  // namespace ropewalk
