#include "orchestrator/sweep/candidates.h"

#include <algorithm>
#include <cmath>

#include "support/sha256.h"

namespace ropewalk {
namespace {

std::string name_of_part(const std::string& key, const std::string& parameter) {
  return parameter.empty() ? key : key + "." + parameter;
}

// Returns the settings that have one written value throughout the sweep.
std::set<size_t> constant_settings(const Sweep& sweep) {
  std::set<size_t> constant;
  for (const auto& [name, variants] : sweep.sections) {
    if (name == "extend" && !sweep.later_stages.empty()) continue;
    for (const auto& [index, choices] : variants[0]) {
      const auto is_same = [&](const Variant& other) {
        return other.contains(index) && other.at(index).size() == 1 &&
               other.at(index)[0].json == choices[0].json;
      };
      if (std::ranges::all_of(variants, is_same)) constant.insert(index);
    }
  }
  return constant;
}

}  // namespace

int rungs_of(const Sweep& sweep) {
  return sweep.is_search && sweep.value("search.halving") != "none" ? sweep.value("search.rungs").get<int>()
                                                                    : 1;
}

// A Gaussian process needs the fewest trials, but its cost grows with their cube, and it learns nothing from
// pruned ones.
std::string sampler_of(const Sweep& sweep) {
  if (sweep.value("search.sampler") != "auto") return sweep.value("search.sampler");
  return rungs_of(sweep) > 1 || sweep.value("search.trials") > 200 ? "tpe" : "gp";
}

Candidates::Candidates(const Sweep& sweep, DerivedChoices& derived)
    : sweep_(sweep), derived_(derived), constant_settings_(constant_settings(sweep)) {
  for (std::string name : sweep.value("select.over")) {
    while (lower_case(name).starts_with("extend.then."))
      name.erase(name.find('.'), std::string_view(".then").size());
    const size_t end = name.find('.', name.find('.') + 1);
    const std::optional<size_t> index = find_setting_by_short_name(lower_case(name.substr(0, end)));
    const Origin& origin = sweep.written("select.over")->origin;
    if (!index || (end != std::string::npos && all_settings()[*index].type != ValueType::kParameters))
      refuse(origin, "select.over has '{}', which is no key. `ropewalk settings` lists the keys", name);
    const Setting& setting = all_settings()[*index];
    if (setting.stage > Stage::kExtend || is_within_cell(setting) || setting.type == ValueType::kStage)
      refuse(
          origin,
          "select.over can't have {}: it chooses how a model is made, and not its seeds or how it is scored",
          setting.key);
    const std::string parameter = end == std::string::npos ? "" : name.substr(end + 1);
    chosen_.push_back({*index, setting.canonical != nullptr ? setting.canonical(parameter) : parameter});
  }
}

std::vector<Candidates::Place> Candidates::places_in(const std::vector<WrittenStage>& stages) {
  std::vector<Place> places;
  std::map<const Choice*, std::string> names;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (size_t index = 0; index < all_settings().size(); ++index) {
      const Setting& setting = all_settings()[index];
      const Choice* choice = stages[stage].cell[index];
      if (choice == nullptr || !choice->key_origin || setting.stage == Stage::kSweep ||
          setting.type == ValueType::kStage || (setting.stage != Stage::kExtend && stage + 1 < stages.size()))
        continue;
      std::string name = setting.key;
      for (size_t before = 0; before < stage && setting.stage == Stage::kExtend; ++before)
        name.insert(name.find('.'), ".then");
      places.push_back({stage, index, names.try_emplace(choice, name).first->second});
    }
  }
  return places;
}

// A study keeps its name when its ranges are widened, or when seeds, tasks or lengths are added.
std::string Candidates::identify(const std::vector<WrittenStage>& stages, bool is_of_method) const {
  Json written = Json::array({stages.size()});
  for (const Place& place : places_in(stages)) {
    const Setting& setting = all_settings()[place.setting];
    const Choice& choice = *stages[place.stage].cell[place.setting];
    const bool is_test_data = setting.key == "data.eval" || setting.key == "eval.prompts";
    if (is_within_cell(setting) || setting.key == "train.validate_every" ||
        (is_of_method ? constant_settings_.contains(place.setting)
                      : is_test_data && sweep_.written("select.data") != nullptr))
      continue;
    Json value = choice.value;
    const auto leave_out = [&](const std::string& parameter) {
      if (parameter.empty()) value = nullptr;
      if (value.is_object()) value.erase(parameter);
    };
    for (const ValueRange& range : choice.ranges) {
      leave_out(range.name);
      if (!is_of_method) written.push_back(name_of_part(place.name, range.name));
    }
    for (const Chosen& chosen : chosen_) {
      if (is_of_method && chosen.setting == place.setting) leave_out(chosen.parameter);
    }
    if (!value.empty() && value != setting.default_value) written.push_back({place.stage, place.name, value});
  }
  if (!is_of_method) {
    for (const char* key : {"select.data", "select.metric", "select.length", "search.metric", "search.length",
                            "search.halving", "search.rungs", "search.reduction", "search.seed"})
      written.push_back(sweep_.value(key));
    for (const Exclusion& exclusion : sweep_.exclusions) {
      for (const Variant& stage : exclusion.stages) {
        Json& excluded = written.emplace_back();
        for (const auto& [index, choices] : stage) {
          for (const Choice& choice : choices) excluded[all_settings()[index].key].push_back(choice.value);
        }
      }
    }
  }
  return sha256(to_text(written)).substr(0, 16);
}

