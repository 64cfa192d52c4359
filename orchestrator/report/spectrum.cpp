#include "orchestrator/report/spectrum.h"

#include <cmath>
#include <complex>
#include <numbers>
#include <set>

namespace ropewalk {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kRounding = 1e-9;

Settings as_trained(const Settings& settings) {
  Settings trained = settings;
  for (const auto& [key, value] : settings.values.items()) {
    if (key.starts_with("extend.")) trained.values.erase(key);
  }
  return trained;
}

// Less the pairs that never turn.
RopeSpectrum turning_pairs(int64_t head_dim, const Settings& settings, int64_t length) {
  RopeSpectrum spectrum = rope_spectrum(head_dim, settings, length);
  std::erase(spectrum.frequencies, 0.0);
  return spectrum;
}

// To 8 significant bits, ties to even.
double in_bf16(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

double decay_at(const RopeSpectrum& spectrum, int64_t distance) {
  std::complex<double> partial;
  double total = 0;
  for (const double frequency : spectrum.frequencies)
    total += std::abs(partial += std::polar(1.0, static_cast<double>(distance) * frequency));
  return total / static_cast<double>(spectrum.frequencies.size());
}

}  // namespace

Spectrum::Spectrum(int64_t head_dim, const Settings& settings, int64_t eval_length)
    : settings_(layer_rope_settings(settings, /*is_local=*/false)),
      eval_length_(static_cast<double>(eval_length)),
      scaled_(turning_pairs(head_dim, settings_, eval_length)),
      trained_(turning_pairs(head_dim, as_trained(settings), eval_length)) {}

double Spectrum::turns(size_t pair) const {
  return settings_.number("train.length") * trained_.frequencies[pair] / kTurn;
}

const char* Spectrum::treatment(size_t pair) const {
  if (std::abs(stretch(pair) - 1) < kRounding) return "kept";
  return stretch(pair) > settings_.values.value("extend.factor", INFINITY) * (1 - kRounding) ? "slowed"
                                                                                             : "blended";
}

// A pair that made a whole turn in training has seen every angle.
bool Spectrum::meets_unseen_angles(size_t pair) const {
  return turns(pair) < 1 && eval_length_ / stretch(pair) > settings_.number("train.length") * (1 + kRounding);
}

Table Spectrum::pairs(int64_t position) const {
  Table table{{"pair", "frequency", "wavelength", "turns_in_training", "stretch", "scaled_wavelength",
               "treatment", "unseen_angles", "bf16_error"}};
  const auto at = static_cast<double>(position);
  for (size_t pair = 0; pair < trained_.frequencies.size(); ++pair) {
    const double frequency = scaled_.frequencies[pair];
    table.rows.push_back({pair, trained_.frequencies[pair], kTurn / trained_.frequencies[pair], turns(pair),
                          stretch(pair), kTurn / frequency, treatment(pair), meets_unseen_angles(pair),
                          std::abs(in_bf16(in_bf16(at) * in_bf16(frequency)) - at * frequency)});
  }
  return table;
}

Table Spectrum::decay(const std::vector<int64_t>& distances) const {
  Table table{{"distance", "decay", "scaled_decay"}};
  for (const int64_t distance : distances)
    table.rows.push_back({distance, decay_at(trained_, distance), decay_at(scaled_, distance)});
  return table;
}

Table Spectrum::summary() const {
  const size_t count = trained_.frequencies.size();
  std::map<std::string, int> tally;
  for (size_t pair = 0; pair < count; ++pair) {
    ++tally[treatment(pair)];
    tally["long"] += turns(pair) < 1 ? 1 : 0;
    tally["unseen"] += meets_unseen_angles(pair) ? 1 : 0;
  }
  const bool is_ntk = settings_.values.value("extend.scaling", "") == "ntk";
  return {{"pairs", "longer_than_training", "kept", "blended", "slowed", "unseen_angles", "attention_factor",
           "logit_gain", "ntk_base"},
          {{count, tally["long"], tally["kept"], tally["blended"], tally["slowed"], tally["unseen"],
            scaled_.attention_factor, scaled_.attention_factor * scaled_.attention_factor,
            is_ntk ? Json(std::pow(scaled_.frequencies.at(1), -static_cast<double>(count))) : Json()}}};
}

std::vector<int64_t> Spectrum::spread_distances(int count) const {
  std::set<int64_t> distances = {0};
  for (int step = 0; step <= count; ++step)
    distances.insert(std::llround(std::pow(eval_length_, step / static_cast<double>(count))));
  return {distances.begin(), distances.end()};
}

}  // namespace ropewalk
