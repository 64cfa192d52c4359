#include "worker/evaluate/questions.h"

namespace ropewalk {

// As in RULER, the length counts the prompt and all the room for its output.
Accumulator accumulator_for(const tasks::ListRetrieval& task, const Evaluation& evaluation) {
  const int64_t slack = task.prompt_template.listing.slack;
  const auto question_at = [slack, &task, &evaluation](int64_t index) {
    Text& text = evaluation.attempt.text();
    Random random{task.first_sample + index};
    const Prompt prompt =
        text.prompt(task.prompt_template, {Split::kEvaluation, evaluation.text.length - slack}, random);
    Question question{.prompt = {prompt.tokens.begin(), prompt.tokens.end() - prompt.answer_tokens},
                      .new_tokens = prompt.answer_tokens + slack,
                      .stop_tokens = task.prompt_template.listing.stop_tokens};
    for (const Tokens& answer : prompt.answers) {
      std::string& word = question.answers.emplace_back(text.vocabulary().text_of(answer));
      word.erase(0, word.find_first_not_of(' '));
    }
    return question;
  };
  return ask_questions(evaluation, task.samples, shortest_length(task.prompt_template) + slack, question_at);
}

}  // namespace ropewalk
