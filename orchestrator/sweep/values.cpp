// Turns YAML nodes into a setting's values, checks their type and range, and tells an axis from a list.
#include "orchestrator/sweep/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <span>

#include "support/spelling.h"

namespace ropewalk {
namespace {

Json parse_numeric(const Setting& setting, const YamlNode& node) {
  const std::optional<double> number = parse_number(node.text);
  const bool is_whole = setting.type == ValueType::kInteger;
  if (!number || *number < setting.minimum || *number > setting.maximum ||
      (is_whole && *number != std::floor(*number))) {
    const bool has_leading_zero =
        node.text.size() > 1 && node.text[0] == '0' && std::isdigit(node.text[1]) != 0;
    refuse(node.origin, "{} must be {}, not '{}'{}", setting.key, describe_values(setting), node.text,
           has_leading_zero ? " (write numbers with no leading zero and no comma)" : "");
  }
  if (is_whole) return static_cast<int64_t>(*number);
  return *number + 0.0;  // -0 is 0
}

bool is_numeric(const Setting& setting) {
  return setting.type == ValueType::kInteger || setting.type == ValueType::kNumber;
}

// A search that chose among seeds or evaluations would only find luck.
bool can_be_searched(const Setting& setting) {
  return !setting.is_list && setting.stage <= Stage::kExtend && setting.key != "train.seed" &&
         setting.key != "extend.seed";
}

// Parses one value, which is a scalar, a range to search or, for lists and paths, an array.
Choice parse_value(const Setting& setting, const YamlNode& node) {
  if (is_numeric(setting) && node.kind == YamlKind::kMapping) {
    const ValueRange range = parse_range(setting, node);
    // Other keys apply only where there are some steps, and that must be the same for every trial.
    if (setting.key == "extend.finetune_steps" && range.low == 0)
      refuse(node.origin, "a search of {} must begin at 1", setting.key);
    Choice choice(range.typed(range.middle()), node.origin);
    choice.ranges = {range};
    return choice;
  }
  if (!setting.is_list && setting.type != ValueType::kPaths)
    return {parse_scalar(setting, node), node.origin};
  if (node.kind != YamlKind::kList) return {Json::array({parse_scalar(setting, node)}), node.origin};
  if (node.children.empty()) refuse(node.origin, "{} is an empty list", setting.key);
  std::vector<Json> items;
  items.reserve(node.children.size());
  for (const YamlNode& item : node.children) items.push_back(parse_scalar(setting, item));
  return {setting.type == ValueType::kNumber ? Json(items) : Json(std::set(items.begin(), items.end())),
          node.origin};
}

// Returns every combination of the parameters' values.
std::vector<Choice> parse_parameters(const Setting& setting, const YamlNode& node, bool keeps_ranges) {
  if (node.kind != YamlKind::kMapping || node.children.empty())
    refuse(node.origin, "{} must be {}", setting.key, describe_values(setting));
  std::vector<Choice> combinations = {{Json::object(), node.origin}};
  for (const YamlNode& entry : node.children) {
    const Setting number{.key = setting.key + "." + entry.text_of_key,
                         .type = ValueType::kNumber,
                         .minimum = -1e30,
                         .maximum = 1e30};
    const std::vector<Choice> values = parse_choices(number, entry, keeps_ranges);
    if (combinations.size() * values.size() > kMostParameterSets)
      refuse(entry.origin, "{} has more than {} combinations", setting.key, kMostParameterSets);
    const std::string name =
        setting.canonical != nullptr ? setting.canonical(entry.text_of_key) : entry.text_of_key;
    std::vector<Choice> longer;
    for (const Choice& combination : combinations) {
      for (const Choice& value : values) {
        Json merged = combination.value;
        merged[name] = value.value;
        std::vector<ValueRange>& ranges = longer.emplace_back(std::move(merged), node.origin).ranges =
            combination.ranges;
        for (const ValueRange& range : value.ranges) ranges.emplace_back(range).name = name;
      }
    }
    combinations = std::move(longer);
  }
  return combinations;
}

}  // namespace

std::optional<double> parse_number(std::string text) {
  if (text.starts_with('_')) return std::nullopt;
  std::erase(text, '_');
  if (text.starts_with('+')) text.erase(0, 1);
  // YAML 1.1 reads 010 as eight and YAML 1.2 as ten, and in a list 1,000 is two numbers.
  if (text.size() > 1 && text[0] == '0' && std::isdigit(text[1]) != 0) return std::nullopt;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

Json parse_scalar(const Setting& setting, const YamlNode& node) {
  if (node.kind != YamlKind::kScalar || node.text.empty()) {
    refuse(node.origin, "{} must be {}, not {}", setting.key, describe_values(setting),
           node.kind == YamlKind::kList      ? "a list"
           : node.kind == YamlKind::kMapping ? "a mapping"
                                             : "empty or null");
  }
  std::string word = lower_case(node.text);
  if (std::ranges::count(setting.words, word) != 0) return word;
  if (setting.type == ValueType::kWord && word.find(',') != std::string::npos)
    refuse(node.origin, "a list goes in brackets: [{}]", node.text);
  switch (setting.type) {
    case ValueType::kInteger:
    case ValueType::kNumber:
      return parse_numeric(setting, node);
    case ValueType::kPaths:
    case ValueType::kText:
    case ValueType::kParameters:
      return setting.canonical != nullptr ? setting.canonical(node.text) : node.text;
    case ValueType::kFlag:
      if (word == "true" || word == "yes" || word == "on") return true;
      if (word == "false" || word == "no" || word == "off") return false;
      refuse(node.origin, "{} must be {}, not '{}'", setting.key, describe_values(setting), node.text);
    case ValueType::kWord:
    case ValueType::kStage:
      break;
  }
  refuse(node.origin, "{} must be {}, not '{}'.{}", setting.key, describe_values(setting), node.text,
         suggestion(word, setting.words));
}

std::optional<size_t> find_setting_by_short_name(const std::string& name) {
  const std::string key = name == "model"          ? "model.pretrained"
                          : name == "data"         ? "data.eval"
                          : name == "train_length" ? "train.length"
                                                   : name;
  const auto found = std::ranges::find_if(all_settings(), [&](const Setting& setting) {
    return !setting.is_internal() && (setting.key == key || setting.key.ends_with("." + key));
  });
  return found == all_settings().end() ? std::nullopt : std::optional<size_t>(found - all_settings().begin());
}

std::vector<Choice> parse_choices(const Setting& setting, const YamlNode& written, bool keeps_ranges) {
  const bool lists_ranges = is_numeric(setting) && !(keeps_ranges && can_be_searched(setting));
  const YamlNode node = lists_ranges ? with_ranges_listed(setting, written) : written;
  const bool holds_lists = std::ranges::count(node.children, YamlKind::kList, &YamlNode::kind) != 0;
  std::vector<Choice> choices;
  if (setting.type == ValueType::kParameters) {
    for (const YamlNode& mapping : node.kind == YamlKind::kList && !node.children.empty()
                                       ? std::span(node.children)
                                       : std::span(&node, 1)) {
      std::ranges::move(parse_parameters(setting, mapping, keeps_ranges), std::back_inserter(choices));
    }
  } else if (node.kind != YamlKind::kList || node.children.empty() || (setting.is_list && !holds_lists)) {
    if (node.kind == YamlKind::kList && node.children.empty())
      refuse(node.origin, "{} is an empty list", setting.key);
    choices.push_back(parse_value(setting, node));
  } else {
    if (setting.stage == Stage::kSweep)
      refuse(node.origin, "{} holds for the whole sweep, so it can't be an axis", setting.key);
    for (const YamlNode& item : node.children) choices.push_back(parse_value(setting, item));
  }
  for (Choice& choice : choices) choice.key_origin = node.key_origin;
  return choices;
}

std::string describe_values(const Setting& setting) {
  const std::string words = fmt::format("{}", fmt::join(setting.words, ", "));
  switch (setting.type) {
    case ValueType::kWord:
      return (setting.words.size() > 1 ? "one of " : "") + words;
    case ValueType::kFlag:
      return words.empty() ? "true or false" : "true, false or " + words;
    case ValueType::kPaths:
      return "a path";
    case ValueType::kText:
      return words.empty() ? "text" : "text, or " + words;
    case ValueType::kParameters:
      return "a mapping of names to numbers";
    case ValueType::kStage:
      return "a mapping with the keys of extend";
    case ValueType::kInteger:
    case ValueType::kNumber:
      break;
  }
  return fmt::format("a {}number from {:.10g} to {:.10g}{}",
                     setting.type == ValueType::kInteger ? "whole " : "", setting.minimum, setting.maximum,
                     words.empty() ? "" : ", or " + words);
}

}  // namespace ropewalk
