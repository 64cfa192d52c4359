#include "schema/spec/label.h"

#include "schema/spec/declarations.h"
#include "support/letters.h"

namespace ropewalk {
namespace {

// Returns " key=value" for each of the axes of this stage that has no place of its own in a label.
std::string other_axes(const Lookup& cell, const std::vector<std::string>& axes, Stage stage) {
  static const std::set<std::string> placed = {
      "model.pretrained",       "position.encoding", "position.base", "extend.base",
      "extend.scaling",         "extend.attention",  "extend.factor", "extend.finetune_steps",
      "extend.finetune_length", "extend.encoding",   "extend.after",  "position.module",
      "extend.module"};
  std::string text;
  for (const std::string& key : axes) {
    const Setting& setting = setting_named(key);
    if (setting.stage != stage || placed.contains(key)) continue;
    const Json& value = cell(key);
    if (value.is_null() || (!setting.tasks.empty() && value == setting.default_value)) continue;
    text += " " + (key.ends_with(".parameters") ? "" : key.substr(key.find('.') + 1) + "=") + to_label(value);
  }
  return text;
}

std::string model_words(const Lookup& cell) {
  if (const Json& name = cell("model.pretrained"); !name.is_null()) return to_label(name);
  if (const Json& module = cell("position.module"); !module.is_null()) return to_label(module);
  const Json& base = cell("position.base");
  const Json& encoding = cell("position.encoding");
  return (encoding.is_null() ? "" : to_label(encoding)) + (base.is_null() ? "" : " base " + to_label(base));
}

std::string extension_words(const Lookup& cell) {
  std::string text;
  if (const Json& earlier = cell("extend.after"); !earlier.is_null())
    text += " after (" + to_label(earlier) + ")";
  if (cell("extend.encoding") == "none") text += " unrotated";
  if (const Json& module = cell("extend.module"); !module.is_null()) text += " with " + to_label(module);
  if (const Json& base = cell("extend.base"); !base.is_null()) text += " to base " + to_label(base);
  for (const char* key : {"extend.scaling", "extend.attention"}) {
    if (const Json& word = cell(key); word.is_string() && word != setting_named(key).default_value)
      text += " " + to_label(word);
  }
  if (const Json& factor = cell("extend.factor"); !factor.is_null())
    text += (factor.is_number() ? " x" : " ") + to_label(factor);
  if (const Json& steps = cell("extend.finetune_steps"); steps > 0) {
    const Json& length = cell("extend.finetune_length");
    text += " tuned " + to_label(steps) + (length.is_null() ? "" : " at " + to_label(length));
  }
  return text;
}

}  // namespace

std::string cell_label(const Lookup& cell, const std::vector<std::string>& axes, Stage last) {
  std::string label = model_words(cell) + other_axes(cell, axes, Stage::kTrain);
  if (last >= Stage::kExtend) label += extension_words(cell) + other_axes(cell, axes, Stage::kExtend);
  if (last >= Stage::kEval) label += other_axes(cell, axes, Stage::kEval);
  return trimmed(label);
}

std::string extension_label(const Lookup& cell, const std::vector<std::string>& axes) {
  return trimmed(extension_words(cell) + other_axes(cell, axes, Stage::kExtend) +
                 other_axes(cell, axes, Stage::kEval));
}

Lookup without_keys(Lookup cell, std::set<std::string, std::less<>> keys) {
  return [cell = std::move(cell), keys = std::move(keys)](std::string_view key) -> const Json& {
    static const Json absent;
    return keys.contains(key) ? absent : cell(key);
  };
}

std::set<std::string, std::less<>> keys_of_tuned(const Json& tuned) {
  std::set<std::string, std::less<>> keys;
  for (const auto& [name, value] : tuned.items()) {
    std::string key = name;
    while (key.starts_with("extend.then.")) key.erase(key.find('.'), std::string_view(".then").size());
    keys.insert(key.substr(0, key.find('.', key.find('.') + 1)));
  }
  return keys;
}

Lookup config_lookup(const Json& config) {
  return [&config](std::string_view key) -> const Json& {
    static const Json absent;
    const std::string section = setting_named(key).section();
    const Json& values = section.empty() ? config : config.contains(section) ? config[section] : absent;
    const auto found = values.find(key.substr(key.find('.') + 1));
    return found == values.end() ? absent : *found;
  };
}

}  // namespace ropewalk
