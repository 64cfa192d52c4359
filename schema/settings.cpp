#include "schema/settings.h"

namespace ropewalk {

bool Setting::is_of_new_models() const {
  return (key.starts_with("model.") || key.starts_with("position.") || key.starts_with("train.")) &&
         key != "model.pretrained" && key != "model.trained_length" && key != "train.validate_every";
}

std::string Setting::section() const {
  const size_t dot = key.find('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

std::string Setting::describe_conditions() const {
  std::string text;
  for (const Condition& condition : applies_when)
    text += (text.empty() ? "" : ", and ") + condition.description;
  return text;
}

bool Setting::applies(const Lookup& cell) const {
  std::vector<const Json*> values;
  for (const Condition& condition : applies_when) {
    values.clear();
    for (const std::string& input : condition.keys) values.push_back(&cell(input));
    if (!condition.holds(values)) return false;
  }
  return true;
}

const Json& Settings::default_of(std::string_view key) const {
  const auto found = defaults_->find(key);
  if (found == defaults_->end()) fail<std::logic_error>("no setting is named {}", key);
  return *found;
}

bool Settings::has(std::string_view key) const {
  default_of(key);
  return values_.contains(key);
}

const Json& Settings::at(std::string_view key) const {
  if (const auto found = values_.find(key); found != values_.end()) return *found;
  const Json& fallback = default_of(key);
  if (fallback.is_null()) fail("the job has no setting {}", key);
  return fallback;
}

Settings Settings::with(const Json& changes) const {
  Settings changed = *this;
  changed.values_.update(changes);
  return changed;
}

Settings Settings::without(std::string_view prefix) const {
  Settings rest = *this;
  std::erase_if(rest.values_.get_ref<Json::object_t&>(),
                [&](const auto& entry) { return entry.first.starts_with(prefix); });
  return rest;
}

}  // namespace ropewalk
