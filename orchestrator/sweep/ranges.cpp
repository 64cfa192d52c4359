#include "orchestrator/sweep/ranges.h"

#include <algorithm>
#include <map>

#include "orchestrator/sweep/values.h"
#include "support/spelling.h"

namespace ropewalk {
namespace {

constexpr int64_t kMostPoints = 10'000;

// Six digits keep labels short, and make a value the same on every machine although exp() may not be.
double point_at(double from, double to, double share, const ValueRange& range) {
  if (share == 0 || share == 1) return share == 0 ? from : to;
  const double exact = range.is_log ? from * std::pow(to / from, share) : std::lerp(from, to, share);
  if (range.is_whole) return std::round(exact);
  const bool is_zero = std::abs(exact) < 1e-12 * (range.high - range.low) && !range.is_log;
  return is_zero ? 0 : std::clamp(parse_number(fmt::format("{:.6g}", exact)).value(), range.low, range.high);
}

}  // namespace

double ValueRange::middle() const {
  return points.empty() ? point_at(low, high, 0.5, *this) : points[points.size() / 2];
}

std::string ValueRange::describe() const {
  return fmt::format("{{from: {}, to: {}{}{}}}", low, high,
                     points.empty() ? "" : fmt::format(", count: {}", points.size()),
                     is_log ? ", scale: log" : "");
}

ValueRange parse_range(const Setting& setting, const YamlNode& node) {
  const std::vector<std::string> known = {"from", "to", "count", "scale"};
  std::map<std::string, const YamlNode*> given;
  for (const YamlNode& entry : node.children) {
    if (std::ranges::count(known, entry.key) == 0)
      refuse(entry.key_origin, "a range of {} has from, to, count and scale, and no '{}'.{}", setting.key,
             entry.key, suggestion(entry.key, known));
    given[entry.key] = &entry;
  }
  if (!given.contains("from") || !given.contains("to"))
    refuse(node.origin, "a range of {} needs `from` and `to`", setting.key);
  Setting number = setting;
  number.words.clear();
  const double from = parse_scalar(number, *given["from"]);
  const double to = parse_scalar(number, *given["to"]);
  if (from == to) refuse(node.origin, "a range of {} must have two different ends", setting.key);
  ValueRange range{
      .low = std::min(from, to), .high = std::max(from, to), .is_whole = setting.type == ValueType::kInteger};
  range.is_log = given.contains("scale") &&
                 parse_scalar({.key = "scale", .type = ValueType::kWord, .words = {"linear", "log"}},
                              *given["scale"]) == "log";
  if (range.is_log && range.low <= 0)
    refuse(node.origin, "with `scale: log`, both ends of {} must be above 0", setting.key);
  if (!given.contains("count")) return range;
  const double count = parse_scalar({.key = "count", .minimum = 2, .maximum = kMostPoints}, *given["count"]);
  for (int index = 0; index < count; ++index)
    range.points.push_back(point_at(from, to, index / (count - 1), range));
  if (std::ranges::adjacent_find(range.points) != range.points.end())
    refuse(node.origin, "this range of {} is too narrow for {} different values", setting.key, count);
  return range;
}

YamlNode with_ranges_listed(const Setting& setting, YamlNode node) {
  if (node.kind == YamlKind::kMapping) {
    ValueRange range = parse_range(setting, node);
    if (range.points.empty() && (!range.is_whole || range.is_log || range.high - range.low >= kMostPoints))
      refuse(node.origin, "this range of {} needs a `count`. Only `ropewalk search` can do without one",
             setting.key);
    if (range.points.empty()) {
      for (auto value = std::llround(range.low); value <= std::llround(range.high); ++value)
        range.points.push_back(static_cast<double>(value));
    }
    node.kind = YamlKind::kList;
    node.children.clear();
    for (const double point : range.points)
      node.children.push_back({YamlKind::kScalar, node.origin, to_label(range.typed(point))});
    return node;
  }
  for (YamlNode& item : std::exchange(node.children, {})) {
    const bool is_range = item.kind == YamlKind::kMapping;
    item = with_ranges_listed(setting, std::move(item));
    if (is_range) {
      std::ranges::move(item.children, std::back_inserter(node.children));
    } else {
      node.children.push_back(std::move(item));
    }
    if (node.children.size() > kMostValues)
      refuse(node.origin, "{} has more than {} values", setting.key, kMostValues);
  }
  return node;
}

}  // namespace ropewalk
