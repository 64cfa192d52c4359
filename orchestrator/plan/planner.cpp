// Turns each cell of a sweep into its chain of jobs: a training or a trial, a fit, a fine-tuning, and
// evaluations.
#include "orchestrator/plan/planner.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "orchestrator/inputs/module_programs.h"
#include "orchestrator/inputs/prompt_templates.h"
#include "orchestrator/inputs/texts.h"
#include "orchestrator/plan/cell_inputs.h"
#include "orchestrator/plan/criterion.h"
#include "orchestrator/plan/job_planner.h"
#include "orchestrator/plan/method_labels.h"
#include "orchestrator/plan/notes.h"
#include "orchestrator/plan/validation.h"
#include "orchestrator/sweep/cell_defaults.h"
#include "orchestrator/sweep/grid.h"
#include "schema/spec/label.h"
#include "support/secrets.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

class Planner {
 public:
  Planner(const Sweep& sweep, Target target)
      : sweep_(sweep),
        target_(std::move(target)),
        derived_(sweep.origin),
        jobs_(plan_, {target_.on_gpu, target_.memory_bytes}, target_.is_estimate, derived_) {
    plan_ = {sweep.name, fs::absolute(sweep.path), sweep.text, sweep.overrides, target_.auto_precision};
    const fs::path folder = fs::absolute(sweep.path).parent_path();
    PretrainedModels models(folder, derived_, /*reads_weights=*/!target_.is_estimate);
    Grid grid =
        expand(sweep, derived_, [&](const Choice& name) -> const Cell& { return models[name].settings; });
    plan_.notes = std::move(grid.notes);
    std::ranges::move(notes_on(grid.cells, models), std::back_inserter(plan_.notes));
    plan_.axes = varying_settings(grid.cells);
    plan_.resources = from_text(grid.cells[0].flat_json([](const Setting& setting, const Choice&) {
      return setting.section() == "resources" || setting.section() == "reach";
    }));
    Criterion criterion(sweep, grid, derived_);
    plan_.tuning = criterion.tuning();
    if (sweep.is_search) add_studies(*grid.candidates);
    // Each twin follows all the cells, at the same distance from its own.
    const size_t count = grid.cells.size();
    const size_t to_twin = criterion.needs_twins() ? count : 0;
    grid.cells.reserve(count + to_twin);
    for (size_t index = 0; index < to_twin; ++index)
      grid.cells.push_back(criterion.twin_of(grid.cells[index]));

    Texts texts(folder, models, derived_);
    target_.is_estimate ? texts.assume(grid.cells) : texts.find(grid.cells);
    std::ranges::move(texts.notes, std::back_inserter(plan_.notes));
    plan_.corpora = std::move(texts.corpora);
    plan_.texts = std::move(texts.spans);

    std::vector<int64_t> longest;
    longest.reserve(grid.cells.size());
    for (const Cell& cell : grid.cells) longest.push_back(longest_sequence(cell, texts.uses[longest.size()]));
    ModulePrograms modules(grid.cells, longest, folder, derived_);
    plan_.programs = std::move(modules.programs);
    plan_.sources = std::move(modules.sources);
    source_digests_ = std::move(modules.source_digests);

    size_t most_jobs = 0;
    for (const Cell& cell : grid.cells) most_jobs += 1 + cell.value("eval.lengths").size();
    plan_.jobs.reserve(most_jobs);
    for (size_t index = 0; index < count; ++index)
      add(grid.cells[index], texts.uses[index], grid.cells[index + to_twin], texts.uses[index + to_twin],
          criterion);
    tell_methods_apart(plan_.cells);
    criterion.finish(plan_);
    jobs_.chain_trunks();
    add_notes();
    remove_secrets();
  }

  Plan take() { return std::move(plan_); }

 private:
  void add_studies(const Candidates& candidates) {
    plan_.studies = candidates.studies;
    plan_.trials = candidates.trials;
    plan_.tuning.target = target_;
    for (const Study& study : plan_.studies)
      plan_.tuning.trials += study.ranges.empty() ? 1 : sweep_.value("search.trials").get<int64_t>();
  }

