#pragma once

#include <future>

#include "orchestrator/search/searcher.h"
#include "orchestrator/store/store.h"

namespace ropewalk {

// Steering changes a running sweep as its results come in: it grows a search, and has `select` choose. For
// any other sweep it does nothing. Each decision is stored in the same commit as the jobs that it leads to.
class Steering {
 public:
  // `store` must outlive it.
  Steering(Store& store, int64_t sweep, int workers);

  void on_job_ended() { has_news_ = is_tuned_; }
  // Call it when no job is waiting for a worker. It never waits. Returns whether the sweep's jobs have
  // changed.
  bool advance(int idle_workers);
  // Says whether more jobs may come, although none of the present ones ends.
  bool is_busy() const { return has_news_ || step_.valid(); }

  // Returns how many times as large as now the sweep is expected to become.
  double growth() const { return growth_; }
  // Returns why the search can't go on, or an empty text.
  const std::string& error() const { return error_; }

 private:
  bool apply(const Searcher::Step& step);

  Store& store_;
  StoredSweep sweep_;
  int workers_;
  bool is_tuned_;
  bool has_news_;
  double growth_ = 1;
  std::string error_;
  std::optional<Searcher> searcher_;
  std::future<Searcher::Step> step_;
};

}  // namespace ropewalk
