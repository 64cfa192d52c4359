#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

namespace ropewalk {

class WorkerLink;

// Sums over a gang. Every member must make the same calls in the same order. A member that dies leaves the
// others waiting here, until their workers end them. As it stands, this is the gang of one.
class Collective {
 public:
  virtual ~Collective() = default;

  // Starts to replace a contiguous fp32 or fp64 tensor by the gang's sum. Leave it alone until finish().
  virtual void begin_sum(const at::Tensor& /*tensor*/) {}
  virtual void finish() {}

  void sum(const at::Tensor& tensor) {
    begin_sum(tensor);
    finish();
  }
};

// For CPU tensors: through the workers, over MPI, summed in the order of the gang.
std::unique_ptr<Collective> make_relayed_collective(WorkerLink& link, int64_t attempt);

// For GPU tensors. The sums run on a stream of their own, beside the backward pass.
// `bootstrap` is a relayed collective, which hands round NCCL's id.
std::unique_ptr<Collective> make_nccl_collective(Collective& bootstrap, int member, int members,
                                                 at::Device device);

}  // namespace ropewalk
