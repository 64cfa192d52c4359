#pragma once

#include <functional>
#include <vector>

#include "schema/spec/cost.h"
#include "worker/data/batches.h"
#include "worker/model/decoder.h"
#include "worker/train/shards.h"

namespace ropewalk {

// Gradients makes a model trainable. The gradients lie side by side in one buffer, with a bucket for each
// parameter group, so that a gang sums a bucket with one call and clipping takes one pass. Those of scattered
// parts come last.
class Gradients {
 public:
  // Parameters for whose names `is_trained` is false are frozen. The others must be fp32.
  explicit Gradients(
      Decoder& model,
      const std::function<bool(const std::string&)>& is_trained = [](const std::string&) { return true; },
      Shards shards = Shards());

  // Returns the trained parameters, as the decoder holds them.
  const NamedTensors& parameters() const { return parameters_; }
  // Returns what this member's optimizer updates of each, with its gradient: the parameter, or this member's
  // part of it.
  const NamedTensors& updated() const { return updated_; }
  // Returns the shape of a whole parameter, also if it is scattered.
  at::IntArrayRef sizes_of(const std::string& name) const;
  // Returns the elements of a parameter that updated() has, or nothing if it has the parameter itself.
  std::optional<Range> part_of(const std::string& name) const;
  const Shards& shards() const { return shards_; }
  // Returns the flat buffer that holds every gradient.
  const Tensor& all() const { return buffer_; }

  // Clears the gradients, and readies the model's weights as they now are.
  void begin_step();
  // Adds the gradient of the batch's weighted loss, and returns this member's share of that loss. The
  // backward pass goes a block at a time. If the batch `is_last` in its step, the gang begins to sum each
  // bucket as soon as it is complete.
  Tensor accumulate(const Batch& batch, const MemoryPlan& plan, bool is_last = true);
  // Returns that share of the loss under `twin`, a decoder that holds the same parameters, and adds no
  // gradient.
  Tensor loss_under(const Decoder& twin, const Batch& batch, const MemoryPlan& plan) const;
  // Says whether the whole gang's gradients are finite.
  bool are_finite() const;
  // Scales the gradients down, if needed, so that their joint norm is at most `largest_norm`.
  void clip(double largest_norm);
  // Hands round the parts of the weights that each member has updated, unless they stay scattered.
  void end_step() const;

 private:
  // Makes a group's parameters whole for as long as `work` takes.
  void forward(size_t group, const std::function<void()>& work) const;

  Decoder& model_;
  Shards shards_;
  // These are the parameter groups. The last also has the embedding, if the head is tied to it.
  std::vector<NamedTensors> groups_;
  NamedTensors parameters_, updated_;
  Tensor buffer_;
  std::vector<Tensor> buckets_, scattered_gradients_;
};

}  // namespace ropewalk
