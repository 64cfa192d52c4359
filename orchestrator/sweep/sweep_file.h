#pragma once

#include <map>
#include <string>
#include <vector>

#include "orchestrator/sweep/values.h"
#include "support/files.h"

namespace ropewalk {

// What one mapping says: choices by index in all_settings().
using Variant = std::map<size_t, std::vector<Choice>>;

// An `exclude` entry. A cell matches if it has each of these settings, with one of its values.
struct Exclusion {
  Origin origin;
  Variant values;
};

// A sweep file, checked value by value but not yet expanded.
struct Sweep {
  std::string name;
  fs::path path;
  std::string text;
  std::vector<std::string> overrides;
  Origin origin;
  // Every section has at least one variant. More are a list of mappings.
  std::map<std::string, std::vector<Variant>> sections;
  std::vector<Exclusion> exclusions;
};

// KEY=VALUE as a mapping's entry.
YamlNode parse_override(const std::string& argument);

// Each override is KEY=VALUE, as given to --set. Throws InputError.
Sweep parse_sweep(const std::string& text, const fs::path& path, const std::vector<std::string>& overrides);
Sweep read_sweep(const fs::path& path, const std::vector<std::string>& overrides);

}  // namespace ropewalk
