// Expands a sweep into cells, applies `exclude`, and refuses whatever has no effect.
#include "orchestrator/sweep/grid.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "orchestrator/sweep/cell_defaults.h"
#include "orchestrator/sweep/cell_rules.h"
#include "orchestrator/sweep/stages.h"

namespace ropewalk {
namespace {

// Walks the settings in order, branching at each axis. A setting that doesn't apply never branches, so the
// work is that of the cells that remain.
class Walk {
 public:
  // It gets a cell, the stages of `extend` before the cell's own, and how many cells it stands for.
  using Visit = std::function<void(const Cell&, const std::vector<WrittenStage>&, double)>;

  // To only count cells, it branches only where a later setting depends on the choice.
  Walk(const Sweep& sweep, DerivedChoices& derived, const CheckpointSettings& models, bool only_counts,
       Visit visit)
      : later_stages_(sweep.later_stages), models_(models), visit_(std::move(visit)) {
    std::optional<std::string> section;
    for (const Setting& setting : all_settings()) {
      const bool begins_section = std::exchange(section, setting.section()) != setting.section();
      Step step{begins_section ? &sweep.sections.at(setting.section()) : nullptr,
                setting.derived_default.empty() ? derived.get(setting.default_value) : nullptr,
                setting.is_of_new_models(), !only_counts || lists_lengths(setting)};
      for (const Condition& condition : setting.applies_when) {
        std::vector<size_t>& inputs = step.inputs.emplace_back();
        for (const std::string& key : condition.keys)
          steps_.at(inputs.emplace_back(Cell::index_of(key))).branches = true;
      }
      steps_.push_back(std::move(step));
    }
  }

  void from(size_t index, const Variant* variant = nullptr, double count = 1) {
    if (index == steps_.size()) return visit_(cell_, earlier_, count);
    if (steps_[index].variants == nullptr) return choose(index, *variant, count);
    for (const Variant& next : *steps_[index].variants) choose(index, next, count);
  }

 private:
  struct Step {
    const std::vector<Variant>* variants;
    // `fallback` is the default, whose value is null for a required setting.
    const Choice* fallback;
    bool is_of_new_models;
    bool branches;
    // `inputs` has the settings that each of its conditions reads.
    std::vector<std::vector<size_t>> inputs;
  };

  // An evaluation's setting also applies if an earlier stage needs it, as its mix needs the wording of
  // prompts.
  bool applies(size_t index) {
    const auto applies_at = [&](const WrittenStage& stage) {
      return holds(index, cell_.at_stage(stage.cell));
    };
    return holds(index, cell_) || (index > then_ && std::ranges::any_of(earlier_, applies_at));
  }

  bool holds(size_t index, const Cell& cell) {
    static const Json absent;
    for (size_t condition = 0; condition < steps_[index].inputs.size(); ++condition) {
      values_.clear();
      for (const size_t input : steps_[index].inputs[condition])
        values_.push_back(cell[input] != nullptr ? &cell[input]->value : &absent);
      if (!all_settings()[index].applies_when[condition].holds(values_)) return false;
    }
    return true;
  }

  // Goes through the settings of `extend` once more for each of the next stages. An empty one is no stage.
  void choose_next_stage(const Variant& variant, double count) {
    const Cell before = cell_;
    for (const Choice& choice : variant.at(then_)) {
      cell_ = before;
      cell_[then_] = nullptr;
      const Variant& next = later_stages_[choice.value];
      if (next.empty()) {
        from(then_ + 1, &variant, count);
        continue;
      }
      earlier_.emplace_back(WrittenStage{&variant, before}).cell[then_] = &choice;
      choose(first_of_extend_, next, count);
      earlier_.pop_back();
    }
    cell_ = before;
  }

  std::span<const Choice> choices_of(size_t index, const Variant& variant) const {
    if (const auto written = variant.find(index); written != variant.end()) return written->second;
    return !earlier_.empty() && index < then_ ? inherited_choices(earlier_, index)
                                              : std::span<const Choice>();
  }

  void choose(size_t index, const Variant& variant, double count) {
    const Step& step = steps_[index];
    if (step.is_of_new_models && cell_[pretrained_] != nullptr) {
      cell_[index] = models_(*cell_[pretrained_])[index];
    } else if (!applies(index)) {
      cell_[index] = nullptr;
    } else if (const std::span<const Choice> choices = choices_of(index, variant); choices.empty()) {
      cell_[index] = step.fallback;
    } else if (index == then_) {
      return choose_next_stage(variant, count);
    } else if (!step.branches) {
      cell_[index] = choices.data();
      count *= static_cast<double>(choices.size());
    } else {
      for (const Choice& choice : choices) {
        cell_[index] = &choice;
        from(index + 1, &variant, count);
      }
      return;
    }
    from(index + 1, &variant, count);
  }

