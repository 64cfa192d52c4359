// How a job finds its text and its weights in the run folder.
#pragma once

#include "schema/messages.h"
#include "schema/spec/job_spec.h"
#include "worker/data/documents.h"
#include "worker/tensors/checkpoint.h"

namespace ropewalk {

// Opens the task's text, and throws if it is no longer what was planned.
Text open_text(const Task& task, const TokenizerSpec& tokenizer);
// Does the same for another span that the task names.
Text open_text(const Task& task, const TextSpan& span, const TokenizerSpec& tokenizer);

// Opens the ends of the documents of `text`, if the job has a document mask.
std::optional<DocumentEnds> open_documents(const Task& task, Text& text, const TrainSpec& spec);

// Opens the weights that a task starts from: its parent's, or a published checkpoint's. Throws
// DamagedCheckpoint unless they are those that were recorded. A published checkpoint's matrices get the
// precision `matrices`, or without one keep the type that they are stored in.
LazyTensors open_weights(const Task& task, const ModelSpec& model, at::Device device,
                         std::optional<Precision> matrices);

// Reads all of those weights.
NamedTensors load_weights(const Task& task, const ModelSpec& model, at::Device device,
                          std::optional<Precision> matrices);

// Returns the digest that an evaluation records for the weights that it used.
std::string weights_digest(const Task& task, const ModelSpec& model);

// Returns the state of a fit's or a trial's checkpoint, which holds no weights and points to those that the
// task started from.
Json pointer_to_weights(const Task& task);

}  // namespace ropewalk
