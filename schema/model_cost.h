#pragma once

#include <cstdint>

#include "schema/job.h"
#include "schema/model_shape.h"

namespace ropewalk {

// Counts the causal half of attention. Training is three times the forward pass.
double flops_per_token(const ModelShape& shape, JobKind kind, int64_t length);

// How one worker gets through its sequences.
struct MemoryPlan {
  int64_t micro_batch = 1;
  bool recompute = false;
};

// Each level halves the micro-batch; past a micro-batch of 1, training turns to activation checkpointing.
// Empty when the level asks for more than can be saved. `share` is the most sequences that a worker has at
// once.
std::optional<MemoryPlan> plan_memory(const Settings& resources, JobKind kind, int64_t length, int64_t share,
                                      bool on_gpu, int memory_level);

// An estimate of one engine's peak: of the process on a CPU, and of the device on a GPU.
double peak_memory_bytes(const ModelShape& shape, JobKind kind, int64_t length, const MemoryPlan& plan,
                         bool on_gpu);

}  // namespace ropewalk
