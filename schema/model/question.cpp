#include "schema/model/question.h"

#include <algorithm>

#include "support/letters.h"

namespace ropewalk {
namespace {

constexpr const char* kWhiteSpace = " \t\n\r\f\v";

std::string folded(const std::string& text, const std::map<std::string, std::string>& folds) {
  std::string small = text;
  for (const auto& [form, letter] : folds) {
    for (size_t at = small.find(form); at != std::string::npos; at = small.find(form, at + letter.size()))
      small.replace(at, form.size(), letter);
  }
  return lower_case(small);
}

// An answer may begin on a new line, so white space at the beginning stops nothing.
size_t find_stop(const std::string& text, const std::string& stop) {
  return stop.empty() ? std::string::npos : text.find(stop, text.find_first_not_of(kWhiteSpace));
}

}  // namespace

bool Question::is_finished(std::span<const int64_t> decoded, const Vocabulary& vocabulary) const {
  return std::ssize(decoded) >= new_tokens || std::ranges::count(stop_tokens, decoded.back()) != 0 ||
         (!stop.empty() && find_stop(vocabulary.text_of(decoded), stop) != std::string::npos);
}

std::string Question::output_of(std::span<const int64_t> decoded, const Vocabulary& vocabulary) const {
  const std::string text =
      vocabulary.text_of({decoded.begin(), std::ranges::find_first_of(decoded, stop_tokens)});
  return text.substr(0, find_stop(text, stop));
}

double Question::score(const std::string& output) const {
  const std::string seen = scorer == Scorer::kExact ? trimmed(output) : folded(output, folds);
  const auto found = std::ranges::count_if(answers, [&](const std::string& answer) {
    return scorer == Scorer::kExact ? seen == trimmed(answer)
                                    : seen.find(folded(answer, folds)) != std::string::npos;
  });
  if (scorer != Scorer::kContains) return found > 0 ? 1 : 0;
  return static_cast<double>(found) / static_cast<double>(answers.size());
}

}  // namespace ropewalk
