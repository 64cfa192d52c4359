#include "schema/rope_scaling.h"

#include <gmock/gmock.h>

#include "support/files.h"

namespace ropewalk {
namespace {

// Empty for a case that uses a scaling or an option that no sweep can ask for.
std::optional<Settings> settings_for(const Json& oracle) {
  Settings settings{
      {{"position.base", oracle["rope_theta"]}, {"train.length", oracle["max_position_embeddings"]}}};
  for (const auto& [key, value] : oracle["rope_scaling"].items()) {
    if ((key == "type" || key == "rope_type") && (value == "linear" || value == "yarn")) {
      settings.values["extend.scaling"] = value;
    } else if (key == "factor") {
      settings.values["extend.factor"] = value;
    } else if (key == "original_max_position_embeddings") {
      settings.values["train.length"] = value;
    } else {
      return std::nullopt;
    }
  }
  if (oracle["name"] == "default_ntk_aware_s4_base") {
    settings.values.update({{"position.base", 1e4}, {"extend.scaling", "ntk"}, {"extend.factor", 4}});
  }
  return settings;
}

TEST(RopeSpectrum, MatchesTransformers) {
  const Json oracle = from_text(read_file("oracle/rope_cases.json").value_or(""));
  const double tolerance = oracle["rtol"];
  int checked = 0;
  for (const Json& expected : oracle["cases"]) {
    const std::optional<Settings> settings = settings_for(expected);
    if (!settings) continue;
    SCOPED_TRACE(expected["name"]);
    const std::vector<double> frequencies = expected["inv_freq"];
    const RopeSpectrum spectrum = rope_spectrum(2 * std::ssize(frequencies), *settings);
    for (size_t pair = 0; pair < frequencies.size(); ++pair)
      EXPECT_NEAR(spectrum.frequencies.at(pair) / frequencies[pair], 1, tolerance);
    EXPECT_NEAR(spectrum.attention_factor, expected["attention_factor"].get<double>(), tolerance);
    ++checked;
  }
  EXPECT_EQ(checked, 21);
}

}  // namespace
}  // namespace ropewalk
