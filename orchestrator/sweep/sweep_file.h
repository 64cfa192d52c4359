#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "orchestrator/sweep/trial.h"
#include "orchestrator/sweep/values.h"
#include "support/files.h"

namespace ropewalk {

// Variant is what one mapping says: each setting's choices, by its index in all_settings().
using Variant = std::map<size_t, std::vector<Choice>>;

// Exclusion is an `exclude` entry. A cell matches if it has each of these settings, with one of its values.
struct Exclusion {
  Origin origin;
  // The first has the keys of the first stage of `extend`, and all others. The rest are for its later stages.
  std::vector<Variant> stages = {{}};
};

// Label is an entry of `labels`. It names the cells that have each of these settings, with one of its values.
struct Label {
  Origin origin;
  std::string text;
  Variant settings;
};

// Mode says what a sweep's ranges are: axes of a grid, or the space of a search. With kAsWritten, a sweep is
// a search if it has the section `search`.
enum class Mode : uint8_t { kGrid, kSearch, kAsWritten };

// Sweep is a sweep file that has been checked value by value but not yet expanded.
struct Sweep {
  std::string name;
  fs::path path;
  std::string text;
  std::vector<std::string> overrides;
  Origin origin;
  // Every section has at least one variant. One that is written as a list of mappings has a variant for each.
  std::map<std::string, std::vector<Variant>> sections;
  // A value of extend.then is an index in `later_stages`.
  std::deque<Variant> later_stages;
  std::vector<Exclusion> exclusions;
  std::vector<Label> labels;
  bool is_search = false;
  // A search has cells for those of these that belong to its studies, and lie within their ranges.
  std::vector<Trial> trials;

  // Returns what is written for a sweep-wide setting, or null.
  const Choice* written(std::string_view key) const;
  // Returns the value of a sweep-wide setting, which is null if it is unset and has no default.
  const Json& value(std::string_view key) const;
  bool has_search_section() const { return !sections.at("search")[0].empty(); }
};

// Parses KEY=VALUE as a mapping's entry. Throws InputError if it is faulty.
YamlNode parse_override(const std::string& argument);

// Parses `text` as the sweep file at `path`, and applies `overrides`, each of which is KEY=VALUE as given to
// --set. Throws InputError for a faulty key or value.
Sweep parse_sweep(const std::string& text, const fs::path& path, const std::vector<std::string>& overrides,
                  Mode mode = Mode::kGrid);
// Reads the file at `path`, and parses it as parse_sweep does. For `-` it reads the standard input, as if
// that were sweep.yaml in the current folder.
Sweep read_sweep(const fs::path& path, const std::vector<std::string>& overrides, Mode mode);

}  // namespace ropewalk
