#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "orchestrator/sweep/values.h"

namespace ropewalk {

// Candidacy is a cell's place among those that `select` or `search` compares.
struct Candidacy {
  // Cells of one `method` differ only in what is `tuned`, which has their values by key.
  std::string method;
  Json tuned = Json::object();
  // In a search, the cell is one rung of a trial.
  std::string study;
  int64_t trial = 0;
  int rung = 0;
  // A probe has less than the whole budget. It is scored only in order to judge its trial.
  bool is_probe = false;
};
ROPEWALK_JSON(Candidacy, method, tuned, study, trial, rung, is_probe)

// Cell is one point of the grid, with at most one choice for each setting. It points into a Sweep and a
// DerivedChoices.
class Cell {
 public:
  Cell() : choices_(all_settings().size()) {}

  // A cell's `extend` is that of its last stage. These are the stages before it that fine-tune, first to
  // last, and only their `extend` counts.
  std::vector<Cell> earlier_stages;
  // It is null unless the sweep selects or searches.
  const Candidacy* candidacy = nullptr;
  bool is_probe() const { return candidacy != nullptr && candidacy->is_probe; }
  // Returns this cell with the `extend` of `stage`, and no earlier stages.
  Cell at_stage(const Cell& stage) const;

  const Choice*& operator[](size_t setting) { return choices_[setting]; }
  const Choice* operator[](size_t setting) const { return choices_[setting]; }

  // Returns the choice for `key`, or null if the setting is dropped or unset.
  const Choice* find(std::string_view key) const { return choices_[index_of(key)]; }
  void set(std::string_view key, const Choice* choice) { choices_[index_of(key)] = choice; }
  // Returns the value of `key`, which the cell must have.
  const Json& value(std::string_view key) const { return find(key)->value; }
  int64_t integer(std::string_view key) const { return value(key).get<int64_t>(); }

  // Returns a function that reads this cell's values. The cell must outlive it.
  Lookup lookup() const;

  // Returns where the first of these keys that the user wrote stands, or failing that the top of the file.
  const Origin& origin(const std::vector<std::string_view>& keys) const;
  // Throws InputError with the error's message, at the line that is to blame.
  [[noreturn]] void refuse_for(const SettingError& error) const;

  using Filter = std::function<bool(const Setting&, const Choice&)>;
  // Returns the wanted settings as {"model.dim":128,...}, in the order of the keys. The same settings always
  // give the same text.
  std::string flat_json(const Filter& wanted) const;
  // Returns the wanted settings as {"model":{"dim":128,...},...}.
  std::string nested_json(const Filter& wanted) const;
  // Returns all its settings as flat JSON, as an engine would get them.
  Json settings() const;

  // Returns the index of `key` in all_settings(). Throws if no setting has that key.
  static size_t index_of(std::string_view key);

 private:
  std::vector<const Choice*> choices_;
};

// Returns the stages of `cell`, first to last. The last is the cell itself.
std::vector<Cell*> stages_of(Cell& cell);

// Says whether `choice`, which may be null, is one of `named`. Of a formula's parameters, those may name just
// some.
bool is_among(const Choice* choice, const std::vector<Choice>& named);

// DerivedChoices owns the values that nobody wrote: defaults, and those worked out from other settings.
class DerivedChoices {
 public:
  explicit DerivedChoices(Origin file) : file_(std::move(file)) {}

  // Returns the one choice that holds `value`. It lives as long as this object.
  const Choice* get(const Json& value) {
    return &choices_.try_emplace({value.is_number_float(), value}, value, file_).first->second;
  }

  // Returns a choice that holds `value` and has the origins of `written`.
  const Choice* respelled(const Choice& written, const Json& value) {
    Choice& choice = respelled_.try_emplace({&written, value}, value, written.origin).first->second;
    choice.key_origin = written.key_origin;
    return &choice;
  }

 private:
  Origin file_;
  std::map<std::pair<const Choice*, Json>, Choice> respelled_;
  // JSON finds 1 equal to 1.0, but their texts differ.
  std::map<std::pair<bool, Json>, Choice> choices_;
};

}  // namespace ropewalk
