#pragma once

#include <memory>

#include "worker/module/archive.h"

namespace ropewalk {

// Graph runs one method of a user's class, as python/ropewalk/prepare/graphs.py has captured it. Each
// operator goes through LibTorch's dispatcher, so autograd and CUDA graphs see it as they see any other.
class Graph {
 public:
  // Takes the graph with this number from a program. Throws for an operator that this LibTorch lacks.
  Graph(const Archive& program, size_t number, at::Device device);

  // `inputs` has the method's arguments, and then the parameters and buffers that it uses.
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace ropewalk