  // Adds a cell's jobs. Its `twin` reads the validation data, and is the cell itself where there is none.
  void add(const Cell& written, const Texts::Use& use, const Cell& twin, const Texts::Use& twins_use,
           Criterion& criterion) {
    const Cell cell = with_inputs(written, use);
    const int number = add_cell(cell, use);
    plan_.cells[number].validation_text = scored_text_name(twin);
    if (scores_text(cell) && cell.find("data.eval") == nullptr)
      held_out_from_.insert(cell.find("data.train")->json);
    for (const std::vector<std::string>& warnings : {warnings_on(cell), use.warnings}) {
      for (const std::string& warning : warnings) plan_.warnings[without_secrets(warning)].insert(number);
    }
    validation_ = planned_validation(twin, twins_use.eval < 0 ? nullptr : &plan_.texts[twins_use.eval]);
    if (criterion.is_of_its_task(cell)) {
      criterion.check_comparable(twin, twins_use.groups.empty() ? plan_.texts[twins_use.eval].digest : "");
      for (const PlannedRow& row :
           add_chain(with_inputs(twin, twins_use), twins_use, number, criterion.lengths_for(twin))) {
        if (criteria_.emplace(row.cell, row.job).second) plan_.criteria.push_back(row);
      }
    }
    if (cell.is_probe()) return;
    for (const PlannedRow& row : add_chain(cell, use, number, cell.value("eval.lengths"))) {
      if (rows_.emplace(row.cell, row.job).second) {
        plan_.rows.push_back(row);
      } else {
        ++repeated_rows_;
      }
    }
  }

  // Returns the cell with its precision, its checkpoint and its prompts filled in.
  Cell with_inputs(Cell cell, const Texts::Use& use) {
    const bool is_new = use.weights < 0;
    if (cell.value("precision") == "auto") {
      plan_.uses_auto_precision = true;
      // Where the hardware has 16 bits, a checkpoint's stays `auto` until its trial has run.
      if (is_new || target_.auto_precision == "fp32")
        cell.set("precision", derived_.get(target_.auto_precision));
    }
    if (!is_new) set_weights(cell, use.weights);
    set_prompt_templates(cell, cell, {"train.mix"}, "train.wordings", *use.tokenizer);
    for (Cell* stage : stages_of(cell))
      set_prompt_templates(*stage, cell, {"extend.finetune_mix", "extend.fit_to"}, "extend.wordings",
                           *use.tokenizer);
    return cell;
  }

