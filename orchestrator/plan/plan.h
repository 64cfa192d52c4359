#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "orchestrator/sweep/cell.h"
#include "orchestrator/sweep/trial.h"
#include "schema/formats/corpus.h"
#include "schema/job.h"

namespace ropewalk {

// JobCost is what the planner expects a job to take.
struct JobCost {
  // `unsupported` says why the job needs no worker, and is empty if it needs one.
  std::string unsupported;
  int workers = 1;
  double tokens = 0;
  double flops = 0;
  double disk_bytes = 0;
  // `memory_bytes` is the estimated peak of each of its workers. `least_memory_bytes` is that peak with every
  // way to save memory in use.
  double memory_bytes = 0;
  double least_memory_bytes = 0;
  // `offloaded_bytes` is what a GPU's worker keeps in the host's memory.
  double offloaded_bytes = 0;
  // The checkpoint of a fit or of LoRA holds only what was trained, so its children need its parent's too.
  bool needs_parents_weights = false;
  // This says how the job saves memory. Only an estimate has it.
  std::string memory_plan;
};
ROPEWALK_JSON(JobCost, unsupported, workers, tokens, flops, disk_bytes, memory_bytes, least_memory_bytes,
              offloaded_bytes, needs_parents_weights)

// PlannedJob is one node of a plan's job graph.
struct PlannedJob {
  // `id` is the job's name, which is the hash of all that decides its result.
  std::string id;
  JobKind kind = JobKind::kTrain;
  // `parent` is an earlier index in Plan::jobs, or -1.
  int parent = -1;
  // `settings` is flat JSON of what the job adds to its parent's settings.
  std::string settings;
  // `text` is an index in Plan::texts.
  int text = 0;
  std::string label;
  JobCost cost;
  // `prerequisite` is an earlier job whose result this one needs too, or -1.
  int prerequisite = -1;
  // `predecessor` is a shorter training of the same trunk, or -1. This job waits until that has ended.
  int predecessor = -1;
  // A job that `is_held` runs only if `select` chooses a cell that needs it.
  bool is_held = false;
};
ROPEWALK_JSON(PlannedJob, id, kind, parent, settings, text, label, cost, prerequisite, predecessor, is_held)

// PlannedCell is a combination of all settings but the seeds, task and length. Results are averaged within
// it.
struct PlannedCell {
  std::string name;
  std::string model;
  int64_t parameters = 0;
  std::string data;
  // `targets` is the digest of what its evaluations score.
  std::string targets;
  // `config` is nested JSON of its settings.
  std::string config;
  // `labels` is null, or has the text and the keys of each entry of the sweep's `labels` that matches.
  Json labels;
  // A training serves cells with different texts, and its validation curve belongs only to those of this one.
  std::string validation_text;
  // The method is empty unless the sweep selects or searches. Its label leaves out what is tuned.
  Candidacy candidacy;
  std::string method_label;
};
ROPEWALK_JSON(PlannedCell, name, model, parameters, data, targets, config, labels, candidacy, method_label)

// PlannedRow is one evaluation of a cell. Rows can share a job, as `factor: auto` and `factor: 4` do at four
// times the length.
struct PlannedRow {
  int cell = 0;
  // `seed` is that of training, and is -1 for a pretrained model.
  int64_t seed = 0;
  int64_t length = 0;
  // `factor` is 0 where the cell has none.
  double factor = 0;
  int job = 0;
  std::string task = "loss";
  // `finetune_seed` is -1 unless the model is fine-tuned or fitted.
  int64_t finetune_seed = -1;
};
ROPEWALK_JSON(PlannedRow, cell, seed, length, factor, job, task, finetune_seed)

// Target describes where the sweep is going to run.
struct Target {
  // `auto_precision` is "fp32" or "bf16".
  std::string auto_precision;
  bool on_gpu = false;
  // `memory_bytes` is that of a GPU, or else of the host. It is 0 if it isn't known.
  double memory_bytes = 0;
  // An estimate reads no weights and no text. Its jobs have their costs, but names that stand for nothing.
  bool is_estimate = false;

  bool operator==(const Target&) const = default;
};
ROPEWALK_JSON(Target, auto_precision, on_gpu, memory_bytes)

// Tuning says how a sweep's candidates are compared. Its metric is empty if it has none.
struct Tuning {
  std::string metric;
  // If it `selects`, only the best candidate of each method is scored on the test data.
  bool selects = false;
  // A search is planned again whenever it grows, for the same target.
  bool is_search = false;
  Target target;
  // `trials` is how many the whole search is to have.
  int64_t trials = 0;
};
ROPEWALK_JSON(Tuning, metric, selects, is_search, target, trials)

// Demand is what a sweep asks of its workers.
struct Demand {
  // `parallel_workers` is how many its first jobs, or its fine-tunings, can use at once. `widest_job` is how
  // many its widest job wants.
  int parallel_workers = 1;
  int widest_job = 1;
  // `memory_bytes` is the most that one worker needs.
  double memory_bytes = 0;
};

// Plan is a sweep, expanded into its job graph. It no longer depends on the sweep file.
struct Plan {
  std::string name;
  std::string path;
  std::string text;
  std::vector<std::string> overrides;
  // `auto_precision` is what `precision: auto` stands for, before any trial.
  std::string auto_precision;
  // `resources` holds the sweep-wide settings, as flat JSON.
  Json resources;
  // `axes` has the keys of the settings that differ between cells.
  std::vector<std::string> axes;
  std::map<std::string, Corpus> corpora;
  // `programs` has each captured module by its digest, and `sources` the text of each of their Python files.
  std::map<std::string, std::string> programs, sources;
  std::vector<TextSpan> texts;
  std::vector<PlannedJob> jobs;
  std::vector<PlannedCell> cells;
  std::vector<PlannedRow> rows;
  // `notes` holds what `plan` and the report explain.
  std::vector<std::string> notes;
  // `warnings` holds what could mislead, and so is shown with the results. It maps each text to the cells
  // that it concerns, and an empty set means all of them.
  std::map<std::string, std::set<int>> warnings;
  bool uses_auto_precision = false;
  Tuning tuning;
  // `criteria` has the evaluations whose mean is each candidate's score.
  std::vector<PlannedRow> criteria;
  std::vector<Study> studies;
  std::vector<Trial> trials;

  // `wants_all_weights` has all missing weights made again, and not only those that a job is waiting for. It
  // is no part of an update.
  bool wants_all_weights = false;

  // Lets the jobs run that this evaluation needs.
  void release(int job) {
    if (job < 0 || !std::exchange(jobs[job].is_held, false)) return;
    release(jobs[job].parent);
    release(jobs[job].prerequisite);
  }

  // Returns the largest number of workers that any job wants.
  int widest_job() const {
    return std::ranges::max(jobs, {}, [](const PlannedJob& job) { return job.cost.workers; }).cost.workers;
  }
};
ROPEWALK_JSON(Plan, name, path, text, overrides, auto_precision, resources, axes, corpora, programs, sources,
              texts, jobs, cells, rows, notes, warnings, uses_auto_precision, tuning, criteria, studies,
              trials)

}  // namespace ropewalk
