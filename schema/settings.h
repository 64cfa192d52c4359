#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/json.h"

namespace ropewalk {

enum class ValueType : uint8_t { kInteger, kNumber, kWord, kFlag, kPaths };

// What a setting decides, and so which job's hash it enters.
enum class Stage : uint8_t { kTrain, kEval, kResources };

// "`key` is one of `values`". The key is declared earlier than the setting that depends on it.
struct Condition {
  std::string key;
  std::vector<std::string> values;
};

// The one declaration of a sweep key. Parsing, checking, the JSON Schema and the reference page derive from
// it.
struct Setting {
  std::string key;
  ValueType type = ValueType::kInteger;
  Stage stage = Stage::kTrain;
  // Null if the setting is required, or if `derived_default` describes its default.
  Json default_value;
  std::string derived_default;
  double minimum = 0;
  double maximum = 0;
  // The values of a kWord, or the words that may stand in place of a number.
  std::vector<std::string> words;
  // A list is then one value, and a list of lists is an axis.
  bool is_list = false;
  // Where this doesn't hold, the setting is dropped from the cell.
  std::optional<Condition> applies_when;
  // Set this on every new setting whose default keeps the old behaviour, so that stored jobs keep their
  // names.
  bool default_is_unhashed = false;
  std::string help;

  bool is_required() const { return default_value.is_null() && derived_default.empty(); }
  // "train" for "train.lr"; empty for a key at the top level.
  std::string section() const;
};

// In the order of the sweep file, with each section's settings together.
const std::vector<Setting>& all_settings();

// The index in all_settings().
std::optional<size_t> find_setting(std::string_view key);

// The resolved settings of one job, by dotted key. Asking for one that isn't there is an error.
struct Settings {
  Json values = Json::object();

  bool has(const std::string& key) const { return values.contains(key); }
  int64_t integer(const std::string& key) const { return values.at(key).get<int64_t>(); }
  double number(const std::string& key) const { return values.at(key).get<double>(); }
  std::string word(const std::string& key) const { return values.at(key).get<std::string>(); }
  bool flag(const std::string& key) const { return values.at(key).get<bool>(); }
};

inline void to_json(Json& json, const Settings& settings) { json = settings.values; }
inline void from_json(const Json& json, Settings& settings) { settings.values = json; }

}  // namespace ropewalk
