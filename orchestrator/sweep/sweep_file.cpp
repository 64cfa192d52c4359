// Reads a sweep file's sections, dotted keys and `exclude` entries, and applies the overrides of --set.
#include "orchestrator/sweep/sweep_file.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>
#include <span>
#include <sstream>

#include "support/spelling.h"

namespace ropewalk {
namespace {

bool is_section(const std::string& name) {
  return !name.empty() && std::ranges::count(all_settings(), name, &Setting::section) != 0;
}

size_t setting_named(const std::string& key, const Origin& origin) {
  if (const std::optional<size_t> index = find_setting(key); index && !all_settings()[*index].is_internal())
    return *index;
  std::vector<std::string> known = {"name", "exclude", "labels"};
  for (const Setting& setting : all_settings()) {
    if (!setting.section().empty() && key.find('.') == std::string::npos) known.push_back(setting.section());
    if (!setting.is_internal()) known.push_back(setting.key);
  }
  const std::string close = suggestion(key, known);
  refuse(origin, "unknown key '{}'.{}", key, close.empty() ? " `ropewalk settings` lists the keys" : close);
}

void add_once(Variant& variant, size_t index, std::vector<Choice> choices, const YamlNode& entry) {
  if (!variant.emplace(index, std::move(choices)).second) {
    refuse(entry.key_origin, "duplicate key '{}'", all_settings()[index].key);
  }
}

constexpr size_t kMostStages = 16;
constexpr std::string_view kLaterStage = "extend.then.";

void check_depth(size_t stage, const Origin& origin) {
  if (stage >= kMostStages) refuse(origin, "there are more than {} stages", kMostStages);
}

void check_stage(const Setting& setting, size_t stage, const Origin& origin) {
  check_depth(stage, origin);
  if (stage > 0 && (setting.key == "extend.seed" || setting.key == "extend.finetune_method" ||
                    setting.key.starts_with("extend.lora_")))
    refuse(origin, "{} is the same in all stages, so it goes in the first", setting.key);
}

Choice add_stage(Sweep& sweep, Variant variant, const YamlNode& entry) {
  sweep.later_stages.push_back(std::move(variant));
  Choice choice(sweep.later_stages.size() - 1, entry.origin);
  choice.key_origin = entry.key_origin;
  return choice;
}

std::vector<Variant> parse_section(Sweep& sweep, const YamlNode& section, const std::string& name,
                                   size_t stage);

// `stage` counts the stages of `extend` before the one that `entry` stands in.
std::vector<Choice> parse_entry(Sweep& sweep, const Setting& setting, const YamlNode& entry, size_t stage) {
  check_stage(setting, stage, entry.key_origin);
  if (setting.type != ValueType::kStage) return parse_choices(setting, entry, sweep.is_search);
  std::vector<Choice> choices;
  for (Variant& variant : parse_section(sweep, entry, setting.section(), stage + 1))
    choices.push_back(add_stage(sweep, std::move(variant), entry));
  return choices;
}

std::vector<Variant> parse_section(Sweep& sweep, const YamlNode& section, const std::string& name,
                                   size_t stage) {
  if (section.kind == YamlKind::kNull) return {{}};
  const bool is_axis = section.kind == YamlKind::kList;
  if (is_axis && section.children.empty()) refuse(section.origin, "{} is an empty list", section.key);
  if (is_axis && std::ranges::find(all_settings(), name, &Setting::section)->stage == Stage::kSweep)
    refuse(section.origin, "{} can't be an axis: it holds for the whole sweep", name);
  std::vector<Variant> variants;
  for (const YamlNode& mapping : is_axis ? std::span(section.children) : std::span(&section, 1)) {
    if (mapping.kind != YamlKind::kMapping)
      refuse(mapping.origin, "{} must be a mapping, or a list of mappings", section.key);
    Variant& variant = variants.emplace_back();
    for (const YamlNode& entry : mapping.children) {
      const size_t index = setting_named(name + "." + entry.key, entry.key_origin);
      variant[index] = parse_entry(sweep, all_settings()[index], entry, stage);
    }
  }
  return variants;
}

// Turns a key such as extend.then.base into extend.base, and returns how many stages come before the one that
// it is for.
size_t strip_stages(YamlNode& entry) {
  constexpr size_t kSection = std::string_view("extend.").size();
  size_t stage = 0;
  for (; entry.key.starts_with(kLaterStage); ++stage) {
    check_depth(stage, entry.key_origin);
    for (std::string* key : {&entry.key, &entry.text_of_key})
      key->erase(kSection, kLaterStage.size() - kSection);
  }
  return stage;
}

// Returns the variants that a dotted key goes into, and makes any stage that is missing on the way.
std::set<Variant*> variants_at(Sweep& sweep, const Setting& setting, size_t stage, const YamlNode& entry) {
  check_stage(setting, stage, entry.key_origin);
  std::set<Variant*> variants;
  for (Variant& variant : sweep.sections[setting.section()]) variants.insert(&variant);
  for (; stage > 0; --stage) {
    for (Variant* before : std::exchange(variants, {})) {
      std::vector<Choice>& next = (*before)[*find_setting("extend.then")];
      if (next.empty()) next.push_back(add_stage(sweep, {}, entry));
      for (const Choice& choice : next) variants.insert(&sweep.later_stages[choice.value]);
    }
  }
  return variants;
}

// Turns `position.parameters.a: 1` into `position.parameters: {a: 1}`. Empty for any other key.
std::optional<YamlNode> as_parameters(const YamlNode& entry) {
  const size_t at = entry.key.find('.', entry.key.find('.') + 1);
  const std::optional<size_t> index = find_setting(entry.key.substr(0, at));
  if (at == std::string::npos || !index || all_settings()[*index].type != ValueType::kParameters)
    return std::nullopt;
  YamlNode mapping{.kind = YamlKind::kMapping,
                   .origin = entry.origin,
                   .children = {entry},
                   .key = entry.key.substr(0, at),
                   .key_origin = entry.key_origin};
  mapping.children[0].text_of_key.erase(0, at + 1);
  return mapping;
}

// Replaces `choices` by each of the old combinations with each of the new values.
void change_parameter(std::vector<Choice>& choices, const std::vector<Choice>& changes) {
  std::map<Json, Choice> changed;
  for (const Choice& old : choices) {
    for (const Choice& change : changes) {
      Json merged = old.value;
      merged.update(change.value);
      std::vector<ValueRange> ranges = old.ranges;
      std::erase_if(ranges, [&](const ValueRange& range) { return change.value.contains(range.name); });
      ranges.insert(ranges.end(), change.ranges.begin(), change.ranges.end());
      Choice& choice =
          changed.try_emplace(Json::array({merged, ranges}), merged, change.origin).first->second;
      choice.key_origin = change.key_origin;
      choice.ranges = std::move(ranges);
      if (changed.size() > kMostParameterSets)
        refuse(change.origin, "the parameters have more than {} combinations", kMostParameterSets);
    }
  }
  choices.clear();
  for (auto& [value, choice] : changed) choices.push_back(std::move(choice));
}

void add_to_exclusion(Exclusion& exclusion, const std::string& whole_key, YamlNode entry) {
  if (entry.kind == YamlKind::kMapping && (is_section(whole_key) || whole_key.ends_with(".then"))) {
    for (const YamlNode& inner : entry.children)
      add_to_exclusion(exclusion, whole_key + "." + inner.key, inner);
    return;
  }
  entry.text_of_key.insert(0, whole_key, 0, whole_key.size() - entry.key.size());
  entry.key = whole_key;
  const size_t stage = strip_stages(entry);
  entry = as_parameters(entry).value_or(entry);
  const std::string& key = entry.key;
  const size_t index = setting_named(key, entry.key_origin);
  check_stage(all_settings()[index], stage, entry.key_origin);
  exclusion.stages.resize(std::max(exclusion.stages.size(), stage + 1));
  Setting setting = all_settings()[index];
  if (setting.stage == Stage::kSweep) refuse(entry.key_origin, "{} is no part of a cell", key);
  // Lengths and tasks are excluded one by one.
  setting.is_list &= !lists_lengths(setting) && key != "eval.tasks";
  add_once(exclusion.stages[stage], index, parse_choices(setting, entry), entry);
}

std::vector<Exclusion> parse_exclusions(const YamlNode& list) {
  constexpr size_t kMaxExclusions = 1000;
  if (list.kind == YamlKind::kNull) return {};
  if (list.children.size() > kMaxExclusions)
    refuse(list.origin, "exclude has more than {} entries", kMaxExclusions);
  std::vector<Exclusion> exclusions;
  for (const YamlNode& mapping :
       list.kind == YamlKind::kList ? std::span(list.children) : std::span(&list, 1)) {
    if (mapping.kind != YamlKind::kMapping || mapping.children.empty()) {
      refuse(mapping.origin,
             "an exclude entry must be a mapping, such as {{extend.scaling: linear, extend.factor: 2}}");
    }
    Exclusion& exclusion = exclusions.emplace_back(Exclusion{mapping.origin});
    for (const YamlNode& entry : mapping.children) add_to_exclusion(exclusion, entry.key, entry);
  }
  return exclusions;
}

// Reads a filter such as `encoding=rope,scaling=ntk,yarn`, as an `exclude` entry with those keys would be.
Variant parse_label_filter(const YamlNode& entry) {
  std::vector<YamlNode> conditions;
  std::istringstream parts(entry.text_of_key);
  for (std::string part; std::getline(parts, part, ',');) {
    const size_t equals = part.find('=');
    if (equals != std::string::npos) {
      const std::string name = trimmed(part.substr(0, equals));
      const std::optional<size_t> index = find_setting_by_short_name(lower_case(name));
      const std::string key = index ? all_settings()[*index].key : name;
      conditions.push_back(
          {YamlKind::kList, entry.key_origin, "", {}, lower_case(key), key, entry.key_origin});
    }
    if (conditions.empty()) break;
    conditions.back().children.push_back(
        {YamlKind::kScalar, entry.key_origin, trimmed(part.substr(equals + 1))});
  }
  if (conditions.empty())
    refuse(entry.key_origin, "a key of labels is KEY=VALUE, such as \"scaling=yarn\", and not '{}'",
           entry.text_of_key);
  Exclusion filter;
  for (const YamlNode& condition : conditions) add_to_exclusion(filter, condition.key, condition);
  if (filter.stages.size() > 1)
    refuse(entry.key_origin, "a label names the keys of a cell's last stage, without `then`");
  for (const auto& [index, choices] : filter.stages[0]) {
    if (is_within_cell(all_settings()[index]))
      refuse(entry.key_origin, "{} varies within a cell, so it can't have a label",
             all_settings()[index].key);
  }
  return std::move(filter.stages[0]);
}

std::vector<Label> parse_labels(const YamlNode& mapping) {
  constexpr size_t kMostLabels = 1000;
  constexpr size_t kMostLabelBytes = 200;
  if (mapping.kind == YamlKind::kNull) return {};
  if (mapping.kind != YamlKind::kMapping || mapping.children.size() > kMostLabels)
    refuse(mapping.origin,
           "labels must be a mapping of at most {} entries, such as {{\"scaling=yarn\": YaRN}}", kMostLabels);
  std::vector<Label> labels;
  for (const YamlNode& entry : mapping.children) {
    if (entry.kind != YamlKind::kScalar || entry.text.empty() || entry.text.size() > kMostLabelBytes)
      refuse(
          entry.key_origin,
          "the label of '{}' must be text of 1 to {} bytes. Within braces, a key with a comma needs quotes",
          entry.text_of_key, kMostLabelBytes);
    labels.push_back({entry.key_origin, from_text(to_text(entry.text)), parse_label_filter(entry)});
  }
  return labels;
}

// Applies an entry at the top of the file, or an override. Only an override may replace a setting that is
// there.
void apply(Sweep& sweep, YamlNode entry, bool is_override) {
  constexpr size_t kMaxNameBytes = 200;
  const size_t stage = strip_stages(entry);
  if (entry.key == "name") {
    if (entry.text.empty() || entry.text.size() > kMaxNameBytes) {
      refuse(entry.origin, "name must be text of 1 to {} bytes", kMaxNameBytes);
    }
    sweep.name = from_text(to_text(entry.text));
  } else if (entry.key == "exclude") {
    sweep.exclusions = parse_exclusions(entry);
  } else if (entry.key == "labels") {
    sweep.labels = parse_labels(entry);
  } else if (is_section(entry.key)) {
    sweep.sections[entry.key] = parse_section(sweep, entry, entry.key, 0);
  } else if (const std::optional<YamlNode> mapping = as_parameters(entry)) {
    const size_t index = setting_named(mapping->key, entry.key_origin);
    const Setting& setting = all_settings()[index];
    const std::vector<Choice> changes = parse_choices(setting, *mapping, sweep.is_search);
    for (Variant* variant : variants_at(sweep, setting, stage, entry)) {
      if (const auto [old, is_new] = variant->emplace(index, changes); !is_new)
        change_parameter(old->second, changes);
    }
  } else {
    const size_t index = setting_named(entry.key, entry.key_origin);
    const Setting& setting = all_settings()[index];
    const std::vector<Choice> choices = parse_entry(sweep, setting, entry, stage);
    for (Variant* variant : variants_at(sweep, setting, stage, entry)) {
      if (is_override) variant->erase(index);
      add_once(*variant, index, choices, entry);
    }
  }
}

}  // namespace

const Choice* Sweep::written(std::string_view key) const {
  const size_t index = find_setting(key).value();
  const Variant& variant = sections.at(all_settings()[index].section())[0];
  return variant.contains(index) ? variant.at(index).data() : nullptr;
}

const Json& Sweep::value(std::string_view key) const {
  return written(key) != nullptr ? written(key)->value
                                 : all_settings()[find_setting(key).value()].default_value;
}

YamlNode parse_override(const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos)
    fail<InputError>("--set {}: write KEY=VALUE, such as train.steps=100", argument);
  YamlNode entry = parse_yaml(argument.substr(equals + 1), "--set " + argument, /*has_lines=*/false);
  entry.text_of_key = argument.substr(0, equals);
  entry.key = lower_case(entry.text_of_key);
  entry.key_origin = entry.origin;
  return entry;
}