const std::vector<size_t>& Candidates::trials_of(const std::string& study,
                                                 const std::vector<WrittenStage>& stages) {
  const auto [entry, is_new] = trials_by_study_.try_emplace(study);
  if (!is_new) return entry->second;
  std::vector<ValueRange>& ranges = studies.emplace_back(Study{study}).ranges;
  for (const Place& place : places_in(stages)) {
    for (ValueRange range : stages[place.stage].cell[place.setting]->ranges) {
      range.name = name_of_part(place.name, range.name);
      if (std::ranges::count(ranges, range.name, &ValueRange::name) == 0) ranges.push_back(std::move(range));
    }
  }
  Trial middle{.study = study, .rung = ranges.empty() ? rungs_of(sweep_) - 1 : 0};
  for (const ValueRange& range : ranges) middle.point[range.name] = range.middle();
  for (const Trial& trial : sweep_.trials) {
    if (trial.study != study) continue;
    middle.number = std::max(middle.number, trial.number + 1);
    const auto holds = [&](const ValueRange& range) {
      return trial.point.at(range.name) >= range.low && trial.point.at(range.name) <= range.high;
    };
    if (!std::ranges::all_of(ranges, holds)) continue;
    entry->second.push_back(trials.size());
    trials.push_back(trial);
  }
  if (entry->second.empty()) {
    entry->second.push_back(trials.size());
    trials.push_back(std::move(middle));
  }
  return entry->second;
}

void Candidates::apply(const Trial& trial, std::vector<WrittenStage>& stages, Candidacy& candidacy) {
  for (const Place& place : places_in(stages)) {
    const Choice*& choice = stages[place.stage].cell[place.setting];
    if (choice->ranges.empty()) continue;
    Json value = choice->value;
    for (const ValueRange& range : choice->ranges) {
      const std::string name = name_of_part(place.name, range.name);
      (range.name.empty() ? value : value[range.name]) = candidacy.tuned[name] =
          range.typed(trial.point.at(name));
    }
    choice = derived_.respelled(*choice, value);
  }
}

void Candidates::note_chosen(const std::vector<WrittenStage>& stages, Candidacy& candidacy) {
  const std::vector<Place> places = places_in(stages);
  for (Chosen& chosen : chosen_) {
    const auto note = [&](const std::string& name, const Json& whole) {
      const Json value = chosen.parameter.empty() ? whole : whole.value(chosen.parameter, Json());
      chosen.values.insert(value);
      if (value.is_object()) {
        for (const auto& [parameter, number] : value.items())
          candidacy.tuned[name_of_part(name, parameter)] = number;
      } else if (!value.is_null()) {
        candidacy.tuned[name_of_part(name, chosen.parameter)] =
            value.is_array() ? Json(to_label(value)) : value;
      }
    };
    for (const Place& place : places) {
      if (place.setting == chosen.setting) note(place.name, stages[place.stage].cell[place.setting]->value);
    }
    const Choice* last = stages.back().cell[chosen.setting];
    if (last == nullptr) chosen.values.insert(Json());
    if (last != nullptr && !last->key_origin) note(all_settings()[chosen.setting].key, last->value);
  }
}

void Candidates::cut_budget(int rung, Cell& cell) {
  const std::string key = sweep_.value("search.halving");
  const Choice* whole = cell.find(key);
  const Origin& origin = sweep_.written("search.halving")->origin;
  if (whole == nullptr || !whole->value.is_number() || whole->value == 0)
    refuse(origin, "search.halving needs a number above 0 for {}, in every cell that is searched", key);
  const double parts = std::pow(sweep_.value("search.reduction").get<double>(), rungs_of(sweep_) - 1 - rung);
  if (whole->value < parts)
    refuse(origin, "{} ({}) is too small for {} rungs", key, whole->json, rungs_of(sweep_));
  cell.set(key, derived_.respelled(*whole, std::llround(whole->value.get<double>() / parts)));
}

void Candidates::for_each(const Cell& written, const std::vector<WrittenStage>& earlier, const Visit& visit) {
  if (!sweep_.is_search && chosen_.empty()) return visit(written, earlier, nullptr);
  std::vector<WrittenStage> stages = earlier;
  stages.push_back({nullptr, written});
  const auto add = [&](std::vector<WrittenStage> own, Candidacy candidacy) {
    note_chosen(own, candidacy);
    Cell last = std::move(own.back().cell);
    own.pop_back();
    if (candidacy.is_probe) cut_budget(candidacy.rung, last);
    visit(last, own, &candidacies.emplace_back(std::move(candidacy)));
  };
  const Candidacy shared{.method = identify(stages, /*is_of_method=*/true),
                         .study = sweep_.is_search ? identify(stages, false) : ""};
  if (!sweep_.is_search) return add(stages, shared);
  for (const size_t index : trials_of(shared.study, stages)) {
    const Trial& trial = trials[index];
    if (trial.state == Trial::State::kInvalid) continue;
    std::vector<WrittenStage> own = stages;
    Candidacy candidacy = shared;
    candidacy.trial = trial.number;
    apply(trial, own, candidacy);
    for (candidacy.rung = trial.point.empty() ? trial.rung : 0; candidacy.rung <= trial.rung;
         ++candidacy.rung) {
      candidacy.is_probe = candidacy.rung + 1 < rungs_of(sweep_);
      add(own, candidacy);
    }
  }
}

void Candidates::check() const {
  if (sweep_.is_search &&
      std::ranges::all_of(studies, [](const Study& study) { return study.ranges.empty(); }))
    refuse(sweep_.origin, "a search needs a range, such as `base: {{from: 1e3, to: 1e7, scale: log}}`");
}

std::set<std::string> Candidates::constant_keys() const {
  std::set<std::string> keys;
  for (const Chosen& chosen : chosen_) {
    if (chosen.values.size() < 2 && !sweep_.is_search)
      keys.insert(name_of_part(all_settings()[chosen.setting].key, chosen.parameter));
  }
  return keys;
}

}  // namespace ropewalk
