#include "orchestrator/sweep/json_schema.h"

#include "schema/spec/declarations.h"

namespace ropewalk {
namespace {

Json reference(const std::string& name) { return {{"$ref", "#/definitions/" + name}}; }

Json one_value(const Setting& setting) {
  if (setting.type == ValueType::kStage) return reference(setting.section());
  if (setting.type == ValueType::kWord) return {{"enum", setting.words}};
  if (setting.type == ValueType::kFlag && !setting.words.empty())
    return {{"enum", {true, false, setting.words[0]}}};
  if (setting.type == ValueType::kFlag) return {{"type", "boolean"}};
  if (setting.type == ValueType::kPaths || setting.type == ValueType::kText) return {{"type", "string"}};
  if (setting.type == ValueType::kParameters) return {{"type", "object"}};
  // Some YAML readers take 1e4 or 500_000 for text.
  std::string pattern = "^([0-9][0-9_.]*([eE][-+]?[0-9]+)?";
  for (const std::string& word : setting.words) pattern += "|" + word;
  return {{"type", {setting.type == ValueType::kInteger ? "integer" : "number", "string"}},
          {"minimum", setting.minimum},
          {"maximum", setting.maximum},
          {"pattern", pattern + ")$"}};
}

Json one_or_list(const Json& item) {
  return {{"anyOf", {item, {{"type", "array"}, {"minItems", 1}, {"items", item}}}}};
}

}  // namespace

Json sweep_json_schema() {
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "Ropewalk sweep"},
                 {"type", "object"},
                 {"additionalProperties", false},
                 {"patternProperties", {{"^x-", {{"description", "Ignored: a place to define anchors."}}}}}};
  Json& top = schema["properties"];
  top["name"] = {{"description", "Names the sweep and its run folder. The default is the file's name."}};
  top["exclude"] = one_or_list({{"type", "object"}});
  top["exclude"]["description"] = "Cells to leave out, each as a mapping of dotted keys to values.";
  top["labels"] = {{"type", "object"},
                   {"description", "Names for tables and figures, as in {\"scaling=yarn\": YaRN}."}};
  const Json number = {{"type", {"number", "string"}}};
  schema["definitions"]["range"] = {
      {"type", "object"},
      {"additionalProperties", false},
      {"required", {"from", "to"}},
      {"properties",
       {{"from", number}, {"to", number}, {"count", number}, {"scale", {{"enum", {"linear", "log"}}}}}}};
  for (const Setting& setting : all_settings()) {
    if (setting.is_internal()) continue;
    Json value = one_value(setting);
    if (value.contains("minimum") && (setting.is_list || setting.stage != Stage::kSweep))
      value = {{"anyOf", {value, reference("range")}}};
    if (setting.is_list || setting.type == ValueType::kPaths) value = one_or_list(value);
    if (setting.stage != Stage::kSweep) value = one_or_list(value);
    value["description"] = setting.help;
    if (!setting.default_value.is_null()) value["default"] = setting.default_value;
    const std::string section = setting.section();
    if (section.empty()) {
      top[setting.key] = value;
      continue;
    }
    Json& definition = schema["definitions"][section];
    definition["type"] = "object";
    definition["additionalProperties"] = false;
    definition["properties"][setting.key.substr(section.size() + 1)] = value;
    top[section] = setting.stage == Stage::kSweep ? reference(section) : one_or_list(reference(section));
  }
  return schema;
}

}  // namespace ropewalk
