#include "orchestrator/results/layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "orchestrator/results/methods.h"
#include "support/letters.h"

namespace ropewalk {
namespace {

void keep_columns(Table& table, const std::vector<size_t>& kept) {
  const auto pick = [&](auto& values) {
    const auto all = std::exchange(values, {});
    for (const size_t column : kept) values.push_back(all[column]);
  };
  pick(table.columns);
  std::ranges::for_each(table.rows, pick);
}

// The last digit is the one at which the median interval begins, or the one after if that begins with 1 or 2.
int sensible_digits(const Table& table) {
  std::vector<double> half_widths;
  double smallest = INFINITY;
  for (const std::vector<Json>& row : table.rows) {
    for (const Json& value : row) {
      if (!value.is_object()) continue;
      if (value["half_width"] > 0) half_widths.push_back(value["half_width"]);
      smallest = std::min(smallest, std::abs(value["value"].get<double>()));
    }
  }
  if (half_widths.empty()) return smallest >= 10 ? 2 : 3;
  std::ranges::sort(half_widths);
  return std::clamp(static_cast<int>(std::ceil(std::log10(3 / half_widths[half_widths.size() / 2]))),
                    smallest >= 10 ? 1 : 2, 4);
}

}  // namespace

void add_labels(Table& table, const Scores& scores, const Layout& layout) {
  if (!layout.is_for_paper && !has_user_labels(scores) && std::ranges::count(layout.columns, "label") == 0)
    return;
  std::map<std::vector<Json>, std::string> by_values;
  for (size_t cell = 0; std::string& label : short_labels(scores))
    by_values.try_emplace(scores.cells[cell++].values, std::move(label));
  table.columns.insert(table.columns.begin(), "label");
  for (std::vector<Json>& row : table.rows)
    row.insert(row.begin(), by_values.at({row.begin(), row.begin() + std::ssize(scores.axes)}));
  if (!layout.is_for_paper || !layout.columns.empty()) return;
  std::vector<size_t> kept;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    if (column == 0 || column > scores.axes.size() || table.columns[column] == "data") kept.push_back(column);
  }
  keep_columns(table, kept);
}

void apply_layout(Table& table, const Layout& layout) {
  std::vector<size_t> kept;
  for (const std::string& written : layout.columns) {
    const std::string name = lower_case(trimmed(written));
    // A pivot's column is named by its length alone.
    const auto found = std::ranges::find_if(table.columns, [&](const std::string& column) {
      return column == name || column.ends_with(" " + name);
    });
    if (found == table.columns.end())
      fail<InputError>("--columns: there is no '{}'; this table has {}", name,
                       fmt::join(table.columns, ", "));
    kept.push_back(found - table.columns.begin());
  }
  if (!kept.empty()) keep_columns(table, kept);
  if (layout.is_for_paper) {
    for (std::string& column : table.columns)
      column = column == "label" ? "Method" : column.substr(column.rfind(' ') + 1);
  }
  const int digits = layout.digits < 0 && layout.is_for_paper ? sensible_digits(table) : layout.digits;
  for (std::vector<Json>& row : table.rows) {
    for (Json& value : row) {
      if (value.is_object()) value["digits"] = digits;
    }
  }
}

}  // namespace ropewalk