  // Adds the jobs that lead to the cell's evaluations at `lengths`, and returns a row for each of those.
  std::vector<PlannedRow> add_chain(Cell cell, const Texts::Use& use, int cell_number,
                                    const std::vector<int64_t>& lengths) {
    const bool is_new = use.weights < 0;
    PlannedRow row{.cell = cell_number,
                   .seed = is_new ? cell.integer("train.seed") : -1,
                   .task = cell.value("eval.tasks")[0]};
    if (const Choice* seed = stages_of(cell)[0]->find("extend.seed")) row.finetune_seed = seed->value;
    std::string seeds = is_new ? fmt::format(" seed {}", row.seed) : "";
    if (row.finetune_seed >= 0 && row.finetune_seed != row.seed)
      seeds += fmt::format(" extend.seed {}", row.finetune_seed);
    seeds += rung_of(cell);
    const bool validates =
        cell.find("eval.is_validation") != nullptr || cell.find("eval.other_problems") != nullptr;
    const std::string label = label_of(cell) + seeds + (validates ? " for validation" : "");

    // An evaluation has one name for one precision, whichever key asked for it.
    if (const Choice* own = cell.find("eval.precision")) {
      if (use.train < 0) cell.set("precision", own);
      if (cell.value("precision") == own->value) cell.set("eval.precision", nullptr);
    }
    int model = is_new                              ? add_training(cell, use)
                : cell.value("precision") == "auto" ? jobs_.add_trial(cell, use.trial)
                                                    : -1;

    for (size_t number = 0; const Cell& stage : cell.earlier_stages)
      model = add_stage(cell.at_stage(stage), model, use, fmt::format(" stage {}{}", ++number, seeds));
    cell.set("eval.task", derived_.get(row.task));
    // A job that reads rows must not be named after the text that the cell's other tasks score.
    for (const char* key : {"eval.tokens", "eval.segment", "eval.bytes", "eval.within_documents"}) {
      if (!use.groups.empty()) cell.set(key, nullptr);
    }
    if (is_retrieval(row.task) && cell.find("data.task") == nullptr)
      cell.set("eval.wording", derived_.get(templates_.of(cell, row.task, *use.tokenizer)));
    std::vector<PlannedRow> rows;
    for (const int64_t length : lengths) {
      Cell resolved = at_length(cell, length, derived_);
      // Windows whose stride is at least their length are disjoint, as they are with no stride.
      if (const Choice* stride = cell.find("eval.stride");
          stride != nullptr && row.task == "loss" && stride->value >= length)
        resolved.set("eval.stride", nullptr);
      const int parent = add_stage(resolved, model, use, seeds, cell.lookup()("extend.factor") == "auto");
      row.length = length;
      row.factor = factor_at(cell, length);
      row.job = add_evaluation(resolved, parent, use, label);
      rows.push_back(row);
    }
    return rows;
  }

  static std::string rung_of(const Cell& cell) {
    return cell.is_probe() ? fmt::format(" rung {}", cell.candidacy->rung) : "";
  }

  void set_weights(Cell& cell, int span) {
    cell.set("model.weights", derived_.get(plan_.texts[span].digest));
    cell.set("model.files", derived_.get(plan_.texts[span]));
  }

  int add_evaluation(Cell& cell, int parent, const Texts::Use& use, const std::string& label) {
    const int64_t length = cell.integer("eval.length");
    if (!use.groups.empty()) {
      cell.set("eval.rows", derived_.get(use.groups.at(length).size));
      return jobs_.add_evaluation(cell, parent, use.groups.at(length).span, label);
    }
    if (use.evaluator == nullptr || !use.evaluator->windows.contains(length))
      return jobs_.add_evaluation(cell, parent, use.eval, label);
    const int keys = add_key_tokens(*use.evaluator, length);
    cell.set("eval.keys_job", derived_.get(plan_.jobs[keys].id));
    const int job = jobs_.add_evaluation(cell, parent, use.eval, label);
    plan_.jobs[job].prerequisite = keys;
    return job;
  }

  int add_key_tokens(const Evaluator& evaluator, int64_t length) {
    Cell cell = evaluator.cell;
    set_weights(cell, evaluator.weights);
    const JobRows& windows = evaluator.windows.at(length);
    cell.set("eval.length", derived_.get(length));
    cell.set("eval.rows", derived_.get(windows.size));
    return jobs_.add_evaluation(cell, -1, windows.span, to_label(cell.value("model.pretrained")));
  }

  int add_training(const Cell& cell, const Texts::Use& use) {
    // Under data.task, sequences differ in length from task to task, and no two tasks are compared.
    if (!cell.is_probe() && plan_.texts[use.train].size() > 0)
      training_tokens_.insert(
          cell.value("train.steps").get<double>() *
          static_cast<double>(cell.integer("train.batch") * cell.integer("train.length")));
    return jobs_.add_learning(JobKind::kTrain,
                              with_validation(cell, validation_, Stage::kTrain, false, derived_), -1,
                              use.train, [&] {
                                return fmt::format("train {} seed {}{}", label_of(cell, Stage::kTrain),
                                                   cell.integer("train.seed"), rung_of(cell));
                              });
  }

