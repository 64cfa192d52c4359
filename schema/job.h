#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "support/json.h"

namespace ropewalk {

// JobKind says what a job does. A trial finds the precision at which a published checkpoint runs under
// `precision: auto`.
enum class JobKind : uint8_t { kTrain, kTrial, kFinetune, kEval };
NLOHMANN_JSON_SERIALIZE_ENUM(JobKind, {{JobKind::kTrain, "train"},
                                       {JobKind::kTrial, "trial"},
                                       {JobKind::kFinetune, "finetune"},
                                       {JobKind::kEval, "eval"}})

enum class JobStatus : uint8_t { kPending, kRunning, kDone, kUnsupported, kDiverged, kFailed, kSkipped };
NLOHMANN_JSON_SERIALIZE_ENUM(JobStatus, {{JobStatus::kPending, "pending"},
                                         {JobStatus::kRunning, "running"},
                                         {JobStatus::kDone, "done"},
                                         {JobStatus::kUnsupported, "unsupported"},
                                         {JobStatus::kDiverged, "diverged"},
                                         {JobStatus::kFailed, "failed"},
                                         {JobStatus::kSkipped, "skipped"}})

constexpr bool is_unfinished(JobStatus status) {
  return status == JobStatus::kPending || status == JobStatus::kRunning;
}

// Outcome says how an attempt at a job ended.
enum class Outcome : uint8_t {
  kError,
  kDone,
  kDiverged,
  kStopped,  // It stopped as asked, with its progress saved.
  kAborted,  // Its worker ended it, because the coordinator said so.
  kCrashed,
  kStalled,
  kOutOfMemory,
  kWeightsLost,  // The parent's checkpoint is missing or damaged.
};
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome, {{Outcome::kError, "error"},
                                       {Outcome::kDone, "done"},
                                       {Outcome::kDiverged, "diverged"},
                                       {Outcome::kStopped, "stopped"},
                                       {Outcome::kAborted, "aborted"},
                                       {Outcome::kCrashed, "crashed"},
                                       {Outcome::kStalled, "stalled"},
                                       {Outcome::kOutOfMemory, "out_of_memory"},
                                       {Outcome::kWeightsLost, "weights_lost"}})

// Says whether `outcome` is the job's result, as opposed to an interruption or a fault.
constexpr bool is_result(Outcome outcome) {
  return outcome == Outcome::kDone || outcome == Outcome::kDiverged;
}

// Returns the name that `value` has in JSON.
template <typename Enum>
std::string name_of(Enum value) {
  return Json(value).get<std::string>();
}

// Returns the names of the enumerators up to and including `last`.
template <typename Enum>
std::vector<std::string> names_through(Enum last) {
  std::vector<std::string> names(static_cast<size_t>(last) + 1);
  for (size_t index = 0; index < names.size(); ++index) names[index] = name_of(static_cast<Enum>(index));
  return names;
}

// Returns the width of the bin that begins at `first_position`. Losses by position are kept one by one below
// 512, and in 64 bins for each doubling above.
constexpr int64_t position_bin_width(int64_t first_position) {
  return first_position < 512 ? 1 : static_cast<int64_t>(std::bit_floor<uint64_t>(first_position)) / 64;
}

}  // namespace ropewalk
