// Chooses the right interval for each mean and each difference, and ranks the cells at each length.
#include "orchestrator/results/comparison.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "orchestrator/results/methods.h"
#include "schema/model/prompts.h"
#include "support/errors.h"

namespace ropewalk {
namespace {

constexpr const char* kOneSeed = "none: one seed";

std::vector<double> values_of(const Point& point) {
  Replicates replicates;
  for (const Point::Seed& seed : point.done) replicates.add(seed.seed, seed.value);
  return replicates.means();
}

std::set<int64_t> seeds_of(const Point& point) {
  std::set<int64_t> seeds;
  for (const Point::Seed& seed : point.done) seeds.insert(seed.seed);
  return seeds;
}

Estimate over_seeds(const std::vector<double>& values, const char* method) {
  if (values.empty()) return {};
  const double mean = mean_of(values);
  if (values.size() == 1) return {mean, std::nullopt, kOneSeed};
  const double half_width = student_half_width(values);
  return {mean, Interval{mean - half_width, mean + half_width}, method, std::ssize(values) - 1};
}

// Applies `function`, which must be increasing, to the mean and to both ends of the interval.
Estimate transformed(Estimate estimate, const std::function<double(double)>& function) {
  if (estimate.mean) estimate.mean = function(*estimate.mean);
  if (estimate.interval)
    estimate.interval = Interval{function(estimate.interval->low), function(estimate.interval->high)};
  return estimate;
}

std::string hash_of(const ScoredCell& cell) { return cell.name.substr(cell.name.rfind('#')); }

// Says whether two points rest on the same jobs, as where `factor: auto` comes to a factor that is also
// swept.
bool is_same_measurement(const Point& one, const Point& other) {
  return std::ranges::equal(one.done, other.done, {}, &Point::Seed::job, &Point::Seed::job);
}

}  // namespace

bool Comparison::can_bootstrap_all() const {
  constexpr int kMostBootstraps = 2000;
  return std::ranges::count(scores_.points, 1, &Point::planned) <= kMostBootstraps;
}

Comparison::Group Comparison::group_of(const Point& point) const {
  const ScoredCell& cell = scores_.cells[point.cell];
  // Which targets lie beyond depends on the trained length.
  return {cell.targets + (scores_.metric == "loss_beyond" ? std::to_string(cell.train_length) : ""),
          point.length};
}

std::vector<double> Comparison::resample(const Point& point) {
  const Windows windows = scores_.windows(point);
  std::vector<double> values = resampled_losses(windows);
  const double loss = std::reduce(windows.sums.begin(), windows.sums.end()) /
                      std::reduce(windows.tokens.begin(), windows.tokens.end());
  // Bits per byte are a multiple of the loss.
  for (double& value : values) value *= point.done[0].value / loss;
  return values;
}

Estimate Comparison::bootstrap(double mean, const Point& point, const Point* other, bool may_bootstrap) {
  if (scores_.is_accuracy() && other == nullptr && may_bootstrap)
    return {mean, wilson_interval(mean, scores_.samples(point)), "Wilson over prompts"};
  if (scores_.metric == "loss_beyond" || !scores_.is_of_loss()) return {mean, std::nullopt, kOneSeed};
  if (!may_bootstrap) return {mean, std::nullopt, "none: too many rows to bootstrap"};
  std::vector<double> values = resample(point);
  if (values.empty()) return {mean, std::nullopt, "none: too few windows"};
  if (other == nullptr) return {mean, percentile_interval(values), "bootstrap over windows"};
  std::ranges::transform(values, resample(*other), values.begin(), std::minus());
  return {mean, percentile_interval(values), "paired bootstrap over windows"};
}

Estimate Comparison::estimate(const Point& point, bool may_bootstrap) {
  const Estimate estimate = estimate_of_values(point, may_bootstrap);
  return scores_.is_perplexity() ? transformed(estimate, [](double loss) { return std::exp(loss); })
                                 : estimate;
}

Estimate Comparison::difference(const Point& point, const Point& other, bool may_bootstrap,
                                double comparisons) {
  Estimate difference = difference_of_values(point, other, may_bootstrap);
  if (difference.interval)
    difference.interval = corrected(*difference.interval, *difference.mean, comparisons, difference.degrees);
  if (scores_.is_accuracy() && difference.interval && !is_same_measurement(point, other)) {
    const auto share_of = [&](const Point& own) {
      return std::pair(mean_of(values_of(own)), scores_.samples(own));
    };
    // Seeds share their prompts, so their differences may agree exactly although other prompts would not.
    const Interval prompts =
        corrected(newcombe_interval(share_of(point), share_of(other)), *difference.mean, comparisons, 0);
    difference.interval = Interval{std::max(std::min(difference.interval->low, prompts.low), -1.0),
                                   std::min(std::max(difference.interval->high, prompts.high), 1.0)};
    difference.method += ", widened to Newcombe";
  }
  if (!scores_.is_perplexity() || !difference.mean) return difference;
  const double perplexity = std::exp(mean_of(values_of(other)));
  return transformed(difference, [&](double nats) { return perplexity * std::expm1(nats); });
}

// The luck of a training or a fine-tuning is as large as most differences between methods, and one run of it
// gives no measure of that luck.
bool Comparison::differ_by_one_training(const Point& point, const Point& other) const {
  const ScoredCell& cell = scores_.cells[point.cell];
  const ScoredCell& other_cell = scores_.cells[other.cell];
  return !is_same_measurement(point, other) &&
         (cell.only_training != other_cell.only_training || (cell.is_finetuned && point.planned == 1) ||
          (other_cell.is_finetuned && other.planned == 1));
}

Estimate Comparison::estimate_of_values(const Point& point, bool may_bootstrap) {
  if (point.planned == 1 && point.is_complete())
    return bootstrap(point.done[0].value, point, nullptr, may_bootstrap);
  Estimate estimate = over_seeds(values_of(point), "t over seeds");
  if (!scores_.is_accuracy() || !estimate.interval) return estimate;
  // Seeds share their prompts, and often agree exactly at 0 or 1.
  const Interval wilson = wilson_interval(*estimate.mean, scores_.samples(point));
  return {estimate.mean,
          Interval{std::clamp(estimate.interval->low, 0.0, wilson.low),
                   std::clamp(estimate.interval->high, wilson.high, 1.0)},
          "t over seeds, widened to Wilson"};
}

Estimate Comparison::difference_of_values(const Point& point, const Point& other, bool may_bootstrap) {
  if (point.done.empty() || other.done.empty()) return {};
  if (differ_by_one_training(point, other))
    return {mean_of(values_of(point)) - mean_of(values_of(other)), std::nullopt, kOneSeed};
  if (point.planned == 1 && other.planned == 1)
    return bootstrap(point.done[0].value - other.done[0].value, point, &other, may_bootstrap);
  // Against a model as it is, only its fine-tunings vary.
  if (other.planned == 1 && !scores_.cells[other.cell].is_finetuned &&
      scores_.models(scores_.cells[point.cell]) == scores_.models(scores_.cells[other.cell])) {
    std::vector<double> gains = values_of(point);
    for (double& gain : gains) gain -= other.done[0].value;
    return over_seeds(gains, "t over fine-tunings");
  }
  // Pairing only the seeds that both have would give a difference that is not that of the two means.
  if (seeds_of(point) != seeds_of(other)) {
    return {mean_of(values_of(point)) - mean_of(values_of(other)), std::nullopt, "none: different seeds"};
  }
  std::vector<double> differences = values_of(point);
  std::ranges::transform(differences, values_of(other), differences.begin(), std::minus());
  return over_seeds(differences, "paired t over seeds");
}

const Point* Comparison::baseline_of(const Point& point) {
  if (!baselines_) {
    baselines_.emplace();
    for (const Point& candidate : scores_.points) {
      if (!candidate.is_baseline) continue;
      const auto [entry, is_new] = baselines_->emplace(group_of(candidate), &candidate);
      // The same cell may stand in two sweeps or folders. The first then counts.
      if (!is_new && hash_of(scores_.cells[entry->second->cell]) != hash_of(scores_.cells[candidate.cell])) {
        fail<InputError>("--baseline matches more than one cell, such as '{}' and '{}'",
                         scores_.label(entry->second->cell), scores_.label(candidate.cell));
      }
    }
    if (baselines_->empty()) fail<InputError>("--baseline matches no cell among those shown");
  }
  const auto found = baselines_->find(group_of(point));
  return found == baselines_->end() ? nullptr : found->second;
}

std::map<Comparison::League, Comparison::Ranking> Comparison::rankings() const {
  std::map<League, Ranking> ranked;
  for (const Point& point : scores_.points) {
    if (point.is_complete())
      ranked[league_of(point)].emplace((scores_.is_lower_better() ? 1 : -1) * mean_of(values_of(point)),
                                       &point);
  }
  return ranked;
}

std::set<const Point*> Comparison::best_points() {
  std::set<const Point*> best;
  if (scores_.metric == "entropy") return best;
  for (const auto& [league, ranking] : rankings()) {
    const auto [first, last] = ranking.equal_range(ranking.begin()->first);
    // Where all are equal, none stands out.
    for (auto entry = first; entry != last && last != ranking.end(); ++entry) best.insert(entry->second);
  }
  return best;
}

Estimate Comparison::shortfall(const Point& point, const Point& best, double comparisons) {
  return scores_.is_lower_better() ? difference(point, best, true, comparisons)
                                   : difference(best, point, true, comparisons);
}

// The first of many is seldom far ahead of the second by luck, so holding the best against the runner-up
// needs no correction while the rivals have as many chances as the best's method. Each side's chances are its
// cells within noise of its own best, and each length is one more chance to name a winner.
void Comparison::add_lead(Verdict& verdict, const Ranking& ranking, int lengths) {
  const Point& best = *verdict.best;
  for (const Grouping grouping : {Grouping::kMethod, Grouping::kVariant, Grouping::kCell}) {
    const auto group = [&](const Point& point) {
      return grouping == Grouping::kCell ? std::to_string(point.cell)
                                         : group_of_cell(scores_, point.cell, grouping);
    };
    const std::string own_group = group(best);
    const auto is_rival = [&](const auto& entry) {
      return group(*entry.second) != own_group && !is_same_measurement(*entry.second, best);
    };
    const auto second = std::ranges::find_if(ranking, is_rival);
    if (second == ranking.end()) continue;
    verdict.runner_up = second->second;
    const Estimate plain = difference_of_values(*second->second, best, true);
    const double noise = plain.interval ? (plain.interval->high - plain.interval->low) / 2 : 0;
    std::set<std::string> own;
    std::set<std::pair<std::string, std::set<Json>>> rivals;
    for (auto entry = ranking.begin(); entry != ranking.upper_bound(second->first + noise); ++entry) {
      const Point& point = *entry->second;
      // A rival's cells that share their weights may share all their luck, and count once.
      if (is_rival(*entry)) {
        rivals.emplace(group(point), scores_.models(scores_.cells[point.cell]));
      } else if (entry->first <= ranking.begin()->first + noise) {
        own.insert(point.done[0].job);
      }
    }
    verdict.comparisons =
        std::max(static_cast<double>(own.size() * lengths) / static_cast<double>(rivals.size()), 1.0);
    verdict.lead = shortfall(*second->second, best, verdict.comparisons);
    // A winner has beaten every cell, and not only one that shares its weights.
    if (std::ranges::any_of(ranking,
                            [&](const auto& entry) { return differ_by_one_training(*entry.second, best); }))
      verdict.lead = {verdict.lead.mean, std::nullopt, kOneSeed};
    return;
  }
}

std::vector<Comparison::Verdict> Comparison::verdicts() {
  if (scores_.metric == "entropy")
    fail<InputError>("no entropy is better than another, so there is no best cell");
  const std::map<League, Ranking> ranked = rankings();
  std::map<League, int> incomplete;
  std::map<size_t, const Point*> within_training;
  for (const Point& point : scores_.points) {
    if (point.is_complete()) {
      if (point.length <= scores_.cells[point.cell].train_length) within_training[point.cell] = &point;
    } else if (point.status != "unsupported" && point.status != "done") {
      ++incomplete[league_of(point)];
    }
  }
  std::map<std::pair<bool, std::string>, int> lengths;
  for (const auto& [league, ranking] : ranked)
    lengths[{league.first, league.second.first}] += ranking.size() > 1 ? 1 : 0;
  std::vector<Verdict> verdicts;
  for (const auto& [league, ranking] : ranked) {
    const Point& best = *ranking.begin()->second;
    Verdict& verdict = verdicts.emplace_back(Verdict{.best = &best, .incomplete = incomplete[league]});
    add_lead(verdict, ranking, lengths[{league.first, league.second.first}]);
    if (const Point* near = within_training[best.cell]; near != nullptr && near->length < best.length) {
      verdict.within_training = near;
      verdict.cost = shortfall(*near, *ranked.at(league_of(*near)).begin()->second);
    }
  }
  return verdicts;
}

std::vector<std::string> describe_warnings(Scores& scores) {
  constexpr size_t kNamedCells = 3;
  std::vector<std::string> lines = scores.unchosen_methods();
  for (const Scores::Warning& warning : scores.warnings()) {
    std::vector<std::string> labels;
    for (const size_t cell : warning.cells | std::views::take(kNamedCells))
      labels.push_back(scores.label(cell));
    if (warning.cells.size() > kNamedCells)
      labels.push_back(fmt::format("and {} more", warning.cells.size() - kNamedCells));
    lines.push_back(labels.empty() ? warning.text
                                   : fmt::format("{} [{}]", warning.text, fmt::join(labels, "; ")));
  }
  return lines;
}

}  // namespace ropewalk