  // Returns the job whose weights the stage leaves.
  int add_stage(const Cell& cell, int parent, const Texts::Use& use, const std::string& seeds,
                bool serves_one_length = false) {
    if (fits(cell)) parent = add_extension("fit", without_finetuning(cell), parent, use, seeds);
    if (!finetunes(cell)) return parent;
    return add_extension("finetune",
                         with_validation(cell, validation_, Stage::kExtend, serves_one_length, derived_),
                         parent, use, seeds);
  }

  int add_extension(std::string_view verb, const Cell& cell, int parent, const Texts::Use& use,
                    const std::string& seeds) {
    return jobs_.add_learning(JobKind::kFinetune, cell, parent, use.train, [&] {
      return fmt::format("{} {}{}", verb, label_of(cell, Stage::kExtend), seeds);
    });
  }

  // A scaling is fitted once for all the fine-tunings that follow it.
  static Cell without_finetuning(Cell cell) {
    for (size_t index = 0; const Setting& setting : all_settings()) {
      const std::string& key = setting.key;
      const bool is_of_finetuning = key.starts_with("extend.finetune_") || key.starts_with("extend.lora_") ||
                                    key.starts_with("extend.documents");
      if (is_of_finetuning && key != "extend.finetune_mix") cell[index] = nullptr;
      ++index;
    }
    return cell;
  }

  // Gives `stage` the templates of the tasks that its `keys` name, as `cell` words them.
  void set_prompt_templates(Cell& stage, const Cell& cell, std::initializer_list<const char*> keys,
                            const char* templates_key, const Tokenizer& tokenizer) {
    Json templates;
    for (const char* key : keys) {
      const Choice* named = stage.find(key);
      if (named == nullptr) continue;
      for (const std::string& task : retrieval_tasks()) {
        if (named->value == task || named->value.contains(task))
          templates[task] = templates_.of(cell, task, tokenizer);
      }
    }
    // A mix that overrides training's may be empty, and its empty templates are part of the job's name.
    if (!templates.is_null() || stage.find(*keys.begin()) != nullptr)
      stage.set(templates_key, derived_.get(templates));
  }

  std::string label_of(const Cell& cell, Stage last = Stage::kEval) const {
    return cell_label(cell.lookup(), plan_.axes, last);
  }

  // Cells that differ only in their base or their scaling have models of one size.
  const ModelSpec& sized_model(const Cell& cell) {
    const std::string settings = cell.flat_json([](const Setting& setting, const Choice&) {
      return (setting.stage == Stage::kTrain && !setting.is_location && setting.key != "position.base" &&
              setting.key != "train.seed") ||
             setting.key == "extend.finetune_length" || setting.key == "extend.finetune_position_range" ||
             setting.key == "extend.earlier" || setting.key == "extend.program";
    });
    auto found = sized_models_.find(settings);
    if (found == sized_models_.end())
      found = sized_models_.emplace(settings, resolve_model(from_text(settings))).first;
    return found->second;
  }

  int add_cell(const Cell& cell, const Texts::Use& use) {
    const std::string settings = cell.flat_json([](const Setting& setting, const Choice& choice) {
      return is_hashed(setting, choice.value) && !is_within_cell(setting);
    });
    std::string targets =
        use.eval < 0 ? cell.value("eval.prompts_digest").get<std::string>() : plan_.texts[use.eval].digest;
    // With more context for each target, losses are lower whatever the model.
    if (const Choice* stride = cell.find("eval.stride")) targets = sha256(targets + stride->json);
    if (cell.lookup()("eval.protocol") == "prefix") targets = sha256(targets + "prefix");
    const std::string data = data_of(cell);
    // Two names for one checkpoint or one text share their jobs, but each keeps its rows.
    const std::string checkpoint = use.weights < 0 ? "" : to_label(cell.value("model.pretrained"));
    std::string hash = sha256(settings + checkpoint + names_of_inputs(cell, source_digests_) +
                              (use.train < 0 ? "" : plan_.texts[use.train].digest) + targets + rung_of(cell))
                           .substr(0, 16);
    if (const auto twin = cells_.find(hash); twin != cells_.end() && plan_.cells[twin->second].data != data)
      hash = sha256(hash + data).substr(0, 16);
    const auto [entry, is_new] = cells_.try_emplace(hash, plan_.cells.size());
    if (!is_new) return entry->second;
    const ModelSpec& model = sized_model(cell);
    const ModelShape& shape = model.shape;
    plan_.cells.push_back(
        {fmt::format("{} #{}", label_of(cell), hash),
         use.weights >= 0 ? checkpoint
                          : fmt::format("dim{}-layers{}-heads{}-kv{}-ffn{}", shape.dim, shape.layers,
                                        shape.heads, shape.kv_heads, shape.ffn_dim),
         model.parameters(), data, targets, cell.nested_json([](const Setting& setting, const Choice&) {
           return setting.stage != Stage::kSweep && !is_within_cell(setting) && !setting.is_location &&
                  !setting.key.ends_with(".wordings") && !setting.key.ends_with(".documents");
         })});
    add_labels(cell, plan_.cells.back());
    return entry->second;
  }

