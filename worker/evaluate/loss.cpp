#include "worker/evaluate/loss.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "worker/model/decoder.h"

namespace ropewalk {
namespace {

std::vector<double> values_of(const Tensor& tensor) {
  const Tensor on_host = tensor.cpu();
  const std::span values(on_host.const_data_ptr<double>(), on_host.numel());
  return {values.begin(), values.end()};
}

class LossEvaluation {
 public:
  LossEvaluation(Attempt& attempt, const NamedTensors& weights)
      : attempt_(attempt),
        length_(attempt.settings().integer("eval.length")),
        tokens_(attempt.settings().integer("eval.tokens")),
        segment_(attempt.settings().values.value("eval.segment", tokens_)),
        per_segment_((segment_ + length_ - 1) / length_),
        windows_(tokens_ / segment_ * per_segment_),
        model_(attempt.settings(), length_, attempt.device(), stored_parameters(weights)),
        window_sums_(zeros(windows_)),
        position_sums_(zeros(length_)) {
    if (const std::optional<Checkpoint> point = attempt.load_resume_point()) {
      window_sums_ = point->tensors.at("window_sums");
      position_sums_ = point->tensors.at("position_sums");
      scored_ = point->state.at("scored");
      log_line(fmt::format("resuming after window {}", scored_));
    }
  }

  Ended run() {
    const int64_t members = attempt_.members();
    const int64_t round =
        attempt_.memory_plan(length_, (windows_ + members - 1) / members).micro_batch * members;
    while (scored_ < windows_) {
      // A round's windows are equally long.
      const int64_t length = tokens_in(scored_);
      int64_t count = 1;
      while (count < round && scored_ + count < windows_ && tokens_in(scored_ + count) == length) ++count;
      score_round(count, length);
      const double fraction = static_cast<double>(scored_) / static_cast<double>(windows_);
      const auto resume_point = [this] {
        return Checkpoint{{{"window_sums", window_sums_}, {"position_sums", position_sums_}},
                          {{"scored", scored_}}};
      };
      if (!attempt_.carry_on(fraction, count * length, resume_point)) return {.outcome = Outcome::kStopped};
    }
    attempt_.text().verify();
    const std::string weights =
        attempt_.settings().values.value("model.weights", attempt_.task().parent_weights);
    if (!window_sums_.isfinite().all().item<bool>()) {
      return {.outcome = Outcome::kDiverged, .error = "the loss is not finite", .weights = weights};
    }
    return {.outcome = Outcome::kDone,
            .weights = weights,
            .loss = attempt_.is_leader() ? result() : LossResult{}};
  }

 private:
  Tensor zeros(int64_t size) const {
    return at::zeros({size}, at::TensorOptions(attempt_.device()).dtype(at::kDouble));
  }
  int64_t tokens_in(int64_t window) const {
    return std::min(length_, segment_ - window % per_segment_ * length_);
  }
  int64_t start_of(int64_t window) const {
    return window / per_segment_ * (segment_ + 1) + window % per_segment_ * length_;
  }

  void score_round(int64_t count, int64_t length) {
    // Sums by window, then by position. Each member fills in its own part.
    const Tensor sums = zeros(count + length);
    const auto [first, last] = attempt_.share_of(count);
    std::vector<int64_t> starts;
    for (int64_t window = first; window < last; ++window) starts.push_back(start_of(scored_ + window));
    if (!starts.empty()) {
      const Tensor losses =
          model_.losses(attempt_.text().windows(starts, length).to(attempt_.device())).to(at::kDouble);
      sums.slice(0, first, last).copy_(losses.sum(1));
      sums.slice(0, count).copy_(losses.sum(0));
    }
    attempt_.gang().sum(sums);
    window_sums_.narrow(0, scored_, count).copy_(sums.slice(0, 0, count));
    position_sums_.slice(0, 0, length).add_(sums.slice(0, count));
    scored_ += count;
  }

  LossResult result() const {
    LossResult result{.window_sums = values_of(window_sums_),
                      .bytes = attempt_.settings().values.value("eval.bytes", tokens_)};
    for (int64_t window = 0; window < windows_; ++window) result.window_tokens.push_back(tokens_in(window));

    const std::vector<double> by_position = values_of(position_sums_);
    const auto sum_over = [&](int64_t first, int64_t last) {
      const int64_t in_short_window = std::clamp(segment_ % length_, first, last) - first;
      return std::pair(std::accumulate(by_position.begin() + first, by_position.begin() + last, 0.0),
                       ((last - first) * (segment_ / length_) + in_short_window) * (tokens_ / segment_));
    };
    const int64_t trained = attempt_.settings().integer("train.length");
    std::tie(result.beyond_sum, result.beyond_tokens) = sum_over(std::min(trained, length_), length_);
    for (int64_t first = 0; first < length_; first += position_bin_width(first)) {
      const auto [sum, count] = sum_over(first, std::min(first + position_bin_width(first), length_));
      result.position_losses.push_back(sum / static_cast<double>(count));
    }
    return result;
  }

  Attempt& attempt_;
  int64_t length_;
  int64_t tokens_;
  // The text is one segment, or one for each document. Each has this many targets, and one token before them.
  int64_t segment_;
  int64_t per_segment_;
  int64_t windows_;
  Decoder model_;
  Tensor window_sums_;
  Tensor position_sums_;
  int64_t scored_ = 0;
};

}  // namespace

Ended evaluate_loss(Attempt& attempt, const NamedTensors& weights) {
  const at::NoGradGuard no_grad;
  return LossEvaluation(attempt, weights).run();
}

}  // namespace ropewalk
