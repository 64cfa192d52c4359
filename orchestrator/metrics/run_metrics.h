#pragma once

#include <optional>
#include <string>
#include <vector>

#include "orchestrator/cluster/sweep_state.h"
#include "orchestrator/metrics/families.h"
#include "orchestrator/metrics/queue_watcher.h"

namespace ropewalk {

// RunMetrics gives the series of one run folder. It reads the database again only when a new snapshot has
// been published.
class RunMetrics {
 public:
  // `queue` must outlive it.
  RunMetrics(RunFolder folder, const std::string& name, QueueWatcher& queue)
      : folder_(std::move(folder)), labels_{{"run", name}}, queue_(&queue) {}

  // Adds the folder's current samples to `families`. Throws if the folder can't be read.
  void collect(Families& families);

 private:
  void read_snapshot();
  prometheus::Labels labels_of(const CellRow& row) const;
  void add_results(Snapshot& snapshot);
  void add_measures(Snapshot& snapshot);
  static void add_workers(Families& families, const LiveState& live, const prometheus::Labels& sweep);

  RunFolder folder_;
  prometheus::Labels labels_;
  QueueWatcher* queue_;
  CorpusFile read_version_;
  std::vector<SweepProgress> sweeps_;
  Families stored_;
};

}  // namespace ropewalk
