#pragma once

#include <ATen/core/Tensor.h>

#include <cstring>
#include <string_view>

#include "support/errors.h"

// Both take a contiguous tensor on the CPU.
namespace ropewalk {

inline std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

inline void copy_bytes_into(const at::Tensor& tensor, std::string_view bytes) {
  if (bytes.size() != tensor.nbytes())
    fail("{} bytes can't fill a tensor of {}", bytes.size(), tensor.nbytes());
  std::memcpy(tensor.mutable_data_ptr(), bytes.data(), bytes.size());
}

}  // namespace ropewalk
