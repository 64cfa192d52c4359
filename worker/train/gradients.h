#pragma once

#include <functional>
#include <vector>

#include "worker/model/decoder.h"

namespace ropewalk {

// Makes a model trainable. Its gradients lie side by side in one buffer, a bucket for each parameter group,
// so that a gang sums a bucket with one call and clipping takes one pass.
class Gradients {
 public:
  explicit Gradients(const Decoder& model);

  // Adds the gradient of `weight` x the summed loss of these windows, and returns that product.
  // The backward pass goes a block at a time, and hands each bucket to `on_bucket` as soon as it is complete.
  // With `recompute`, only the blocks' inputs are kept in between.
  Tensor accumulate(const Tensor& windows, double weight, bool recompute,
                    const std::function<void(const Tensor&)>& on_bucket);

  void clear() { buffer_.zero_(); }
  void clip(double largest_norm);

 private:
  const Decoder& model_;
  Tensor buffer_;
  std::vector<Tensor> buckets_;
};

}  // namespace ropewalk
