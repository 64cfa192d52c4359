#include "orchestrator/results/methods.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "schema/spec/label.h"
#include "support/letters.h"

namespace ropewalk {
namespace {

using Keys = std::set<std::string, std::less<>>;

bool sets_optimizer(const std::string& key) {
  return std::ranges::any_of(
      std::array{"lr", "warmup", "weight_decay", "clip", "batch", "schedule", "decay_share"},
      [&](const char* name) {
        return key == fmt::format("train.{}", name) || key == fmt::format("extend.finetune_{}", name) ||
               key == "train.muon_lr";
      });
}

bool holds_numbers(const Setting& setting) {
  return setting.type == ValueType::kInteger || setting.type == ValueType::kNumber ||
         setting.type == ValueType::kParameters;
}

// The points of a range have six digits, of which a label needs three.
void round_fractions(Json& value) {
  if (value.is_structured()) {
    for (Json& part : value) round_fractions(part);
  }
  if (!value.is_number_float()) return;
  const double number = value;
  value = std::abs(number) >= 100 ? std::round(number) : std::stod(fmt::format("{:.3g}", number));
}

// A label may lose these numbers, but must still say that its cell has them where another doesn't.
constexpr std::array kLastingWords = {std::pair("extend.base", "new base"),
                                      std::pair("extend.finetune_steps", "tuned")};

// Labeller finds the keys that the labels can do without.
class Labeller {
 public:
  Labeller(const Scores& scores, bool of_models) : scores_(scores), of_models_(of_models) {
    for (const ScoredCell& cell : scores.cells) configs_.push_back(from_text(cell.config));
    for (const auto& [key, word] : kLastingWords) {
      if (!std::ranges::all_of(configs_, [&](const Json& config) { return config_lookup(config)(key) > 0; }))
        partly_used_.insert(key);
    }
  }

  std::vector<std::string> shortest() {
    std::vector<std::string> labels = all_labels();
    const size_t distinct = count_distinct(labels);
    const auto try_without = [&](Keys& left_out, const std::string& name) {
      if (!left_out.insert(name).second) return;
      std::vector<std::string> shorter = all_labels();
      if (count_distinct(shorter) < distinct) {
        left_out.erase(name);
      } else {
        labels = std::move(shorter);
      }
    };
    for (const ScoredCell& cell : scores_.cells) {
      for (const CellLabel& label : cell.labels) named_.insert(label.keys.begin(), label.keys.end());
    }
    for (const std::string& key : named_) try_without(replaced_, key);
    for (const ScoredCell& cell : scores_.cells) {
      for (const std::string& key : keys_of_tuned(cell.selected)) {
        if (holds_numbers(setting_named(key)) && tried_.insert(key).second) try_without(hidden_, key);
      }
    }
    for (const std::string& key : shared_keys()) try_without(hidden_, key);
    for (Json& config : configs_) round_fractions(config);
    std::vector<std::string> rounded = all_labels();
    return count_distinct(rounded) < distinct ? labels : rounded;
  }

 private:
  // Returns the keys that have one value wherever they are set. A word that only some cells have is what
  // tells those apart.
  std::vector<std::string> shared_keys() const {
    Keys shown(scores_.keys.begin(), scores_.keys.end());
    shown.insert({"position.base", "position.module", "model.pretrained", "extend.base", "extend.module",
                  "extend.scaling", "extend.attention", "extend.factor", "extend.finetune_steps",
                  "extend.finetune_length"});
    std::vector<std::string> shared;
    for (const std::string& key : shown) {
      std::set<Json> values;
      for (const Json& config : configs_) values.insert(config_lookup(config)(key));
      const bool is_detail =
          holds_numbers(setting_named(key)) || key.ends_with(".formula") || key == "data.train";
      if (is_detail && key != "extend.finetune_steps" && values.size() > 1) values.erase(nullptr);
      if (values.size() == 1 && !values.begin()->is_null()) shared.push_back(key);
    }
    return shared;
  }

