#include "orchestrator/plan/notes.h"

#include <algorithm>
#include <set>

namespace ropewalk {
namespace {

void note_pretrained(const Cell& cell, const PretrainedModel& model, std::set<std::string>& notes) {
  const std::string name = to_label(cell.value("model.pretrained"));
  const bool is_given = cell.find("model.trained_length") != nullptr;
  notes.insert(fmt::format("{} has a trained length of {}, from {}", name, cell.integer("train.length"),
                           is_given ? "model.trained_length" : "its config's " + model.config.length_source));
  for (const std::string& note : model.config.notes) notes.insert(fmt::format("{}: {}", name, note));
  const Json& published = model.config.architecture.global_scaling;
  if (!published.empty() && cell.find("extend.scaling") != nullptr &&
      cell.value("extend.scaling") != "none") {
    notes.insert(fmt::format(
        "{} replaces the scaling that {} was published with ({} x{})", to_label(cell.value("extend.scaling")),
        name, to_label(published.at("extend.scaling")), to_label(published.at("extend.factor"))));
  }
}

}  // namespace

std::vector<std::string> varying_settings(const std::vector<Cell>& cells) {
  std::vector<std::string> keys;
  for (size_t index = 0; index < all_settings().size(); ++index) {
    const Setting& setting = all_settings()[index];
    if (is_within_cell(setting) || (setting.is_internal() && setting.key != "extend.after") ||
        setting.key == "model.trained_length" || setting.key == "train.batch_tokens" ||
        setting.key == "train.validate_every")
      continue;
    const auto text_in = [&](const Cell& cell) {
      return cell[index] == nullptr ? std::string_view() : std::string_view(cell[index]->json);
    };
    // A smaller budget is shown nowhere but among a search's trials.
    const auto first = std::ranges::find_if_not(cells, &Cell::is_probe);
    const bool varies = std::any_of(first, cells.end(), [&](const Cell& cell) {
      return !cell.is_probe() && text_in(cell) != text_in(*first);
    });
    // One that only follows another, as kv_heads follows heads, would add a column and no information.
    const bool is_written =
        setting.key == "train.batch" || setting.key == "eval.tokens" || setting.key == "extend.after" ||
        std::ranges::any_of(
            cells, [&](const Cell& cell) { return cell[index] != nullptr && cell[index]->key_origin; });
    if (varies && is_written) keys.push_back(setting.key);
  }
  return keys;
}

std::vector<std::string> notes_on(const std::vector<Cell>& cells, PretrainedModels& models) {
  std::set<std::string> notes;
  for (const Cell& cell : cells) {
    if (const PretrainedModel* model = models.of(cell)) note_pretrained(cell, *model, notes);
  }
  return {notes.begin(), notes.end()};
}

std::vector<std::string> warnings_on(const Cell& cell) {
  std::vector<std::string> warnings;
  const std::vector<Setting>& settings = all_settings();
  for (size_t index = 0; index < settings.size(); ++index) {
    if (!settings[index].warn || cell[index] == nullptr) continue;
    if (std::string warning = settings[index].warn(cell.lookup()); !warning.empty())
      warnings.push_back(std::move(warning));
  }
  return warnings;
}

}  // namespace ropewalk
