#include "schema/rope_scaling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "support/errors.h"

namespace ropewalk {
namespace {

struct Scaling {
  // Multiplies the frequency of a pair.
  std::function<double(double pair)> slowing;
  double attention_factor = 1;
};

// The ramp of the authors' code and of transformers, which is linear in the pair index. The paper's differs.
Scaling yarn(double dim, double base, double trained_length, double factor) {
  constexpr double kBetaFast = 32;
  constexpr double kBetaSlow = 1;
  const auto pair_turning = [=](double turns) {
    return dim * std::log(trained_length / (2 * std::numbers::pi * turns)) / (2 * std::log(base));
  };
  const double first = std::max(std::floor(pair_turning(kBetaFast)), 0.0);
  const double last = std::min(std::ceil(pair_turning(kBetaSlow)), dim - 1);
  const double span = first == last ? 0.001 : last - first;
  return {
      [=](double pair) { return std::lerp(1.0, 1 / factor, std::clamp((pair - first) / span, 0.0, 1.0)); },
      1 + 0.1 * std::log(factor)};
}

Scaling scaling_of(double dim, const Settings& settings) {
  const std::string name = settings.has("extend.scaling") ? settings.word("extend.scaling") : "none";
  if (name == "none") return {[](double) { return 1.0; }};
  const double factor = settings.number("extend.factor");
  if (name == "linear") return {[=](double) { return 1 / factor; }};
  if (name == "ntk") return {[=](double pair) { return std::pow(factor, -2 * pair / (dim - 2)); }};
  if (name == "yarn")
    return yarn(dim, settings.number("position.base"), settings.number("train.length"), factor);
  fail("no scaling is named {}", name);
}

}  // namespace

RopeSpectrum rope_spectrum(int64_t head_dim, const Settings& settings) {
  const auto dim = static_cast<double>(head_dim);
  const double base = settings.number("position.base");
  const Scaling scaling = scaling_of(dim, settings);
  RopeSpectrum spectrum{.attention_factor = scaling.attention_factor};
  for (int pair = 0; pair < head_dim / 2; ++pair) {
    spectrum.frequencies.push_back(std::pow(base, -2 * pair / dim) * scaling.slowing(pair));
  }
  return spectrum;
}

}  // namespace ropewalk
