#include "orchestrator/search/steering.h"

#include <unordered_set>

namespace ropewalk {

Steering::Steering(Store& store, int64_t sweep, int workers)
    : store_(store),
      sweep_(store.sweep(sweep)),
      workers_(workers),
      is_tuned_(store.tuning(sweep).has_value()),
      has_news_(is_tuned_) {
  if (!sweep_.is_searching) return;
  const Version version = store.current_version(sweep);
  searcher_.emplace(parse_sweep(version.text, version.path, version.overrides, Mode::kSearch),
                    store.tuning(sweep)->target);
}

bool Steering::apply(const Searcher::Step& step) {
  if (step.is_last) {
    searcher_.reset();
    store_.end_search(sweep_.id);
    growth_ = 1;
  }
  has_news_ |= step.is_last || step.plan;
  if (!step.plan) return false;
  std::unordered_set<std::string_view> planned;
  for (const PlannedJob& job : step.plan->jobs) planned.insert(job.id);
  // Trials on other inputs can't be compared with the earlier ones.
  if (!std::ranges::all_of(store_.jobs(sweep_.id),
                           [&](const JobFacts& job) { return planned.contains(job.id); }))
    fail<InputError>(
        "a corpus, a checkpoint or a module has changed during the search. Start it again to go on with the "
        "new one");
  store_.grow(sweep_.id, *step.plan);
  growth_ = std::max(
      static_cast<double>(step.plan->tuning.trials) / static_cast<double>(step.plan->trials.size()), 1.0);
  return true;
}

bool Steering::advance(int idle_workers) {
  if (step_.valid()) {
    if (step_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    try {
      return apply(step_.get());
    } catch (const InputError& error) {
      // The jobs that are running still go on to their end.
      error_ = error.what();
      searcher_.reset();
    }
  }
  if (!std::exchange(has_news_, false)) return false;
  if (!searcher_) return store_.choose(sweep_.id);
  step_ = std::async(
      std::launch::async, &Searcher::step, &*searcher_,
      Searcher::Standing{store_.trials(sweep_.name), store_.candidates(sweep_.id), workers_, idle_workers});
  return false;
}

}  // namespace ropewalk
