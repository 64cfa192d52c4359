#include "orchestrator/sweep/cell.h"

#include <algorithm>
#include <numeric>

namespace ropewalk {
namespace {

// Returns the settings' indices sorted by key, so that moving a declaration changes no job's name.
const std::vector<size_t>& sorted_settings() {
  static const std::vector<size_t> sorted = [] {
    std::vector<size_t> indices(all_settings().size());
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::sort(indices, {}, [](size_t index) { return all_settings()[index].key; });
    return indices;
  }();
  return sorted;
}

void begin_member(std::string& text, std::string_view key) {
  if (text.back() != '{') text += ',';
  text.append("\"").append(key).append("\":");
}

}  // namespace

size_t Cell::index_of(std::string_view key) {
  const std::optional<size_t> index = find_setting(key);
  if (!index) fail("no setting is named {}", key);
  return *index;
}

Cell Cell::at_stage(const Cell& stage) const {
  Cell mixed;
  for (size_t index = 0; index < choices_.size(); ++index)
    mixed[index] = (all_settings()[index].stage == Stage::kExtend ? stage : *this)[index];
  return mixed;
}

std::vector<Cell*> stages_of(Cell& cell) {
  std::vector<Cell*> stages;
  stages.reserve(cell.earlier_stages.size() + 1);
  for (Cell& stage : cell.earlier_stages) stages.push_back(&stage);
  stages.push_back(&cell);
  return stages;
}

bool is_among(const Choice* choice, const std::vector<Choice>& named) {
  return choice != nullptr && std::ranges::any_of(named, [&](const Choice& one) {
           // A cell has one task, which is named by itself.
           if (choice->value.is_array() && !one.value.is_array()) return one.value == choice->value[0];
           if (!one.value.is_object()) return one.value == choice->value;
           Json merged = choice->value;
           merged.update(one.value);
           return merged == choice->value;
         });
}

Lookup Cell::lookup() const {
  return [this](std::string_view key) -> const Json& {
    static const Json absent;
    const Choice* choice = find(key);
    return choice == nullptr ? absent : choice->value;
  };
}

void Cell::refuse_for(const SettingError& error) const {
  std::vector<std::string_view> keys = error.keys;
  keys.emplace_back("model.pretrained");
  refuse(origin(keys), "{}", error.what());
}

const Origin& Cell::origin(const std::vector<std::string_view>& keys) const {
  for (const std::string_view key : keys) {
    if (const Choice* choice = find(key); choice != nullptr && choice->key_origin) return choice->origin;
  }
  return find("precision")->origin;
}

// Text is joined by hand because building JSON objects would take most of the time to plan a large sweep.
std::string Cell::flat_json(const Filter& wanted) const {
  const std::vector<Setting>& settings = all_settings();
  std::string text = "{";
  text.reserve(256);
  for (const size_t index : sorted_settings()) {
    const Setting& setting = settings[index];
    if (choices_[index] == nullptr || !wanted(setting, *choices_[index])) continue;
    begin_member(text, setting.key);
    text += choices_[index]->json;
  }
  return text + "}";
}

Json Cell::settings() const {
  return from_text(flat_json([](const Setting&, const Choice&) { return true; }));
}

std::string Cell::nested_json(const Filter& wanted) const {
  std::string text = "{";
  std::string open;
  const std::vector<Setting>& settings = all_settings();
  for (size_t index = 0; index < choices_.size(); ++index) {
    const Setting& setting = settings[index];
    if (choices_[index] == nullptr || !wanted(setting, *choices_[index])) continue;
    if (const std::string section = setting.section(); section != open) {
      if (!open.empty()) text += '}';
      open = section;
      begin_member(text, open);
      text += '{';
    }
    begin_member(text, std::string_view(setting.key).substr(setting.key.find('.') + 1));
    text += choices_[index]->json;
  }
  return text + (open.empty() ? "}" : "}}");
}

}  // namespace ropewalk
