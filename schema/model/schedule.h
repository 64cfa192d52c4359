#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/json.h"

namespace ropewalk {

// Schedule is how the learning rate changes over a job's steps, after a linear warm-up.
struct Schedule {
  enum class Kind : uint8_t { kCosine, kWsd, kConstant };

  Kind kind = Kind::kCosine;
  int64_t warmup = 0;
  double decay_share = 0;

  // Returns how many of a job's `steps` are the same in every longer job. A cosine has none.
  int64_t trunk_steps(int64_t steps) const {
    if (kind == Kind::kCosine) return 0;
    return kind == Kind::kConstant ? steps : steps - std::llround(decay_share * static_cast<double>(steps));
  }

  // Returns the rate at `step`, which counts from 0.
  double rate(double peak, int64_t step, int64_t steps) const {
    const auto at = static_cast<double>(step);
    const auto rising = static_cast<double>(warmup);
    const double risen = peak * (at + 1 < rising ? (at + 1) / rising : 1);
    if (kind == Kind::kCosine) {
      const double progress = std::max(at - rising, 0.0) / std::max(static_cast<double>(steps) - rising, 1.0);
      return risen * (0.55 + 0.45 * std::cos(std::numbers::pi * progress));
    }
    const int64_t stable = trunk_steps(steps);
    return step < stable ? risen
                         : risen * static_cast<double>(steps - step) / static_cast<double>(steps - stable);
  }
};
NLOHMANN_JSON_SERIALIZE_ENUM(Schedule::Kind, {{Schedule::Kind::kCosine, "cosine"},
                                              {Schedule::Kind::kWsd, "wsd"},
                                              {Schedule::Kind::kConstant, "constant"}})

}  // namespace ropewalk