  size_t count_distinct(const std::vector<std::string>& labels) const {
    std::set<std::pair<std::string_view, std::string_view>> distinct;
    for (size_t cell = 0; cell < labels.size(); ++cell)
      distinct.emplace(scores_.cells[cell].data, labels[cell]);
    return distinct.size();
  }

  std::string label_of(size_t index) const {
    const ScoredCell& cell = scores_.cells[index];
    Keys left_out = hidden_;
    Keys unnamed = partly_used_;
    std::string of_model;
    std::string of_extension;
    for (const CellLabel& label : cell.labels) {
      const bool extends = std::ranges::any_of(
          label.keys, [](const std::string& key) { return setting_named(key).stage != Stage::kTrain; });
      (extends ? of_extension : of_model) += label.text + " ";
      for (const std::string& key : label.keys) {
        if (!replaced_.contains(key)) continue;
        left_out.insert(key);
        unnamed.erase(key);
        // A module's file stands where its encoding would.
        if (key == "position.encoding" || key == "position.module")
          left_out.insert({"position.encoding", "position.module"});
      }
    }
    const Lookup whole = config_lookup(configs_[index]);
    if (whole("extend.scaling") == "custom" && !left_out.contains("extend.formula") &&
        std::ranges::count(scores_.keys, "extend.formula") != 0)
      left_out.insert("extend.scaling");
    const Lookup shown = without_keys(whole, left_out);
    // A checkpoint's encoding and base are its own, and say nothing once its name is gone.
    const Lookup model = whole("model.pretrained").is_null()
                             ? shown
                             : without_keys(shown, {"position.encoding", "position.base"});
    std::string label = trimmed(of_model + cell_label(model, scores_.keys, Stage::kTrain));
    const bool is_model = of_models_ && !cell.is_finetuned && whole("extend.scaling") != "fitted";
    if (!is_model) label = trimmed(label + " " + of_extension + extension_label(shown, scores_.keys));
    for (const auto& [key, word] : kLastingWords) {
      if (!is_model && unnamed.contains(key) && left_out.contains(key) && whole(key) > 0)
        label = trimmed(label + " " + word);
    }
    const std::string plain = !cell.labels.empty() && !is_model ? cell.labels[0].text
                              : whole("model.pretrained").is_null()
                                  ? cell_label(without_keys(whole, {"position.base"}), {},
                                               is_model ? Stage::kTrain : Stage::kExtend)
                              : cell.is_unextended ? "unchanged"
                                                   : extension_label(whole, {});
    return scores_.source_of(cell) + (label.empty() ? plain : label);
  }

  std::vector<std::string> all_labels() const {
    std::vector<std::string> labels(configs_.size());
    for (size_t cell = 0; cell < labels.size(); ++cell) labels[cell] = label_of(cell);
    return labels;
  }

  const Scores& scores_;
  bool of_models_;
  std::vector<Json> configs_;
  // The first are left out of every label, and the second where one of the user's labels names them.
  Keys hidden_ = {"data.eval"};
  Keys replaced_;
  Keys named_, tried_;
  // These are the keys of kLastingWords that only some of the cells use.
  Keys partly_used_;
};

}  // namespace

std::string group_of_cell(const Scores& scores, size_t cell, Grouping grouping) {
  const ScoredCell& own = scores.cells[cell];
  Json key = Json::array({scores.source_of(own), own.is_finetuned, own.labels});
  for (size_t at = own.values.size() - scores.keys.size(); const std::string& name : scores.keys) {
    const Json& value = own.values[at++];
    const Setting& setting = setting_named(name);
    if (name == "data.eval" ||
        (grouping != Grouping::kCell && (setting.stage == Stage::kEval || sets_optimizer(name))))
      continue;
    key.push_back(grouping == Grouping::kMethod && holds_numbers(setting) ? Json(value.is_null()) : value);
  }
  return to_text(key);
}

std::vector<std::string> short_labels(const Scores& scores, bool of_models) {
  return Labeller(scores, of_models).shortest();
}

bool has_user_labels(const Scores& scores) {
  return std::ranges::any_of(scores.cells, [](const ScoredCell& cell) { return !cell.labels.empty(); });
}

}  // namespace ropewalk
