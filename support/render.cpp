// Renders a table as aligned text, CSV, JSON, Markdown or LaTeX, and formats numbers for people.
#include "support/render.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <span>

namespace ropewalk {
namespace {

using Line = std::vector<std::string>;

std::string replaced(const std::string& text, const std::map<char, std::string_view>& replacements) {
  std::string result;
  for (const char letter : text) {
    const auto found = replacements.find(letter);
    result += found == replacements.end() ? std::string_view(&letter, 1) : found->second;
  }
  return result;
}

std::string csv_field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return to_label(value);
  std::string text = value;
  // A spreadsheet would run it as a formula.
  if (!text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos)
    text.insert(0, "'");
  return text.find_first_of(",\"\r\n") == std::string::npos ? text
                                                            : '"' + replaced(text, {{'"', "\"\""}}) + '"';
}

std::string markdown_field(const Json& value) {
  static const std::map<char, std::string_view> escapes = {
      {'|', "\\|"}, {'\\', "\\\\"}, {'<', "&lt;"}, {'>', "&gt;"}, {'&', "&amp;"}, {'*', "\\*"},
      {'`', "\\`"}, {'[', "\\["},   {'_', "\\_"},  {'$', "\\$"},  {'~', "\\~"}};
  const std::string text = replaced(readable(value), escapes);
  return value.is_object() && value.at("is_best") ? "**" + text + "**" : text;
}

std::string mean_text(const Measured& measured) {
  if (measured.digits < 0 && measured.half_width < 0 && measured.note.empty())
    return readable(measured.value);
  const std::string text = fmt::format("{:.{}f}", measured.value, measured.digits < 0 ? 4 : measured.digits);
  return text.find_first_not_of("-0.") == std::string::npos ? text.substr(text.find('0')) : text;
}

std::string half_width_text(const Measured& measured) {
  return fmt::format("{:.{}f}", measured.half_width, measured.digits < 0 ? 4 : measured.digits);
}

std::string note_text(const Measured& measured) {
  return measured.note.empty() ? "" : " (" + measured.note + ")";
}

std::string latex_number(const std::string& text) {
  return text.starts_with('-') ? "$-$" + text.substr(1) : text;
}

std::string latex_measured(const Measured& measured) {
  const std::string mean = latex_number(mean_text(measured));
  std::string half_width = half_width_text(measured);
  // A paper's column has little room.
  if (half_width.starts_with("0.")) half_width.erase(0, 1);
  return (measured.is_best ? "\\textbf{" + mean + "}" : mean) +
         (measured.half_width < 0 ? "" : "{\\scriptsize$\\pm$" + half_width + "}") + note_text(measured);
}

std::string latex_field(const Json& value) {
  static const std::map<char, std::string_view> escapes = {{'\\', "\\textbackslash{}"},
                                                           {'~', "\\textasciitilde{}"},
                                                           {'^', "\\textasciicircum{}"},
                                                           {'<', "\\textless{}"},
                                                           {'>', "\\textgreater{}"},
                                                           {'|', "\\textbar{}"},
                                                           {'"', "\\char34{}"},
                                                           {'&', "\\&"},
                                                           {'%', "\\%"},
                                                           {'$', "\\$"},
                                                           {'#', "\\#"},
                                                           {'_', "\\_"},
                                                           {'{', "\\{"},
                                                           {'}', "\\}"},
                                                           {'[', "{[}"},
                                                           {'*', "{*}"}};
  if (value.is_object()) return latex_measured(value);
  if (value.is_null()) return "--";
  std::string text = replaced(readable(value), escapes);
  for (size_t at = 0; (at = text.find("±", at)) != std::string::npos;)
    text.replace(at, std::string_view("±").size(), "$\\pm$");
  return value.is_number() ? latex_number(text) : text;
}

// Returns the header and then each row, with `field` applied to every value.
std::vector<Line> lines_of(const Table& table, const std::function<std::string(const Json&)>& field) {
  std::vector<Line> lines(table.rows.size() + 1);
  for (const std::string& column : table.columns) lines[0].push_back(field(column));
  for (size_t row = 0; row < table.rows.size(); ++row) {
    lines[row + 1].reserve(table.columns.size());
    for (const Json& value : table.rows[row]) lines[row + 1].push_back(field(value));
  }
  return lines;
}

std::string joined(std::span<const Line> lines, std::string_view before, std::string_view between,
                   std::string_view after) {
  std::string text;
  for (const Line& line : lines)
    fmt::format_to(std::back_inserter(text), "{}{}{}\n", before, fmt::join(line, between), after);
  return text;
}

bool is_numeric(const Table& table, size_t column) {
  return std::ranges::any_of(table.rows, [&](const std::vector<Json>& row) {
    return row[column].is_number() || row[column].is_object();
  });
}

size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string as_aligned(const Table& table) {
  std::vector<Line> lines = lines_of(table, readable);
  for (size_t column = 0; column < table.columns.size(); ++column) {
    size_t width = 0;
    for (const Line& line : lines) width = std::max(width, width_of(line[column]));
    const bool to_right = is_numeric(table, column);
    if (!to_right && column + 1 == table.columns.size()) break;
    for (Line& line : lines)
      line[column].insert(to_right ? 0 : line[column].size(), width - width_of(line[column]), ' ');
  }
  return joined(lines, "", "  ", "");
}

std::string as_json(const Table& table) {
  std::set<std::string> taken;
  Line keys;
  for (std::string name : table.columns) {
    while (!taken.insert(name).second) name += '_';
    keys.push_back(to_text(name));
  }
  // The JSON is written by hand, to keep the columns in their order.
  std::string text = "[";
  for (const std::vector<Json>& row : table.rows) {
    text += text.size() == 1 ? "\n{" : ",\n{";
    for (size_t column = 0; column < keys.size(); ++column) {
      text.append(column == 0 ? "" : ", ").append(keys[column]).append(": ").append(to_text(row[column]));
    }
    text += '}';
  }
  return text + "\n]\n";
}

std::string as_markdown(const Table& table) {
  std::vector<Line> lines = lines_of(table, markdown_field);
  Line rule;
  for (size_t column = 0; column < table.columns.size(); ++column)
    rule.emplace_back(is_numeric(table, column) ? "---:" : "---");
  lines.insert(lines.begin() + 1, rule);
  return joined(lines, "| ", " | ", " |");
}

std::string as_latex(const Table& table) {
  const std::vector<Line> lines = lines_of(table, latex_field);
  std::string alignment;
  for (size_t column = 0; column < table.columns.size(); ++column)
    alignment +=
        fmt::format("{}{}", column == 0 ? "" : "@{\\hspace{.7em}}", is_numeric(table, column) ? 'r' : 'l');
  return fmt::format(
      "\\begin{{tabular}}{{@{{}}{}@{{}}}}\n\\toprule\n{}\\midrule\n{}\\bottomrule\n\\end{{tabular}}\n",
      alignment, joined(std::span(lines).first(1), "", " & ", " \\\\"),
      joined(std::span(lines).subspan(1), "", " & ", " \\\\"));
}

}  // namespace