  const std::deque<Variant>& later_stages_;
  const CheckpointSettings& models_;
  Visit visit_;
  size_t pretrained_ = Cell::index_of("model.pretrained");
  std::vector<Step> steps_;
  size_t first_of_extend_ =
      std::ranges::find(all_settings(), "extend", &Setting::section) - all_settings().begin();
  size_t then_ = Cell::index_of("extend.then");
  std::vector<WrittenStage> earlier_;
  Cell cell_;
  std::vector<const Json*> values_;
};

void for_each_written(const Sweep& sweep,
                      const std::function<void(size_t, const std::vector<Choice>&)>& visit) {
  std::vector<const Variant*> variants;
  for (const auto& [name, section] : sweep.sections) {
    for (const Variant& variant : section) variants.push_back(&variant);
  }
  // Several variants may lead to one stage.
  std::set<size_t> reached;
  for (size_t next = 0; next < variants.size(); ++next) {
    for (const auto& [index, choices] : *variants[next]) {
      visit(index, choices);
      if (all_settings()[index].type != ValueType::kStage) continue;
      for (const Choice& stage : choices) {
        if (reached.insert(stage.value.get<size_t>()).second)
          variants.push_back(&sweep.later_stages[stage.value]);
      }
    }
  }
}

bool is_too_large(const Sweep& sweep, DerivedChoices& derived, const CheckpointSettings& models) {
  struct TooLarge {};
  const size_t lengths = Cell::index_of("eval.lengths");
  const size_t sizes = Cell::index_of("eval.sizes");
  double evaluations = 0;
  const double trials = sweep.is_search ? sweep.value("search.trials").get<double>() : 1;
  try {
    Walk(sweep, derived, models, /*only_counts=*/true,
         [&](const Cell& cell, const std::vector<WrittenStage>&, double count) {
           const Choice* listed = cell[sizes] != nullptr ? cell[sizes] : cell[lengths];
           evaluations += trials * count *
                          static_cast<double>((listed == nullptr ? 3 : listed->value.size()) *
                                              cell.value("eval.tasks").size());
           if (evaluations > kMaxEvaluations) throw TooLarge{};
         })
        .from(0);
  } catch (const TooLarge&) {
    return true;
  }
  return false;
}

[[noreturn]] void refuse_size(const Sweep& sweep) {
  std::multimap<size_t, std::string, std::greater<>> axes;
  Origin largest = sweep.origin;
  for_each_written(sweep, [&](size_t index, const std::vector<Choice>& choices) {
    if (choices.size() == 1) return;
    if (axes.empty() || choices.size() > axes.begin()->first) largest = choices[0].origin;
    axes.emplace(choices.size(), fmt::format("{} ({})", all_settings()[index].key, choices.size()));
  });
  refuse(largest, "the grid is too large: it has more than {} evaluations. Its longest axes are {}",
         kMaxEvaluations, fmt::join(axes | std::views::values | std::views::take(6), ", "));
}

// Applies an entry to a cell, which is the last of its `stages`. Returns whether it matched; `lengths` loses
// what it excludes.
bool exclude(const Exclusion& exclusion, const std::vector<Cell>& stages, std::vector<Json>& lengths) {
  if (exclusion.stages.size() > stages.size()) return false;
  const Cell& cell = stages.back();
  const std::vector<Choice>* some_lengths = nullptr;
  for (size_t stage = 0; stage < exclusion.stages.size(); ++stage) {
    for (const auto& [index, choices] : exclusion.stages[stage]) {
      const Setting& setting = all_settings()[index];
      const Choice* own = (setting.stage == Stage::kExtend ? stages[stage] : cell)[index];
      if (setting.key == "eval.lengths" || (lists_lengths(setting) && own != nullptr)) {
        some_lengths = &choices;
      } else if (!is_among(own, choices)) {
        return false;
      }
    }
  }
  if (some_lengths != nullptr && cell.value("eval.tasks")[0] == "prompts" &&
      !cell.find("eval.lengths")->key_origin)
    refuse(exclusion.origin,
           "to exclude a length of the task prompts, list its rows' lengths in eval.lengths");
  const auto is_named = [&](const Json& length) {
    return some_lengths == nullptr || std::ranges::count(*some_lengths, length, &Choice::value) != 0;
  };
  std::erase_if(lengths, is_named);
  return std::ranges::any_of(cell.value("eval.lengths"), is_named);
}

struct Expansion {
  std::vector<Cell> cells;
  int64_t excluded = 0;
  // `effective` has the origins of the keys and `exclude` entries that had an effect.
  std::set<Origin> effective;
  std::unique_ptr<Candidates> candidates;
};

// A stage that doesn't fine-tune has an effect only through the keys that later ones keep.
void note_effects_of_stage(const Cell& stage, std::set<Origin>& effective) {
  for (size_t index = 0; const Setting& setting : all_settings()) {
    const Choice* choice = stage[index++];
    const bool counts =
        finetunes(stage) || setting.key == "extend.then" || setting.key == "extend.finetune_steps";
    if (counts && choice != nullptr && choice->key_origin) effective.insert(*choice->key_origin);
  }
}

Expansion walk_and_exclude(const Sweep& sweep, DerivedChoices& derived, const CheckpointSettings& models) {
  Expansion result{.candidates = std::make_unique<Candidates>(sweep, derived)};
  Cell previous;
  const auto add = [&](const std::vector<Cell>& stages) {
    Cell cell = stages.back();
    std::vector<Json> lengths = cell.value("eval.lengths");
    const int64_t before = std::ssize(lengths);
    for (const Exclusion& exclusion : sweep.exclusions) {
      if (exclude(exclusion, stages, lengths)) result.effective.insert(exclusion.origin);
    }
    result.excluded += before - std::ssize(lengths);
    if (lengths.empty()) return;
    for (const Cell& stage : std::span(stages).first(stages.size() - 1))
      note_effects_of_stage(stage, result.effective);
    for (size_t index = 0, count = all_settings().size(); index < count; ++index) {
      const Choice* choice = cell[index];
      if (std::exchange(previous[index], choice) != choice && choice != nullptr && choice->key_origin) {
        result.effective.insert(*choice->key_origin);
      }
    }
    if (std::ssize(lengths) != before) {
      Json excluded;
      std::ranges::set_difference(cell.value("eval.lengths"), lengths, std::back_inserter(excluded));
      cell.set("eval.lengths_excluded", derived.get(excluded));
      cell.set("eval.lengths", derived.respelled(*cell.find("eval.lengths"), lengths));
    }
    result.cells.push_back(std::move(cell));
  };
  const Candidates::Visit add_tasks = [&](const Cell& written, const std::vector<WrittenStage>& earlier,
                                          const Candidacy* candidacy) {
    std::vector<Cell> stages = derive_stages(earlier, written, derived);
    stages.back().candidacy = candidacy;
    const Choice& tasks = *stages.back().find("eval.tasks");
    for (const Json& task : tasks.value) {
      stages.back().set("eval.tasks", derived.respelled(tasks, Json::array({task})));
      add(stages);
    }
  };
  Walk(sweep, derived, models, /*only_counts=*/false,
       [&](const Cell& written, const std::vector<WrittenStage>& earlier, double) {
         result.candidates->for_each(written, earlier, add_tasks);
       })
      .from(0);
  return result;
}

std::string describe_condition(const Setting& setting) {
  if (setting.applies_when.empty()) return "`exclude` removes every cell that has it, or it changes nothing";
  return "it applies only where " + setting.describe_conditions();
}

bool is_replaced_by_problems(const Setting& setting) {
  return setting.section() == "data" || setting.key == "train.length" ||
         (setting.section() == "eval" && setting.applies_when.empty());
}

void check_effects(const Sweep& sweep, const Expansion& expansion, DerivedChoices& derived,
                   const CheckpointSettings& models) {
  // A --set may leave idle what has an effect in the file as written. `unmodified` has the line and column of
  // all that has, and the keys that select.over has no choice for even there.
  struct Unmodified {
    std::set<std::pair<int, int>> effective;
    std::set<std::string> constant_keys;
  };
  std::optional<Unmodified> found;
  const auto unmodified = [&]() -> const Unmodified& {
    if (found) return *found;
    const Sweep as_written =
        parse_sweep(sweep.text, sweep.path, {}, sweep.is_search ? Mode::kSearch : Mode::kAsWritten);
    if (is_too_large(as_written, derived, models)) refuse_size(as_written);
    const Expansion whole = walk_and_exclude(as_written, derived, models);
    found = {{}, whole.candidates->constant_keys()};
    for (const Origin& used : whole.effective) found->effective.emplace(used.line, used.column);
    return *found;
  };
  const auto may_be_idled = [&](const Origin& origin) {
    return !sweep.overrides.empty() && origin.line != 0;
  };
  const auto has_effect = [&](const Origin& origin) {
    return expansion.effective.contains(origin) ||
           (may_be_idled(origin) && unmodified().effective.contains({origin.line, origin.column}));
  };
  for (const std::string& key : expansion.candidates->constant_keys()) {
    const Origin& origin = sweep.written("select.over")->origin;
    if (!may_be_idled(origin) || unmodified().constant_keys.contains(key))
      refuse(origin, "select.over has {}, which has no list of values to choose from", key);
  }
  for (const Exclusion& exclusion : sweep.exclusions) {
    // In a search, it may be for a trial that is still to come.
    if (!sweep.is_search && !has_effect(exclusion.origin)) {
      refuse(exclusion.origin,
             "this exclude entry matches no cell (keys that don't apply to a cell are dropped first)");
    }
  }
  for (const Label& label : sweep.labels) {
    if (sweep.overrides.empty() && !sweep.is_search &&
        std::ranges::none_of(expansion.cells, [&](const Cell& cell) { return has_label(cell, label); }))
      refuse(label.origin, "the label '{}' matches no cell. A key may need its section, as in extend.base",
             label.text);
  }
  for_each_written(sweep, [&](size_t index, const std::vector<Choice>& choices) {
    const Origin origin = choices[0].key_origin.value_or(sweep.origin);
    const Setting& setting = all_settings()[index];
    if (!has_effect(origin))
      refuse(origin, "{} has no effect on any cell: {}", setting.key,
             setting.is_of_new_models() && expansion.cells[0].find("model.pretrained") != nullptr
                 ? "a pretrained model brings its own"
             : expansion.cells[0].find("data.task") != nullptr && is_replaced_by_problems(setting)
                 ? "data.task makes its own problems, whose sizes are train.max_size and eval.sizes"
                 : describe_condition(setting));
  });
}

std::vector<std::string> explain(const Sweep& sweep, const Expansion& expansion) {
  std::set<size_t> conditional;
  for_each_written(sweep, [&](size_t index, const std::vector<Choice>&) {
    const Setting& setting = all_settings()[index];
    // A key that the last stage lacks may be in use in another.
    if (!setting.applies_when.empty() && setting.stage != Stage::kSweep &&
        (setting.stage != Stage::kExtend || sweep.later_stages.empty()))
      conditional.insert(index);
  });
  std::vector<std::string> notes;
  for (const size_t index : conditional) {
    const auto dropped =
        std::ranges::count_if(expansion.cells, [&](const Cell& cell) { return cell[index] == nullptr; });
    if (dropped == 0) continue;
    notes.push_back(fmt::format("{} is dropped from {} of {} combinations: {}", all_settings()[index].key,
                                dropped, expansion.cells.size(), describe_condition(all_settings()[index])));
  }
  if (expansion.excluded > 0)
    notes.push_back(fmt::format("exclude removes {} evaluations", expansion.excluded));
  return notes;
}

}  // namespace

bool has_label(const Cell& cell, const Label& label) {
  return std::ranges::all_of(label.settings,
                             [&](const auto& entry) { return is_among(cell[entry.first], entry.second); });
}

Grid expand(const Sweep& sweep, DerivedChoices& derived, const CheckpointSettings& models) {
  if (is_too_large(sweep, derived, models)) refuse_size(sweep);
  Expansion expansion = walk_and_exclude(sweep, derived, models);
  if (expansion.cells.empty()) refuse(sweep.exclusions.at(0).origin, "exclude removes every cell");
  expansion.candidates->check();
  CellChecker checker(derived);
  for (const Cell& cell : expansion.cells) {
    try {
      checker.check(cell);
    } catch (const InputError& error) {
      if (!sweep.is_search || !sweep.trials.empty()) throw;
      fail<InputError>("{}\nThe search begins in the middle of its ranges, at {}", error.what(),
                       to_text(cell.candidacy->tuned));
    }
  }
  check_effects(sweep, expansion, derived, models);
  std::vector<std::string> notes = explain(sweep, expansion);
  return {std::move(expansion.cells), std::move(notes), std::move(expansion.candidates)};
}

}  // namespace ropewalk
