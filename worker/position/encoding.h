#pragma once

#include <memory>

#include "schema/model_cost.h"
#include "worker/model/parameters.h"

namespace ropewalk {

// The places where a method can tell the decoder about positions. Left as they are, they tell it nothing,
// which is the encoding `none`.
class PositionEncoding {
 public:
  virtual ~PositionEncoding() = default;

  // Token embeddings, [B, T, D].
  virtual Tensor embed(const Tensor& x) const { return x; }
  // Queries or keys, [B, heads, T, head size]. The result keeps their type.
  virtual Tensor transform(const Tensor& x) const { return x; }
  // Added to the logit of a key that lies n tokens before its query: [heads, length] in fp32, or undefined.
  virtual Tensor bias() const { return {}; }
};

struct EncodingSetup {
  const Settings& settings;
  const ModelShape& shape;
  // No sequence will be longer.
  int64_t length;
  at::Device device;
  Parameters& parameters;
};

std::unique_ptr<PositionEncoding> make_position_encoding(const EncodingSetup& setup);

std::unique_ptr<PositionEncoding> make_learned(const EncodingSetup& setup);
std::unique_ptr<PositionEncoding> make_sinusoidal(const EncodingSetup& setup);
std::unique_ptr<PositionEncoding> make_rope(const EncodingSetup& setup);
std::unique_ptr<PositionEncoding> make_alibi(const EncodingSetup& setup);

// position x frequency, [length, frequencies], in float64: in fp32 it is off by 0.06 rad at position 2^20.
Tensor angle_table(int64_t length, const std::vector<double>& frequencies);

}  // namespace ropewalk
