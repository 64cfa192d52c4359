#pragma once

#include <optional>
#include <vector>

#include "orchestrator/sweep/yaml_tree.h"
#include "schema/settings.h"

namespace ropewalk {

// One value that a setting takes.
struct Choice {
  Choice(Json parsed, Origin where)
      : value(std::move(parsed)), json(to_text(value)), origin(std::move(where)) {}

  Json value;
  // The same for every spelling of the value.
  std::string json;
  Origin origin;
  // Where its key stands. Empty for a default.
  std::optional<Origin> key_origin;
};

inline constexpr size_t kMostParameterSets = 100'000;

// Reads 1e4, 10_000 and 10000.0 alike. Empty for text that is no plain number, such as 010 or 4k.
std::optional<double> parse_number(std::string text);

// One scalar, checked against the setting's type and range.
Json parse_scalar(const Setting& setting, const YamlNode& node);

// The values that `node` gives the setting: more than one if it is an axis.
std::vector<Choice> parse_choices(const Setting& setting, const YamlNode& node);

// "a whole number from 1 to 1024", for messages and the reference page.
std::string describe_values(const Setting& setting);

}  // namespace ropewalk
