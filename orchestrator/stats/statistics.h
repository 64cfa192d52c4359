#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ropewalk {

double mean_of(std::span<const double> values);

// Returns half the width of the 95% Student-t interval of the mean. It needs two values or more.
double student_half_width(std::span<const double> values);

struct Interval {
  double low = 0;
  double high = 0;
};

// Returns a 95% interval around `centre` as it must be if it is the most favourable of `comparisons`
// (Bonferroni). It is one of Student's with this many `degrees` of freedom, or with 0 a normal one.
Interval corrected(Interval interval, double centre, double comparisons, int64_t degrees);

// Returns the 95% Wilson score interval of a share of `samples` trials.
Interval wilson_interval(double share, int64_t samples);

// Returns Newcombe's 95% interval for the first share less the second. Each is a share and its number of
// trials.
Interval newcombe_interval(std::pair<double, int64_t> one, std::pair<double, int64_t> other);

// Replicates takes every mean over seeds. Several fine-tunings of one trained model are not independent, so
// they share a replicate, and are averaged before anything else is computed.
class Replicates {
 public:
  void add(int64_t replicate, double value);
  // Returns the mean of each replicate, in the order of the replicates.
  std::vector<double> means() const;
  // Returns the mean of means(), or nothing if there are none.
  std::optional<double> mean() const;

 private:
  struct Sum {
    int64_t replicate;
    double total = 0;
    double count = 0;
  };

  std::vector<Sum> sums_;
};

// Windows holds the summed loss and the number of targets in each window of one evaluation.
struct Windows {
  std::vector<double> sums;
  std::vector<double> tokens;
};

inline constexpr size_t kFewestWindows = 10;

// Returns the mean loss in each of 2,000 resamples of the windows, or none with fewer than kFewestWindows.
// Evaluations with equally many windows get the same resamples, so their differences are paired.
std::vector<double> resampled_losses(const Windows& windows);

// Returns the interval that holds the middle 95% of `values`.
Interval percentile_interval(std::vector<double> values);

}  // namespace ropewalk
