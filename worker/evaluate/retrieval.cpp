// The retrieval tasks. Each prompt is scored in one pass, and a few are also decoded so that their outputs
// can be shown.
#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <bit>

#include "worker/evaluate/evaluate.h"
#include "worker/model/decoding.h"

namespace ropewalk {
namespace {

class RetrievalScorer {
 public:
  RetrievalScorer(const tasks::Retrieval& task, const Evaluation& evaluation)
      : evaluation_(evaluation),
        attempt_(evaluation.attempt),
        model_(evaluation.model),
        template_(task.prompt_template),
        depths_(task.depths),
        samples_(task.samples),
        first_sample_(task.first_sample),
        omits_needle_(task.omits_needle),
        length_(evaluation.text.length) {}

  Accumulator accumulator() const {
    return {std::ssize(depths_) * samples_,
            {std::ssize(depths_), 2},
            [*this](int64_t first, int64_t last, const Sums& sums) { add(first, last, sums.totals); },
            [*this](const Sums& sums, Ended& ended) { ended.measures = measures(sums.totals); }};
  }

 private:
  static constexpr int64_t kKeptOutputs = 2;
  static constexpr int64_t kLongestKeptPrompt = 4096;

  // Returns a prompt with its answer. It depends on no model, and its key doesn't depend on the length
  // either.
  Prompt prompt(double depth, int64_t sample) const {
    Random random{std::bit_cast<int64_t>(depth), first_sample_ + sample};
    return attempt_.text().prompt(template_, {Split::kEvaluation, length_, depth, omits_needle_}, random);
  }

  // Greedy decoding gives the answer exactly if each of its tokens is the likeliest after those before it, so
  // one pass tells. The sums are of right answers and of their mean losses.
  void add(int64_t first, int64_t last, const Tensor& sums) const {
    std::vector<Tensor> rows;
    std::vector<int64_t> places;
    for (int64_t index = first; index < last; ++index) {
      places.push_back(index / samples_);
      rows.push_back(at::tensor(prompt(depths_[places.back()], index % samples_).tokens, at::kLong));
    }
    const Tensor windows = at::stack(rows).to(attempt_.device());
    const Tensor answers = windows.slice(1, -template_.answer_tokens);
    const SequenceSplit split(attempt_.sequence_gang(), length_);
    const Tensor logits = model_.logits(
        split.gather(evaluation_.hidden(inputs_of(windows), split), length_ - template_.answer_tokens));
    const Tensor losses = -logits.log_softmax(2).gather(2, answers.unsqueeze(2)).to(at::kDouble).mean({1, 2});
    const Tensor is_right = (logits.argmax(2) == answers).all(1).to(at::kDouble);
    sums.index_add_(0, at::tensor(places, at::kLong), at::stack({is_right, losses}, 1).cpu());
  }

  // Returns the text of a prompt without its answer. Of a long one, only what stands near the statements is
  // kept.
  std::string readable(const Prompt& whole, const Vocabulary& vocabulary) const {
    const int64_t margin = length_ <= kLongestKeptPrompt ? length_ : 64;
    const int64_t size = std::ssize(whole.tokens) - template_.answer_tokens;
    std::vector<TokenRange> shown = {{0, 0}};
    for (const TokenRange& inserted : whole.insertions) {
      if (inserted.begin - margin > shown.back().end) shown.push_back({inserted.begin - margin});
      shown.back().end = std::min(inserted.end + margin, size);
    }
    std::string text;
    for (int64_t end = 0; const TokenRange& range : shown) {
      if (range.begin > end) text += fmt::format("[... {} tokens ...]", range.begin - end);
      text += vocabulary.text_of(std::span(whole.tokens).subspan(range.begin, range.size()));
      end = range.end;
    }
    return text;
  }

  Json kept_outputs(double depth) const {
    const Vocabulary& vocabulary = attempt_.text().vocabulary();
    Json kept = Json::array();
    for (int64_t sample = 0; sample < std::min(kKeptOutputs, samples_); ++sample) {
      const Prompt whole = prompt(depth, sample);
      const Tokens question(whole.tokens.begin(), whole.tokens.end() - template_.answer_tokens);
      const Tokens output = Decoding(model_, attempt_.device(), {question}, template_.answer_tokens, 0,
                                     attempt_.sequence_gang())
                                .generate()[0];
      kept.push_back({{"prompt", readable(whole, vocabulary)},
                      {"expected", vocabulary.text_of(std::span(whole.tokens).subspan(question.size()))},
                      {"output", vocabulary.text_of(output)}});
    }
    return kept;
  }

  std::vector<Measure> measures(const Tensor& sums) const {
    const auto measure = [](double part, const Tensor& sum, int64_t samples) {
      const Tensor means = sum / samples;
      return Measure{part, means[0].item<double>(), samples, means[1].item<double>(), true};
    };
    std::vector<Measure> all = {measure(-1, sums.sum(0), samples_ * std::ssize(depths_))};
    for (int64_t place = 0; place < std::ssize(depths_); ++place)
      all.emplace_back(measure(depths_[place], sums[place], samples_)).details = kept_outputs(depths_[place]);
    return all;
  }

  const Evaluation& evaluation_;
  Attempt& attempt_;
  const Decoder& model_;
  const PromptTemplate& template_;
  const std::vector<double>& depths_;
  int64_t samples_;
  int64_t first_sample_;
  bool omits_needle_;
  int64_t length_;
};

}  // namespace

Accumulator accumulator_for(const tasks::Retrieval& task, const Evaluation& evaluation) {
  return RetrievalScorer(task, evaluation).accumulator();
}

}  // namespace ropewalk
