#include "orchestrator/plan/method_labels.h"

#include "schema/spec/label.h"

namespace ropewalk {

std::string method_label(const Cell& cell, const Sweep& sweep, const std::vector<std::string>& axes) {
  const Lookup whole = cell.lookup();
  std::map<std::string, Json, std::less<>> replaced;
  for (const auto& [name, value] : cell.candidacy->tuned.items()) {
    const std::string key = *keys_of_tuned({{name, value}}).begin();
    Json& rest = replaced.try_emplace(key, whole(key)).first->second;
    if (rest.is_object()) rest.erase(name.substr(name.rfind('.') + 1));
    if (!rest.is_object() || rest.empty()) rest = nullptr;
    // That label has the tuned values of the earlier stages.
    if (key.starts_with("extend.") && !cell.earlier_stages.empty())
      replaced["extend.after"] = "earlier stages";
  }
  if (sweep.is_search) replaced[sweep.value("search.halving").get<std::string>()] = nullptr;
  const std::string label = cell_label(
      [&](std::string_view key) -> const Json& {
        const auto found = replaced.find(key);
        return found != replaced.end() ? found->second : whole(key);
      },
      axes);
  return label.empty() ? "all" : label;
}

void tell_methods_apart(std::vector<PlannedCell>& cells) {
  std::map<std::string, std::map<std::string, size_t>> numbers;
  for (const PlannedCell& cell : cells) {
    auto& alike = numbers[cell.method_label];
    alike.emplace(cell.candidacy.method, alike.size() + 1);
  }
  for (PlannedCell& cell : cells) {
    if (const auto& alike = numbers[cell.method_label]; alike.size() > 1)
      cell.method_label += fmt::format(" ({})", alike.at(cell.candidacy.method));
  }
}

}  // namespace ropewalk
