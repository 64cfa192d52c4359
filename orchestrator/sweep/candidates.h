#pragma once

#include <deque>
#include <set>

#include "orchestrator/sweep/stages.h"

namespace ropewalk {

// Candidates groups a sweep's cells into methods for `select`, and gives a search a cell for each rung of
// each trial. A sweep that does neither passes through unchanged.
class Candidates {
 public:
  // The arguments must outlive it. Refuses keys in select.over that can't be chosen.
  Candidates(const Sweep& sweep, DerivedChoices& derived);

  // Calls `visit` with each cell that a written one stands for, before any defaults are derived.
  using Visit = std::function<void(const Cell&, const std::vector<WrittenStage>&, const Candidacy*)>;
  void for_each(const Cell& written, const std::vector<WrittenStage>& earlier, const Visit& visit);
  // Refuses a search with no range.
  void check() const;
  // Returns the keys of select.over that have no values to choose from.
  std::set<std::string> constant_keys() const;

  // `candidacies` owns what the cells point to.
  std::deque<Candidacy> candidacies;
  std::vector<Study> studies;
  // These are the trials of those studies. A study that the sweep has none for begins in its middle.
  std::vector<Trial> trials;

 private:
  // Chosen is a setting of select.over, or one of its parameters.
  struct Chosen {
    size_t setting = 0;
    std::string parameter;
    std::set<Json> values;
  };
  // Place is one written choice in one stage. Its name has a `then.` for each stage before the one that wrote
  // it.
  struct Place {
    size_t stage = 0;
    size_t setting = 0;
    std::string name;
  };

  static std::vector<Place> places_in(const std::vector<WrittenStage>& stages);
  std::string identify(const std::vector<WrittenStage>& stages, bool is_of_method) const;
  const std::vector<size_t>& trials_of(const std::string& study, const std::vector<WrittenStage>& stages);
  void apply(const Trial& trial, std::vector<WrittenStage>& stages, Candidacy& candidacy);
  void note_chosen(const std::vector<WrittenStage>& stages, Candidacy& candidacy);
  void cut_budget(int rung, Cell& cell);

  const Sweep& sweep_;
  DerivedChoices& derived_;
  std::vector<Chosen> chosen_;
  std::set<size_t> constant_settings_;
  // The indices are into `trials`.
  std::map<std::string, std::vector<size_t>> trials_by_study_;
};

// Returns how many budgets a trial of the sweep can go through.
int rungs_of(const Sweep& sweep);
// Returns search.sampler, with `auto` resolved.
std::string sampler_of(const Sweep& sweep);

}  // namespace ropewalk
