#include "orchestrator/stats/statistics.h"

#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

namespace ropewalk {
namespace {

constexpr size_t kResamples = 2000;
constexpr size_t kMaxBlocks = 1024;

// Returns how often each block is drawn in each resample, as [block][resample].
const std::vector<float>& draw_counts(size_t blocks) {
  thread_local std::map<size_t, std::vector<float>> by_size;
  std::vector<float>& counts = by_size[blocks];
  if (counts.empty()) {
    counts.resize(blocks * kResamples);
    // The standard fixes this engine's output, but not that of its distributions.
    std::mt19937_64 random(blocks);
    for (size_t resample = 0; resample < kResamples; ++resample) {
      for (size_t draw = 0; draw < blocks; ++draw) ++counts[random() % blocks * kResamples + resample];
    }
  }
  return counts;
}

}  // namespace

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double student_half_width(std::span<const double> values) {
  thread_local std::map<size_t, double> quantiles;
  const auto count = static_cast<double>(values.size());
  double& quantile = quantiles[values.size()];
  if (quantile == 0) quantile = boost::math::quantile(boost::math::students_t(count - 1), 0.975);
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return quantile * std::sqrt(squares / (count - 1) / count);
}

Interval corrected(Interval interval, double centre, double comparisons, int64_t degrees) {
  if (comparisons == 1) return interval;
  const auto quantile = [&](double tail) {
    return degrees > 0
               ? boost::math::quantile(boost::math::students_t(static_cast<double>(degrees)), 1 - tail)
               : boost::math::quantile(boost::math::normal(), 1 - tail);
  };
  const double widening = quantile(0.025 / comparisons) / quantile(0.025);
  return {centre - widening * (centre - interval.low), centre + widening * (interval.high - centre)};
}

Interval wilson_interval(double share, int64_t samples) {
  const double z = boost::math::quantile(boost::math::normal(), 0.975);
  const double weight = z * z / static_cast<double>(samples);
  const double middle = (share + weight / 2) / (1 + weight);
  const double half_width = std::sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight);
  return {share <= 0 ? 0 : std::max(middle - half_width, 0.0),
          share >= 1 ? 1 : std::min(middle + half_width, 1.0)};
}

Interval newcombe_interval(std::pair<double, int64_t> one, std::pair<double, int64_t> other) {
  const Interval first = wilson_interval(one.first, one.second);
  const Interval second = wilson_interval(other.first, other.second);
  const double difference = one.first - other.first;
  return {difference - std::hypot(one.first - first.low, second.high - other.first),
          difference + std::hypot(first.high - one.first, other.first - second.low)};
}

void Replicates::add(int64_t replicate, double value) {
  auto sum = std::ranges::lower_bound(sums_, replicate, {}, &Sum::replicate);
  if (sum == sums_.end() || sum->replicate != replicate) sum = sums_.insert(sum, {replicate});
  sum->total += value;
  ++sum->count;
}

std::vector<double> Replicates::means() const {
  std::vector<double> means;
  means.reserve(sums_.size());
  for (const Sum& sum : sums_) means.push_back(sum.total / sum.count);
  return means;
}

std::optional<double> Replicates::mean() const {
  return sums_.empty() ? std::nullopt : std::optional(mean_of(means()));
}

std::vector<double> resampled_losses(const Windows& windows) {
  const size_t count = windows.sums.size();
  if (count < kFewestWindows) return {};
  // Past kMaxBlocks windows, neighbouring ones are drawn together.
  const size_t blocks = std::min(count, kMaxBlocks);
  Windows merged{std::vector<double>(blocks), std::vector<double>(blocks)};
  for (size_t window = 0; window < count; ++window) {
    merged.sums[window * blocks / count] += windows.sums[window];
    merged.tokens[window * blocks / count] += windows.tokens[window];
  }
  const std::vector<float>& counts = draw_counts(blocks);
  std::array<double, kResamples> sums{};
  std::array<double, kResamples> tokens{};
  for (size_t block = 0; block < blocks; ++block) {
    for (size_t resample = 0; resample < kResamples; ++resample) {
      sums[resample] += counts[block * kResamples + resample] * merged.sums[block];
      tokens[resample] += counts[block * kResamples + resample] * merged.tokens[block];
    }
  }
  std::vector<double> losses(kResamples);
  std::ranges::transform(sums, tokens, losses.begin(), std::divides());
  return losses;
}

Interval percentile_interval(std::vector<double> values) {
  const auto tail = std::ssize(values) / 40;
  std::ranges::nth_element(values, values.begin() + tail);
  const double low = values[tail];
  std::ranges::nth_element(values, values.end() - 1 - tail);
  return {low, *(values.end() - 1 - tail)};
}

}  // namespace ropewalk
