#pragma once

#include <ATen/core/Tensor.h>

#include "support/files.h"
#include "support/json.h"

namespace ropewalk {

// Archive is a file that python/ropewalk/prepare/archive.py has written: one line of JSON, and then the bytes
// of the tensors that it lists.
struct Archive {
  // Reads the tensors onto the CPU. Throws if the file is missing, or if `digest` is given and is not its
  // own.
  explicit Archive(const fs::path& path, const std::string& digest = "");

  // Returns the tensors with these numbers.
  std::vector<at::Tensor> at(const Json& numbers) const;

  Json header;
  std::vector<at::Tensor> tensors;
};

// Returns the type that PyTorch calls `name`, such as "float32".
at::ScalarType type_named(const std::string& name);

}  // namespace ropewalk
