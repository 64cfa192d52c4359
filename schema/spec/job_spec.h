// JobSpec: all that a job does, as types. Flat JSON is only the form in which a job is hashed and stored.
#pragma once

#include <set>
#include <variant>

#include "schema/fast_path.h"
#include "schema/formats/corpus.h"
#include "schema/job.h"
#include "schema/model/lora.h"
#include "schema/model/module_spec.h"
#include "schema/model/positions.h"
#include "schema/model/query_scale.h"
#include "schema/model/schedule.h"
#include "schema/position/all.h"
#include "schema/tasks/all.h"

namespace ropewalk {

// These variants have an alternative for each header in schema/position and in schema/tasks.
using Encoding = position::Any;
using EvalTask = tasks::Any;

// PublishedWeights finds a checkpoint's safetensors files.
struct PublishedWeights {
  std::string digest;
  TextSpan files;
};

// TokenizerSpec is what a job knows of its tokenizer. For bytes, all of it is empty.
struct TokenizerSpec {
  // If there is one, it takes the place of each window's first input.
  std::optional<int64_t> bos;
  // This finds the file of its Vocabulary.
  std::optional<TextSpan> vocabulary;
};

// ModelSpec is a model together with all that `extend` changes about it.
struct ModelSpec {
  ModelShape shape;
  Encoding encoding;
  QueryScale query_scale;
  Precision precision = Precision::kFp32;
  // These are the positions of the model's last training or fine-tuning.
  PositionDraw positions;
  bool is_finetuned = false;
  std::optional<Lora> lora;
  LengthClaim lengths;
  // It is empty for a model that Ropewalk trained from the start.
  std::optional<PublishedWeights> published;
  TokenizerSpec tokenizer;
  // These are the classes of position.module and then of extend.module. An engine sets `programs_folder`.
  std::vector<ModuleSpec> modules;
  fs::path programs_folder;

  // Weights that were all fine-tuned are fp32 and are never rounded, since a short fine-tuning moves them by
  // less than 16 bits can show.
  bool has_finetuned_matrices() const { return is_finetuned && !lora; }
  std::string encoding_name() const;
  int64_t parameters() const;
  AttentionTerms attention_terms(int64_t length) const;
  // Returns how many channels a GPU's fused kernels need beside a head's own, or nothing if they can't serve.
  std::optional<int64_t> fused_channels() const;
  // Returns null unless the encoding is RoPE.
  const position::Rope* rope() const { return std::get_if<position::Rope>(&encoding); }
  // Throws SettingError if a pass of this length would fail.
  void check(int64_t length) const;
};

// What a job that learns starts from and changes.
struct TrainFromScratch {};
struct FinetuneAllWeights {};
// In these two the matrices are frozen, and the job's checkpoint holds only what was trained.
struct TrainAdapters {};
struct FitScaling {};
using Update = std::variant<TrainFromScratch, FinetuneAllWeights, TrainAdapters, FitScaling>;

// MixedTask is a retrieval task whose prompts make up a share of the training sequences.
struct MixedTask {
  std::string name;
  double share = 0;
  PromptTemplate prompt_template;
};

// DocumentMask says where the documents of a training text end.
struct DocumentMask {
  // This finds a file of the tokens at which they do. Without it, each file of the text is a document.
  std::optional<TextSpan> ends;
  // A document also ends with this token, unless it is -1.
  int64_t separator = -1;
};

// EvalSpec is the work of measuring one task at one length.
struct EvalSpec {
  ScoredText text;
  EvalTask task;
};

// Validation is the held-out loss that a job measures while it learns.
struct Validation {
  int64_t every = 0;
  TextSpan text;
  std::string text_name;
  // There is one for each length.
  std::vector<EvalSpec> evaluations;
};

// TrainSpec is the work of a job that takes optimizer steps.
struct TrainSpec {
  Update update;
  int64_t length = 0;
  int64_t batch = 0;
  int64_t steps = 0;
  Schedule schedule;
  double lr = 0;
  // If it is set, Muon updates the blocks' matrices, with this peak rate.
  std::optional<double> muon_lr;
  double weight_decay = 0;
  double max_gradient_norm = 0;
  // This decides the batches, and any weights that are new.
  int64_t seed = 0;
  std::vector<MixedTask> mix;
  // If it is set, every sequence is a prompt, and the text around the answer has no loss.
  bool scores_only_answers = false;
  std::optional<DocumentMask> document_mask;
  PositionDraw positions;
  // With either of these, each sequence is one example: a problem that is drawn, or a row of the job's text.
  std::optional<Problems> problems;
  bool reads_examples = false;
  // Jobs with the same `trunk` take the same steps until their rates begin to fall. It is empty under a
  // cosine.
  std::string trunk;
  std::optional<Validation> validation;

  bool has_examples() const { return problems || reads_examples; }
  bool fits_scaling() const { return std::holds_alternative<FitScaling>(update); }
  bool freezes_matrices() const { return fits_scaling() || std::holds_alternative<TrainAdapters>(update); }
};

// TrialSpec is the work of comparing a checkpoint's losses in 16 bits with those in fp32.
struct TrialSpec {
  // Its windows are this long, unless the text is shorter.
  int64_t length = 0;
};

// Sharding is what a gang's members divide among them in training.
enum class Sharding : uint8_t { kNone, kOptimizer, kAll };
NLOHMANN_JSON_SERIALIZE_ENUM(Sharding, {{Sharding::kNone, "none"},
                                        {Sharding::kOptimizer, "optimizer"},
                                        {Sharding::kAll, "all"}})

// Resources says how a sweep's jobs are run. It changes no result by more than rounding.
struct Resources {
  int64_t workers_per_job = 1;
  // These two are empty for `auto`.
  std::optional<Sharding> sharding;
  std::optional<bool> splits_sequence;
  double checkpoint_seconds = 0;
  // It is empty for `auto`.
  std::optional<int64_t> micro_batch;
  bool activation_checkpointing = false;
  double lease_seconds = 0;
  // It is empty for `auto`.
  std::optional<int64_t> jobs_per_worker;
  bool is_deterministic = false;
  std::set<FastPath> fast_paths;
};

struct JobSpec {
  ModelSpec model;
  std::variant<TrainSpec, TrialSpec, EvalSpec> work;
  Resources resources;

  // Returns null unless the job takes optimizer steps.
  const TrainSpec* training() const { return std::get_if<TrainSpec>(&work); }
  // Counts the parameters that the job trains, leaving out a fit's few.
  int64_t trained_parameters() const;
  // Returns the length of the job's longest sequence.
  int64_t length() const;
  // Returns the precision at which a published checkpoint's matrices are held. A trial needs them as they are
  // stored, and gets nothing.
  std::optional<Precision> weight_precision() const;
};

// Each of these reads a job's flat settings, those of its ancestors and its sweep included. They throw
// SettingError for settings that don't fit together.
JobSpec resolve_job(JobKind kind, Json settings);
ModelSpec resolve_model(Json settings);
Resources resolve_resources(Json settings);
// Until a checkpoint's trial has resolved `auto`, that counts as bf16, which is what most trials choose.
Precision resolve_precision(Json settings);

// Returns the settings that hand a trial's choice on to later jobs, with its mean differences from fp32.
Json trial_settings(Precision chosen, const std::map<Precision, double>& differences);

}  // namespace ropewalk
