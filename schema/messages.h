#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "schema/fast_path.h"
#include "schema/formats/corpus.h"
#include "schema/job.h"

// The messages between coordinator, workers and engines. A worker relays most of them unchanged.
namespace ropewalk {

inline constexpr int kCoordinatorRank = 0;

// ---- Coordinator to worker ----

// Task assigns one attempt at one job to a gang of workers. Each member of the gang answers with exactly one
// Ended.
struct Task {
  static constexpr const char* kType = "task";
  std::string job;
  JobKind kind = JobKind::kTrain;
  // `settings` is flat JSON of the job's own settings, its ancestors' and the sweep's. resolve_job() reads
  // it.
  Json settings = Json::object();
  TextSpan text;
  std::string folder;
  // `parent` is the job whose checkpoint this one starts from, if any, and `parent_weights` is that
  // checkpoint's digest.
  std::string parent;
  std::string parent_weights;
  // `attempt` is unique in the run folder.
  int64_t attempt = 0;
  // `gang` lists the members' MPI ranks. The first is the leader, which decides when checkpoints are saved
  // and reports the result.
  std::vector<int> gang = {0};
  // `member` is the receiver's index in `gang`.
  int member = 0;
  // `memory_level` counts how often this job has run out of memory.
  int memory_level = 0;
  double lease_seconds = 60;
  // If an earlier attempt `has_crashed` with the device to itself, this one takes no fast path.
  bool has_crashed = false;
  // `memory_bytes` is what the smallest worker has, or 0 if that isn't known.
  double memory_bytes = 0;
};
ROPEWALK_JSON(Task, job, kind, settings, text, folder, parent, parent_weights, attempt, gang, member,
              memory_level, lease_seconds, has_crashed, memory_bytes)

// Order tells a worker what to do about an attempt, or about itself.
struct Order {
  static constexpr const char* kType = "order";
  enum class Action : uint8_t {
    kPing,        // Tells the worker that the coordinator lives.
    kCheckpoint,  // Save progress and go on.
    kStop,        // Save progress and end the attempt.
    kAbort,       // End the attempt now.
    kExit,
  };
  Action action = Action::kPing;
  int64_t attempt = 0;
};
ROPEWALK_JSON(Order, action, attempt)

// ---- Worker to coordinator ----

// Heartbeat tells the coordinator that a worker lives, and which device it has.
struct Heartbeat {
  static constexpr const char* kType = "heartbeat";
  std::string device;
};
ROPEWALK_JSON(Heartbeat, device)

// Started says what an engine runs on. The engine sends it as it begins each attempt.
struct Started {
  static constexpr const char* kType = "started";
  int64_t attempt = 0;
  std::string device_name;
  int threads = 1;
  // `peak_flops` is the device's dense peak at the job's precision, or 0 if we don't know the device.
  double peak_flops = 0;
  Json versions;
};
ROPEWALK_JSON(Started, attempt, device_name, threads, peak_flops, versions)

// LoggedStep is one point of a training curve.
struct LoggedStep {
  int64_t step = 0;
  double loss = 0;
  double lr = 0;
  double tokens_per_second = 0;
};
ROPEWALK_JSON(LoggedStep, step, loss, lr, tokens_per_second)

// ValidatedStep is one point of a validation curve.
struct ValidatedStep {
  int64_t step = 0;
  int64_t length = 0;
  double loss = 0;
  std::string text;
};
ROPEWALK_JSON(ValidatedStep, step, length, loss, text)

// Progress says how far a running attempt has come.
struct Progress {
  static constexpr const char* kType = "progress";
  int64_t attempt = 0;
  double fraction = 0;
  // `resumed_fraction` is the fraction at which this attempt began.
  double resumed_fraction = 0;
  // `tokens_per_second` is the speed of the whole gang.
  double tokens_per_second = 0;
  double memory_bytes = 0;
  // `saved` says that a checkpoint has just been saved.
  bool saved = false;
  // `steps` holds the steps that were logged since the last message.
  std::vector<LoggedStep> steps;
  // `fast_paths` holds all those that the attempt has taken so far.
  std::set<FastPath> fast_paths;
  std::vector<ValidatedStep> validations;
};
ROPEWALK_JSON(Progress, attempt, fraction, resumed_fraction, tokens_per_second, memory_bytes, saved, steps,
              fast_paths, validations)

// LogLine is a line for a job's log. It goes no further than the worker.
struct LogLine {
  static constexpr const char* kType = "log";
  int64_t attempt = 0;
  std::string text;
};
ROPEWALK_JSON(LogLine, attempt, text)

// LossResult is the result of the loss task. It has the summed loss and the number of targets of each window.
struct LossResult {
  std::vector<double> window_sums;
  std::vector<int64_t> window_tokens;
  // `beyond_sum` and `beyond_tokens` cover the positions at or past the trained length.
  double beyond_sum = 0;
  int64_t beyond_tokens = 0;
  // `bytes` is the size of the scored text.
  int64_t bytes = 0;
  // `position_losses` has the mean loss in each bin of position_bin_width.
  std::vector<double> position_losses;
};
ROPEWALK_JSON(LossResult, window_sums, window_tokens, beyond_sum, beyond_tokens, bytes, position_losses)

// Measure is a number from any task other than the loss.
struct Measure {
  // `part` is a depth or a layer, or -1 for the task as a whole.
  double part = -1;
  // `value` is an accuracy, a gain or an entropy.
  double value = 0;
  // `samples` counts the prompts, targets or queries behind the value.
  int64_t samples = 0;
  // `loss` is the mean loss of the answers, or of the targets with their whole context. It is -1 where there
  // is none.
  double loss = -1;
  bool is_accuracy = false;
  // `details` holds the kept outputs, or the entropy in each bin of position_bin_width.
  Json details;
  // `token_accuracy` is the share of the answers' tokens that are right, or -1 where it isn't measured.
  double token_accuracy = -1;
};
ROPEWALK_JSON(Measure, part, value, samples, loss, is_accuracy, details, token_accuracy)

// Ended says how an attempt ended, and carries its results.
struct Ended {
  static constexpr const char* kType = "ended";
  int64_t attempt = 0;
  Outcome outcome = Outcome::kError;
  // The first line of `error` is the cause.
  std::string error;
  // `weights` is the digest of the weights that the job made or, for an evaluation, used.
  std::string weights;
  LossResult loss;
  std::vector<Measure> measures;
  // `inherited` holds flat settings for the job's descendants: a fit's scaling, a trial's precision, or an
  // evaluator's key tokens.
  Json inherited;
};
ROPEWALK_JSON(Ended, attempt, outcome, error, weights, loss, measures, inherited)

// ---- Within a gang ----

// Share is a piece of a tensor on its way from one member of a gang to another. Its packet's payload has the
// bytes.
struct Share {
  static constexpr const char* kType = "share";
  int64_t attempt = 0;
  // These are indices in Task::gang.
  int from = 0;
  int to = 0;
};
ROPEWALK_JSON(Share, attempt, from, to)

}  // namespace ropewalk