  void add_labels(const Cell& cell, PlannedCell& planned) const {
    for (const Label& label : sweep_.labels) {
      if (!has_label(cell, label)) continue;
      Json& entry = planned.labels.emplace_back(Json{{"text", label.text}});
      for (const auto& [index, choices] : label.settings) entry["keys"].push_back(all_settings()[index].key);
    }
    if (cell.candidacy == nullptr) return;
    planned.candidacy = *cell.candidacy;
    planned.method_label = method_label(cell, sweep_, plan_.axes);
  }

  void add_notes() {
    if (repeated_rows_ > 0)
      plan_.notes.push_back(
          fmt::format("{} evaluations are written more than once, and count once", repeated_rows_));
    std::map<std::string, int> reasons;
    for (const PlannedJob& job : plan_.jobs) {
      if (!job.cost.unsupported.empty()) ++reasons[job.cost.unsupported];
    }
    for (const auto& [reason, count] : reasons)
      plan_.notes.push_back(fmt::format("{} evaluations are unsupported: {}", count, reason));
    if (held_out_from_.size() > 1)
      plan_.warnings.try_emplace(
          "each corpus is scored on its own last 10%, so their losses can't be compared: set data.eval");
    if (training_tokens_.size() > 1) {
      plan_.warnings.try_emplace(
          fmt::format("the models are trained on unequal numbers of tokens, from {} to {} "
                      "(train.batch_tokens keeps them equal across lengths)",
                      *training_tokens_.begin(), *training_tokens_.rbegin()));
    }
  }

  // Removes secrets from all that is stored or shown. The jobs' settings and texts name only files.
  void remove_secrets() {
    const auto clean = [](std::string& text) { text = without_secrets(text); };
    clean(plan_.text);
    std::ranges::for_each(plan_.overrides, clean);
    std::ranges::for_each(plan_.notes, clean);
    for (PlannedJob& job : plan_.jobs) clean(job.label);
    for (PlannedCell& cell : plan_.cells) {
      for (Json& value : cell.candidacy.tuned)
        value = value.is_string() ? Json(without_secrets(to_label(value))) : value;
      for (std::string* text : {&cell.name, &cell.data, &cell.config, &cell.method_label}) clean(*text);
    }
  }

  const Sweep& sweep_;
  Target target_;
  DerivedChoices derived_;
  Plan plan_;
  JobPlanner jobs_;
  PromptTemplates templates_;
  std::unordered_map<std::string, int> cells_;
  std::unordered_map<std::string, ModelSpec> sized_models_;
  std::set<std::pair<int, int>> rows_, criteria_;
  // This is what planned_validation() gives for the cell that is being added.
  Json validation_;
  std::set<double> training_tokens_;
  std::set<std::string> held_out_from_;
  int64_t repeated_rows_ = 0;
  std::map<std::string, std::string> source_digests_;
};

}  // namespace

Plan make_plan(const Sweep& sweep, const Target& target) { return Planner(sweep, target).take(); }

}  // namespace ropewalk
