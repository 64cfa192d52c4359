#pragma once

#include <optional>
#include <string>
#include <vector>

#include "orchestrator/store/scores.h"

namespace ropewalk {

// Estimate is a mean and its 95% interval, either of which may be missing.
struct Estimate {
  std::optional<double> mean;
  std::optional<Interval> interval;
  // `method` says what the interval is over, or why there is none.
  std::string method;
  // These are the degrees of freedom of Student's t, and 0 for any other method.
  int64_t degrees = 0;
};

// Comparison computes means, differences and their 95% intervals. It uses Student's t over seeds or, where
// one seed is planned, a bootstrap over windows. The bootstrap shows the noise of the text, and not that of
// training, so it never compares models that were trained apart. A perplexity's figures are the exponentials
// of the loss's.
class Comparison {
 public:
  explicit Comparison(Scores& scores) : scores_(scores) {}

  // Says whether there are few enough points to bootstrap them all. Each bootstrap takes about a millisecond,
  // so a large table goes without them.
  bool can_bootstrap_all() const;
  // Returns the point's mean and interval. Without `may_bootstrap`, a point with one seed gets no interval.
  Estimate estimate(const Point& point, bool may_bootstrap);
  // Returns point - other, paired by seed or by window. Both must have the same targets and length. The
  // interval allows for this being the most favourable of so many `comparisons`.
  Estimate difference(const Point& point, const Point& other, bool may_bootstrap, double comparisons = 1);

  // Returns the one baseline point with this point's targets and length, or null. Throws InputError if there
  // are several, or if no cell at all is a baseline.
  const Point* baseline_of(const Point& point);

  // Verdict names the best point on one evaluation text at one length.
  struct Verdict {
    const Point* best = nullptr;
    // `runner_up` is the best point of another method or, with only one method, of another variant. It is
    // null if nothing else is ranked.
    const Point* runner_up = nullptr;
    // `lead` is how far the runner-up falls short of the best.
    Estimate lead;
    // The lead's interval allows for this many comparisons.
    double comparisons = 1;
    // `within_training` is the best cell's point at the longest length that it was trained for, and `cost` is
    // how far it falls short of the best there.
    const Point* within_training = nullptr;
    Estimate cost;
    // `incomplete` counts the cells that lack some of their seeds, and so are not ranked.
    int incomplete = 0;
  };
  // Returns a verdict for each evaluation text and length that has a complete cell. Those of zero-shot cells
  // come first, then those of fine-tuned ones.
  std::vector<Verdict> verdicts();
  // Returns the points that no complete point of their length, their text and their kind, fine-tuned or not,
  // is better than.
  std::set<const Point*> best_points();

 private:
  using Group = std::pair<std::string, int64_t>;
  // Fine-tuned cells have seen more text, and are ranked apart.
  using League = std::pair<bool, Group>;
  // This has complete points, best first, by their value or by its negative.
  using Ranking = std::multimap<double, const Point*>;
  Group group_of(const Point& point) const;
  League league_of(const Point& point) const {
    return {scores_.cells[point.cell].is_finetuned, group_of(point)};
  }
  std::map<League, Ranking> rankings() const;
  Estimate shortfall(const Point& point, const Point& best, double comparisons = 1);
  void add_lead(Verdict& verdict, const Ranking& ranking, int lengths);
  Estimate estimate_of_values(const Point& point, bool may_bootstrap);
  Estimate difference_of_values(const Point& point, const Point& other, bool may_bootstrap);
  bool differ_by_one_training(const Point& point, const Point& other) const;
  std::vector<double> resample(const Point& point);
  Estimate bootstrap(double mean, const Point& point, const Point* other, bool may_bootstrap);

  Scores& scores_;
  std::optional<std::map<Group, const Point*>> baselines_;
};

// Returns the plans' warnings that concern the cells, each with the labels of a few cells that it applies to.
std::vector<std::string> describe_warnings(Scores& scores);

}  // namespace ropewalk
