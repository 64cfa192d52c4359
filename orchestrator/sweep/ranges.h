#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "orchestrator/sweep/yaml_tree.h"
#include "schema/settings.h"

namespace ropewalk {

// ValueRange is what a mapping such as {from: 1e3, to: 1e7, count: 9, scale: log} says.
struct ValueRange {
  // In a mapping of parameters, `name` is that of the parameter. In a study it is the whole key.
  std::string name;
  double low = 0;
  double high = 0;
  bool is_log = false;
  bool is_whole = false;
  // `points` has the evenly spaced values, in the order written. It is empty without a count.
  std::vector<double> points;

  // Returns a value near the middle, at which a search begins.
  double middle() const;
  // Returns `number` with the type that the setting has.
  Json typed(double number) const { return is_whole ? Json(std::llround(number)) : Json(number + 0.0); }
  std::string describe() const;
};
ROPEWALK_JSON(ValueRange, name, low, high, is_log, is_whole, points)

// Reads a range of a numeric setting, and refuses a faulty one.
ValueRange parse_range(const Setting& setting, const YamlNode& node);

// Returns `node` with each range in it written out as a list. A range of whole numbers needs no count.
YamlNode with_ranges_listed(const Setting& setting, YamlNode node);

}  // namespace ropewalk
