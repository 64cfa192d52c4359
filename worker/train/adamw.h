#pragma once

#include "worker/tensors/parameters.h"

namespace ropewalk {

// AdamW has betas 0.9 and 0.95. Weight decay applies only to matrices.
class AdamW {
 public:
  // A Moment returns the starting value of one of a parameter's moments, which a resume point stores under
  // `key`.
  using Moment = std::function<Tensor(const std::string& key, const std::string& parameter)>;
  // Without `saved`, the moments begin at 0.
  AdamW(const NamedTensors& parameters, double weight_decay, const Moment& saved);

  // Sets the step, which counts from 0, and its learning rate. They lie on the device, so that a captured
  // update() sees each new value.
  void prepare(int64_t step, double lr);
  // Updates the parameters from their gradients.
  void update();
  // Returns a parameter's moments, by their keys.
  const NamedTensors& state_of(const std::string& parameter) const { return state_.at(parameter); }

 private:
  struct Group {
    double weight_decay = 0;
    std::vector<Tensor> parameters, gradients, means, squares;
  };

  Group matrices_;
  Group gains_;
  std::map<std::string, NamedTensors> state_;
  Tensor count_, lr_;
};

}  // namespace ropewalk
