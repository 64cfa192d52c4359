#include "orchestrator/sweep/changes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace ropewalk {
namespace {

using KeyTexts = std::map<std::string, std::string>;

std::string as_list(const std::vector<std::string>& items) {
  return items.size() == 1 ? items[0] : fmt::format("[{}]", fmt::join(items, ", "));
}

std::string as_mapping(const KeyTexts& texts) {
  std::vector<std::string> entries;
  for (const auto& [key, text] : texts) entries.push_back(fmt::format("{}: {}", key, text));
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

std::string text_of(const Choice& choice) {
  if (choice.value.is_object()) {
    KeyTexts parameters;
    for (const auto& [name, number] : choice.value.items()) parameters[name] = to_label(number);
    for (const ValueRange& range : choice.ranges) parameters[range.name] = range.describe();
    return as_mapping(parameters);
  }
  if (!choice.ranges.empty()) return choice.ranges[0].describe();
  std::vector<std::string> items;
  for (const Json& item : choice.value) items.push_back(to_label(item));
  return as_list(items);
}

KeyTexts texts_of(const Sweep& sweep, const Variant& variant) {
  KeyTexts texts;
  for (const auto& [index, choices] : variant) {
    const Setting& setting = all_settings()[index];
    std::vector<std::string> items;
    for (const Choice& choice : choices)
      items.push_back(setting.type == ValueType::kStage
                          ? as_mapping(texts_of(sweep, sweep.later_stages[choice.value]))
                          : text_of(choice));
    texts[setting.key] = as_list(items);
  }
  return texts;
}

KeyTexts texts_of(const SweepText& version) try {
  const Sweep sweep = parse_sweep(version.text, "sweep", version.overrides, Mode::kSearch);
  KeyTexts texts;
  for (const auto& [section, variants] : sweep.sections) {
    // What all of a section's mappings share is a key like any other, and the rest is shown as their list.
    std::vector<KeyTexts> own;
    for (const Variant& variant : variants) own.push_back(texts_of(sweep, variant));
    for (const auto& [key, text] : KeyTexts(own[0])) {
      if (!std::ranges::all_of(
              own, [&](const KeyTexts& other) { return other.contains(key) && other.at(key) == text; }))
        continue;
      texts[key] = text;
      for (KeyTexts& other : own) other.erase(key);
    }
    std::vector<std::string> rest;
    std::ranges::transform(own, std::back_inserter(rest), as_mapping);
    if (rest.size() > 1) texts[section] = as_list(rest);
  }
  for (const Exclusion& exclusion : sweep.exclusions) {
    for (const Variant& stage : exclusion.stages) texts["exclude"] += as_mapping(texts_of(sweep, stage));
  }
  for (const Label& label : sweep.labels)
    texts["labels " + as_mapping(texts_of(sweep, label.settings))] = label.text;
  return texts;
} catch (const InputError& error) {
  // An earlier release may have accepted what this one refuses.
  return {{"(unreadable)", error.what()}};
}

}  // namespace

std::vector<KeyChange> changed_keys(const SweepText& before, const SweepText& after) {
  std::map<std::string, KeyChange> all;
  for (auto& [key, text] : texts_of(before)) all[key].before = std::move(text);
  for (auto& [key, text] : texts_of(after)) all[key].after = std::move(text);
  std::vector<KeyChange> changes;
  for (const auto& [key, change] : all) {
    if (change.before != change.after) changes.push_back({key, change.before, change.after});
  }
  return changes;
}

std::string describe_changes(const std::vector<KeyChange>& changes) {
  std::vector<std::string> parts;
  parts.reserve(changes.size());
  for (const auto& [key, before, after] : changes)
    parts.push_back(
        fmt::format("{}: {} -> {}", key, before.empty() ? "unset" : before, after.empty() ? "unset" : after));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace ropewalk