std::string render(const Table& table, const std::string& format) {
  if (format == "csv") return joined(lines_of(table, csv_field), "", ",", "");
  if (format == "json") return as_json(table);
  if (format == "split") return to_text({{"columns", table.columns}, {"data", table.rows}}) + "\n";
  if (format == "markdown") return as_markdown(table);
  if (format == "latex") return as_latex(table);
  return as_aligned(table);
}

std::string readable(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_object()) {
    const Measured measured = value;
    return mean_text(measured) + (measured.half_width < 0 ? "" : " ± " + half_width_text(measured)) +
           note_text(measured);
  }
  if (!value.is_number_float()) return printable(to_label(value));
  const double number = value;
  if (number == std::round(number)) return to_label(value);
  return std::abs(number) < 0.01 || std::abs(number) >= 1e9 ? fmt::format("{:.4g}", number)
                                                            : fmt::format("{:.4f}", number);
}

std::string with_prefix(double value, const std::string& unit) {
  std::string_view prefixes = " kMGTPEZY";
  for (; value >= 999.5 && prefixes.size() > 1; value /= 1000) prefixes.remove_prefix(1);
  const std::string_view prefix = prefixes[0] == ' ' ? "" : prefixes.substr(0, 1);
  if (unit == "B" || unit == "FLOP") return fmt::format("{:.3g} {}{}", value, prefix, unit);
  return fmt::format("{:.3g}{}{}{}", value, prefix, unit.empty() ? "" : " ", unit);
}

std::string as_duration(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e12));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d {}h", whole / 86400, whole / 3600 % 24);
}

std::string as_date(double unix_seconds, bool for_reading) {
  const auto whole = static_cast<std::time_t>(unix_seconds);
  std::tm local{};
  localtime_r(&whole, &local);
  return for_reading ? fmt::format("{:%F %R}", local) : fmt::format("{:%FT%T%Ez}", local);
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, ' ');
  return text;
}

}  // namespace ropewalk
