#pragma once

#include <memory>
#include <vector>

#include "worker/kernels/fused.h"
#include "worker/model/adapters.h"
#include "worker/module/modules.h"
#include "worker/tensors/parameters.h"
#include "worker/tensors/precision.h"

namespace ropewalk {

// Decoder is the project's one transformer. Every new model and every published family is a setting of it.
// Norms, the residual stream, logits and the loss are fp32; matrix products run at the job's precision. In
// shapes, B counts sequences, T counts positions and D is the width.
class Decoder {
 public:
  // Builds the model for sequences of up to `length` tokens, with parameters from `source`.
  Decoder(const ModelSpec& spec, int64_t length, at::Device device, ParameterSource source);

  // Returns the parameters. Their groups are the embedding with the position encoding, each block, and then
  // the head.
  const Parameters& parameters() const { return parameters_; }
  const ModelShape& shape() const { return shape_; }
  int64_t layers() const { return shape_.layers; }

  // Renews the 16-bit copies that a GPU keeps of the matrices that are being trained. Call it after they
  // change, once in a step however many passes that has.
  void cast_weights();

  // Residual is the stream between two blocks, [B, T, D], as x + update. That sum is left to the next
  // block's norm. `update` may be undefined.
  struct Residual {
    Tensor x, update;

    Tensor sum() const { return update.defined() ? x.add(update) : x; }
  };

  // These are the stages of a pass. score() returns the loss of each target, and both it and logits() take
  // the last block's output.
  Tensor embed(const Tensor& tokens, Positions positions = {}) const;  // [B, T] -> [B, T, D]
  Residual block(int64_t layer, const Residual& stream, const AttentionHook& hook = {}) const;
  Tensor score(const Tensor& x, const Tensor& targets) const;  // -> [B, T], in nats
  Tensor logits(const Tensor& x) const;                        // [..., D] -> [..., vocabulary]

  // Returns the sum of the losses of score() times `gains`, [B, T]. It is the one to take gradients of.
  Tensor weighted_score(const Tensor& x, const Tensor& targets, const Tensor& gains) const;

  // These are the two halves of block(), whose result is x + feed_forward(normalized). The second works
  // position by position, so it can take any part of them.
  struct HalfWay {
    Tensor x, normalized;
  };
  HalfWay attention_half(int64_t layer, const Residual& stream, const AttentionHook& hook = {}) const;
  Tensor feed_forward(int64_t layer, const Tensor& normalized) const;

  // Passes `x` through every block in turn.
  Tensor blocks(Tensor x, const AttentionHook& hook = {}) const;
  // Applies the gains of queries and the position encoding to `attention`. Without a hook, the decoder hands
  // this result to attend(), and a hook can do likewise.
  Attention with_positions(int64_t layer, Attention attention) const;
  // Returns the hook that does just that.
  AttentionHook plain_attention() const;
  // Returns a hook that first applies what modules do to each token's query and key by itself, and then calls
  // `hook`. So `hook` may trade positions for heads, or keep a cache. Without this, with_positions() does it.
  AttentionHook by_token(const Positions& positions, AttentionHook hook) const;
  // Says whether a cache from a pass of one length serves a pass of the other.
  bool is_same_at(int64_t length, int64_t other) const {
    return !modules_.mixes_tokens(ModuleMethod::kEmbed) &&
           (drawn_positions_.defined() || position_->is_same_at(length, other));
  }
  // Says whether a cache can hold keys as with_positions() leaves them.
  bool places_keys_once() const {
    return position_->places_keys_once() && !modules_.mixes_tokens(ModuleMethod::kQueriesAndKeys);
  }
  // Says whether a module may read keys that lie outside a window.
  bool reads_hidden_keys() const {
    return modules_.mixes_tokens(ModuleMethod::kQueriesAndKeys) || modules_.has(ModuleMethod::kLogits) ||
           modules_.has(ModuleMethod::kWeights);
  }

  // Runs a whole pass and returns the losses, [B, T]. `windows` is [B, T + 1], since each row holds one token
  // more than its inputs.
  Tensor losses(const Tensor& windows) const;

 private:
  // Layer is a norm or a projection. The bias may be undefined; so is the weight of a norm that this model
  // lacks. `narrow` is what cast_weights() renews.
  struct Layer {
    Tensor weight, bias, narrow;
    Adapters adapters;
  };
  struct FeedForward {
    Layer up, down;
  };
  struct Block {
    Layer attention_norm, qkv, q_norm, k_norm, gate, out, attention_output_norm;
    Tensor sink_logits;
    Layer ffn_norm, router, ffn_output_norm;
    // Without a router, there is one.
    std::vector<FeedForward> experts;
  };

  Layer add_norm(const std::string& name, bool is_present, int64_t size, bool has_bias);
  Layer add_projection(const std::string& name, int64_t outputs, int64_t inputs, bool has_bias);
  Layer add_adapted(const std::string& name, const std::vector<int64_t>& module_rows, int64_t inputs,
                    bool has_bias);
  Block add_block(const std::string& prefix);

  fused::Head head() const;
  Tensor head_input(const Tensor& x, at::ScalarType type = at::kFloat) const;
  // Returns what a sublayer adds to the stream, given its `output`.
  Tensor as_update(const Tensor& output, const Layer& norm) const;
  Tensor pass_through(const Tensor& x, const FeedForward& expert) const;
  fused::Normalized add_and_normalize(const Tensor& x, const Tensor& update, const Layer& norm,
                                      at::ScalarType type) const;
  Tensor normalize(const Tensor& x, const Layer& norm, at::ScalarType type = at::kFloat) const;
  // [B, T, heads, d] -> [B, heads, T, d]
  Tensor normalize_heads(const Tensor& x, const Layer& norm) const;
  Tensor project(const Tensor& x, const Layer& projection) const;
  Tensor attention(int64_t layer, const Tensor& input, const AttentionHook& hook) const;

  ModelShape shape_;
  at::ScalarType compute_type_;
  fused::Activation activation_;
  bool has_finetuned_matrices_;
  std::optional<Lora> lora_;
  // `query_gains_` is [length, 1] if queries are scaled, and is otherwise undefined.
  Tensor query_gains_;
  // A model that has learned random positions is given these, [1, length], unless a pass brings its own.
  Tensor drawn_positions_;
  // These are Attention::constants, for passes of the full length.
  int64_t length_;
  std::shared_ptr<NamedTensors> constants_ = std::make_shared<NamedTensors>();

  Parameters parameters_;
  Tensor embedding_;
  Layer embedding_norm_;
  std::unique_ptr<PositionEncoding> position_;
  Modules modules_;
  std::vector<Block> blocks_;
  Layer norm_;
  Layer head_;
};

inline Tensor inputs_of(const Tensor& windows) { return windows.slice(1, 0, -1); }
inline Tensor targets_of(const Tensor& windows) { return windows.slice(1, 1); }

}  // namespace ropewalk
