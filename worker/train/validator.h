#pragma once

#include "worker/runtime/attempt.h"
#include "worker/train/gradients.h"

namespace ropewalk {

// Validator measures the held-out loss of a model that is being trained, as an evaluation would. It changes
// nothing about the training. For a job without validation it does nothing.
class Validator {
 public:
  // The arguments must outlive it.
  Validator(Attempt& attempt, const Decoder& model, const Gradients& gradients, const MemoryPlan& memory);

  // Measures and reports the losses, if they are due once `step` steps have been taken. Every member must
  // call it.
  void after(int64_t step);

  // These add the curve to the values of a resume point, and take it back unless it is of another text.
  void save(Json& values) const;
  void restore(const Json& values);

 private:
  double loss_of(const ScoredText& scored);

  Attempt& attempt_;
  const TrainSpec& spec_;
  const Decoder& model_;
  const Gradients& gradients_;
  const MemoryPlan& memory_;
  std::optional<Text> text_;
  std::vector<ValidatedStep> curve_;
};

}  // namespace ropewalk
