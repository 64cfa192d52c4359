#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "schema/job.h"

// These types say what the scheduler is told about jobs, and what it asks its caller to do.
namespace ropewalk {

// JobFacts is what the scheduler needs to know of one job.
struct JobFacts {
  std::string id;
  // `parent` is an earlier index in the same list, or -1.
  int parent = -1;
  double flops = 0;
  int workers = 1;
  JobStatus status = JobStatus::kPending;
  // `weights` is the digest of the weights that the job last made, if it ever did.
  std::string weights;
  // `memory_level` counts the times that the job has run out of memory.
  int memory_level = 0;
  // `checkpoint` is the digest of the published weights that the job loads, where it has no parent.
  std::string checkpoint;
  // `memory_bytes` is the estimate for a worker that runs nothing else.
  double memory_bytes = 0;
  // `prerequisite` is an earlier job whose result this one needs beside its parent's weights, or -1.
  int prerequisite = -1;
  // `predecessor` is any job that saves this one some work, or -1. This one waits until that has ended,
  // however.
  int predecessor = -1;
};

namespace command {

// Start begins an attempt at a job.
struct Start {
  std::string job;
  int64_t attempt = 0;
  // The first of `slots` is the leader.
  std::vector<int> slots;
  std::string parent_weights;
  int memory_level = 0;
  int stalls = 0;
  bool has_crashed = false;
};

// Interrupt ends the attempt on one slot. With `save`, the attempt saves its progress first.
struct Interrupt {
  int slot = 0;
  int64_t attempt = 0;
  bool save = false;
};

// Close says that the attempt is over. If the outcome is a result, the message being handled holds it, and
// the caller must store it.
struct Close {
  std::string job;
  int64_t attempt = 0;
  Outcome outcome = Outcome::kError;
};

// SetStatus asks the caller to store a job's new status.
struct SetStatus {
  std::string job;
  JobStatus status = JobStatus::kPending;
  std::string error;
  int memory_level = 0;
};

}  // namespace command

using Command = std::variant<command::Start, command::Interrupt, command::Close, command::SetStatus>;

}  // namespace ropewalk
