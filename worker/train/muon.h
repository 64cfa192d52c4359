#pragma once

#include "schema/spec/job_spec.h"
#include "worker/train/adamw.h"
#include "worker/train/gradients.h"

namespace ropewalk {

// Muon updates the blocks' matrices with their orthogonalized Nesterov momentum. Matrices that the decoder
// stacks, such as q, k and v, are orthogonalized one by one, as they are modules of their own in PyTorch.
class Muon {
 public:
  // It takes no matrix unless the job asks for Muon. Without `saved`, the momentum begins at 0.
  Muon(const JobSpec& job, const Gradients& gradients, const AdamW::Moment& saved);

  bool has(const std::string& parameter) const { return matrices_.contains(parameter); }
  // Sets the next step's learning rate. It lies on the device, so that a captured update() sees each new
  // value.
  void prepare(double lr);
  // Updates the matrices from their gradients. Every member of a gang must call it.
  void update();
  // Returns a matrix's momentum, by its key.
  NamedTensors state_of(const std::string& parameter) const;

 private:
  struct Matrix {
    // These two are this member's `part` of the elements, if the gang divides them.
    Tensor weight, momentum;
    std::optional<Range> part;
    std::vector<int64_t> sizes, module_rows;
  };

  Tensor direction_of(const Matrix& matrix) const;

  Collective& gang_;
  double weight_decay_;
  at::ScalarType product_type_;
  std::map<std::string, Matrix> matrices_;
  Tensor lr_;
};

}  // namespace ropewalk
