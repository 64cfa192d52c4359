#pragma once

#include <cstdint>
#include <vector>

#include "schema/settings.h"

namespace ropewalk {

// What RoPE does to a head. The engine rotates by it, and `spectrum` shows it.
struct RopeSpectrum {
  // Radians per position, for each pair, fastest first.
  std::vector<double> frequencies;
  // Multiplies both q and k, so logits gain its square.
  double attention_factor = 1;
};

// Reads position.base, train.length and, where present, extend.scaling with its options.
RopeSpectrum rope_spectrum(int64_t head_dim, const Settings& settings);

}  // namespace ropewalk
