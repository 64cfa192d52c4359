// Declares the metrics of a run folder, and fills them from its snapshot and its progress.json.
#include "orchestrator/metrics/run_metrics.h"

#include <algorithm>
#include <cmath>

#include "schema/spec/label.h"

namespace ropewalk {
namespace {

constexpr int kMostResults = 2000;
constexpr int kMostMeasures = 5000;
constexpr int kMostReaches = 500;
constexpr size_t kMostWorkers = 2048;

const Metric kJobs{"jobs", "Jobs by kind and status."};
const Metric kState{"sweep_state", "1 for the state that the sweep is in."};
const Metric kProgress{"progress_ratio", "Share of the sweep's FLOPs that is done."};
const Metric kEta{"eta_seconds", "Estimated time left; NaN where unknown."};
const Metric kExpected{"coordinator_expected", "1 unless the last coordinator ended in good order."};
const Metric kHeartbeat{"heartbeat_timestamp_seconds", "When the coordinator last wrote its progress."};
const Metric kProgressed{"progress_timestamp_seconds", "When any job last advanced."};
const Metric kAttempts{"attempts_total", "Attempts at jobs that have ended, by outcome."};
const Metric kRetries{"retries_total", "Attempts after a job's first."};
const Metric kWorkerState{"worker_state", "1 for the state that the worker is in."};
const Metric kWorkerProgress{"worker_progress_ratio", "Share of its job that the worker has done."};
const Metric kWorkerSpeed{"worker_tokens_per_second", "The worker's speed in its current job."};
const Metric kWorkerPeak{"worker_peak_flops_ratio", "Share of the device's peak FLOPs; NaN where unknown."};
const Metric kWorkerMemory{"worker_memory_bytes", "Memory in use: the GPU's, or the engine's resident set."};
const Metric kWorkerLoss{"worker_training_loss", "Loss of the last logged step; NaN when not training."};
const Metric kWorkerHeard{"worker_heartbeat_timestamp_seconds",
                          "When the coordinator last heard from the worker."};
const Metric kLoss{"loss", "Evaluation loss in nats, as the mean over a cell's seeds."};
const Metric kValidation{"validation_loss", "Held-out loss in nats, after so many steps of a training."};
const Metric kAccuracy{"retrieval_accuracy_ratio",
                       "Share of right answers, as the mean over a cell's seeds."};
const Metric kEntropy{"attention_entropy", "Mean entropy of a layer's attention, in nats."};
const Metric kGain{"context_gain", "How much lower the loss is with the whole context, in nats."};
const Metric kLongPpl{"long_ppl", "Perplexity of the key tokens, as the mean over a cell's seeds."};
const Metric kReach{"reach_tokens",
                    "A cell's nominal length, and those that its loss and retrieval hold to."};
const Metric kOmitted{"omitted_results",
                      "Results that are not exported, because better cells fill the limit."};

double known(double value) { return value < 0 ? NAN : value; }

}  // namespace

void RunMetrics::collect(Families& families) {
  if (const CorpusFile version = CorpusFile::stat(folder_.results()); version != read_version_) {
    read_snapshot();
    read_version_ = version;
  }
  families.add_all(stored_);
  const std::optional<LiveState> last = read_live_state(folder_);
  const std::optional<LiveState> live = current_live_state(folder_);
  const bool may_be_queued = !live && std::ranges::any_of(sweeps_, &SweepProgress::has_work);
  const std::optional<Submission> queued = may_be_queued ? queue_->last_known(folder_) : std::nullopt;

  for (const SweepProgress& sweep : sweeps_) {
    const prometheus::Labels labels = with(labels_, {{"sweep", sweep.name}});
    const SweepState state(sweep, live, queued);
    for (const char* name : kSweepStates)
      families.add(kState, with(labels, {{"state", name}}), state.name == name ? 1 : 0);
    families.add(kProgress, labels, state.fraction);
    families.add(kEta, labels, state.eta_seconds.value_or(NAN));
    const bool ran_last = last && last->sweep == sweep.id;
    families.add(kExpected, labels,
                 ran_last && !last->has_ended && state.name != "queued" && sweep.has_work() ? 1 : 0);
    if (!ran_last) continue;
    families.add(kHeartbeat, labels, last->updated_at);
    families.add(kProgressed, labels, last->progressed_at);
    if (live) add_workers(families, *live, labels);
  }
}

void RunMetrics::read_snapshot() {
  Snapshot snapshot(folder_);
  stored_ = {};
  sweeps_ = snapshot.sweeps();
  for (SweepProgress& sweep : sweeps_) {
    for (const std::string& kind : names_through(JobKind::kEval)) {
      for (const std::string& status : names_through(JobStatus::kSkipped)) {
        stored_.add(kJobs, with(labels_, {{"sweep", sweep.name}, {"kind", kind}, {"status", status}}),
                    static_cast<double>(sweep.jobs[kind][status]));
      }
    }
  }
  std::map<std::string, double> outcomes = snapshot.attempts_by_outcome();
  // A counter that first appears at 1 has no increase to alert on.
  for (const std::string& outcome : names_through(Outcome::kWeightsLost)) outcomes.emplace(outcome, 0);
  outcomes.emplace("lost", 0);
  for (const auto& [outcome, count] : outcomes)
    stored_.add(kAttempts, with(labels_, {{"outcome", outcome}}), count);
  stored_.add(kRetries, labels_, static_cast<double>(snapshot.retries()));
  add_results(snapshot);
  add_measures(snapshot);
  for (const CurvePoint& point : snapshot.latest_validations(kMostMeasures)) {
    stored_.add(kValidation,
                with(labels_, {{"sweep", point.sweep},
                               {"model", point.label},
                               {"length", std::to_string(point.length)},
                               {"step", std::to_string(point.step)}}),
                point.loss);
  }
}

// `curve` has all axes in one, so nothing is ever averaged across cells.
prometheus::Labels RunMetrics::labels_of(const CellRow& row) const {
  const Json config = from_text(row.config);
  const Lookup cell = config_lookup(config);
  const auto text = [&](const char* key, const std::string& absent = "") {
    return cell(key).is_null() ? absent : to_label(cell(key));
  };
  return with(labels_, {{"sweep", row.sweep},
                        {"data", row.data},
                        {"encoding", text("position.encoding")},
                        {"base", text("position.base")},
                        {"scaling", text("extend.scaling", "none")},
                        {"factor", text("extend.factor")},
                        {"finetune_steps", text("extend.all_steps", text("extend.finetune_steps", "0"))},
                        {"curve", cell_label(cell, row.axes)}});
}

void RunMetrics::add_measures(Snapshot& snapshot) {
  for (const MeasureMean& mean : snapshot.measure_means(kMostMeasures)) {
    const prometheus::Labels labels = with(labels_of(mean), {{"length", std::to_string(mean.length)}});
    const std::string part = mean.part < 0 ? "all" : to_label(mean.part);
    if (mean.family == "context_gain") stored_.add(kGain, labels, mean.value);
    if (mean.family == "long_ppl") stored_.add(kLongPpl, labels, mean.value);
    if (mean.family == "entropy") stored_.add(kEntropy, with(labels, {{"layer", part}}), mean.value);
    if (mean.family == "retrieval")
      stored_.add(kAccuracy, with(labels, {{"task", mean.task}, {"depth", part}}), mean.value);
  }
  for (const ReachLengths& reach : snapshot.reach_lengths(kMostReaches)) {
    for (const auto& [kind, length] :
         {std::pair("nominal", reach.nominal_length), std::pair("loss", reach.loss_length),
          std::pair("retrieval", reach.retrieval_length)}) {
      if (length) stored_.add(kReach, with(labels_of(reach), {{"kind", kind}}), static_cast<double>(*length));
    }
  }
}

void RunMetrics::add_results(Snapshot& snapshot) {
  const std::vector<LossMean> best = snapshot.best_summaries(kMostResults);
  for (const LossMean& mean : best)
    stored_.add(kLoss, with(labels_of(mean), {{"length", std::to_string(mean.length)}}), mean.loss);
  stored_.add(kOmitted, labels_, static_cast<double>(snapshot.complete_summaries() - std::ssize(best)));
}

void RunMetrics::add_workers(Families& families, const LiveState& live, const prometheus::Labels& sweep) {
  for (size_t index = 0; index < std::min(live.workers.size(), kMostWorkers); ++index) {
    const WorkerState& worker = live.workers[index];
    const prometheus::Labels labels =
        with(sweep, {{"worker", std::to_string(index)}, {"host", worker.host}, {"device", worker.device}});
    for (const char* state : {"idle", "busy", "set_aside"})
      families.add(kWorkerState, with(labels, {{"state", state}}), worker.state == state ? 1 : 0);
    families.add(kWorkerProgress, labels, worker.fraction);
    families.add(kWorkerSpeed, labels, worker.tokens_per_second);
    families.add(kWorkerPeak, labels, known(worker.share_of_peak));
    families.add(kWorkerMemory, labels, worker.memory_bytes);
    families.add(kWorkerLoss, labels, known(worker.loss));
    families.add(kWorkerHeard, labels, worker.heard_at);
  }
}

}  // namespace ropewalk