Sweep parse_sweep(const std::string& text, const fs::path& path, const std::vector<std::string>& overrides,
                  Mode mode) {
  const YamlNode root = parse_yaml(text, path.string());
  if (root.kind != YamlKind::kMapping)
    refuse(root.origin, "a sweep is a mapping of keys; `ropewalk init` writes one");
  Sweep sweep{from_text(to_text(path.stem().string())), path, text, overrides, root.origin};
  sweep.is_search = mode != Mode::kGrid;
  for (const Setting& setting : all_settings()) sweep.sections[setting.section()] = {{}};
  // Sections first, so that a dotted key at the top level adds to its section wherever it stands.
  for (const bool sections : {true, false}) {
    for (const YamlNode& entry : root.children) {
      if (is_section(entry.key) == sections && !entry.key.starts_with("x-")) apply(sweep, entry, false);
    }
  }
  for (const std::string& argument : overrides) apply(sweep, parse_override(argument), true);
  return mode == Mode::kAsWritten && !sweep.has_search_section() ? parse_sweep(text, path, overrides)
                                                                 : std::move(sweep);
}

Sweep read_sweep(const fs::path& path, const std::vector<std::string>& overrides, Mode mode) {
  const bool is_input = path == "-";
  std::ifstream file(is_input ? "/dev/stdin" : path, std::ios::binary);
  if (!file || fs::is_directory(path)) {
    fail<InputError>("can't read the sweep file {}: {}", path.string(), std::strerror(file ? EISDIR : errno));
  }
  std::string text(kMaxSweepBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kMaxSweepBytes)
    fail<InputError>("{} is larger than 1 MiB, the limit for a sweep file", path.string());
  return parse_sweep(text, is_input ? "sweep.yaml" : path, overrides, mode);
}

}  // namespace ropewalk
