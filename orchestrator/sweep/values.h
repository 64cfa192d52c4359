#pragma once

#include <optional>
#include <vector>

#include "orchestrator/sweep/ranges.h"
#include "schema/spec/declarations.h"

namespace ropewalk {

// Choice is one value that a setting takes.
struct Choice {
  Choice(Json parsed, Origin where)
      : value(std::move(parsed)), json(to_text(value)), origin(std::move(where)) {}

  Json value;
  // `json` is the value as text, which is the same for every spelling of it.
  std::string json;
  Origin origin;
  // `key_origin` is where its key stands, and is empty for a default.
  std::optional<Origin> key_origin;
  // In a search, each trial replaces the value, or some of its parameters, by points of these.
  std::vector<ValueRange> ranges;
};

inline constexpr size_t kMostParameterSets = 100'000;
inline constexpr size_t kMostValues = 300'000;

// Reads 1e4, 10_000 and 10000.0 alike. Returns nothing for text that is no plain number, such as 010 or 4k.
std::optional<double> parse_number(std::string text);

// Parses one scalar, and refuses it unless it has the setting's type and lies in its range.
Json parse_scalar(const Setting& setting, const YamlNode& node);

// Returns the values that `node` gives the setting. There is more than one if it is an axis. With
// `keeps_ranges`, a range that can be searched is one choice, whose value is its middle.
std::vector<Choice> parse_choices(const Setting& setting, const YamlNode& written, bool keeps_ranges = false);

// Returns the setting that a filter's key stands for: a dotted key, its last part, `model` or `data`.
std::optional<size_t> find_setting_by_short_name(const std::string& name);

// Returns a phrase such as "a whole number from 1 to 1024", for messages and the reference page.
std::string describe_values(const Setting& setting);

}  // namespace ropewalk
