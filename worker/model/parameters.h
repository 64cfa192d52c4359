#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace ropewalk {

using at::Tensor;
using NamedTensors = std::map<std::string, Tensor>;

// How a new parameter is drawn. The default is N(0, 0.02).
struct Initial {
  static Initial uniform(double low, double high) { return {false, low, high}; }
  static Initial constant(double value) { return uniform(value, value); }

  bool is_normal = true;
  double low = 0;
  double high = 0;
};

// Gives the value of a parameter, on the model's device.
using ParameterSource =
    std::function<Tensor(const std::string& name, at::IntArrayRef shape, const Initial& initial)>;

// In fp32. A value depends only on the seed and the parameter's name, so models that differ in their encoding
// start from the same weights.
ParameterSource initial_parameters(int64_t seed, at::Device device);

// Shares `tensors`, which must outlive the source. A missing or misshapen one is an error.
ParameterSource stored_parameters(const NamedTensors& tensors);

// Hands out a model's parameters and remembers them, in groups whose gradients are complete at the same time.
class Parameters {
 public:
  explicit Parameters(ParameterSource source) : source_(std::move(source)) {}

  void begin_group() { groups_.emplace_back(); }
  Tensor add(const std::string& name, at::IntArrayRef shape, const Initial& initial = {});

  const std::vector<NamedTensors>& groups() const { return groups_; }
  NamedTensors all() const;

 private:
  ParameterSource source_;
  std::vector<NamedTensors> groups_;
};

}  // namespace ropewalk
