#include "orchestrator/sweep/planner.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "orchestrator/sweep/cell_rules.h"
#include "orchestrator/sweep/cell_text.h"
#include "orchestrator/sweep/grid.h"
#include "orchestrator/sweep/texts.h"
#include "schema/model_cost.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

bool is_hashed(const Setting& setting, const Choice& choice) {
  return setting.stage != Stage::kResources && !setting.is_stand_in && setting.key != "model.files" &&
         !(setting.default_is_unhashed && choice.value == setting.default_value);
}

class Planner {
 public:
  Planner(const Sweep& sweep, Target target) : target_(std::move(target)), derived_(sweep.origin) {
    plan_ = {sweep.name, fs::absolute(sweep.path), sweep.text, sweep.overrides, target_.auto_precision};
    const fs::path folder = fs::absolute(sweep.path).parent_path();
    PretrainedModels models(folder, derived_);
    Grid grid = expand(sweep, derived_, models);
    plan_.notes = std::move(grid.notes);
    std::ranges::move(notes_on(grid.cells, models), std::back_inserter(plan_.notes));
    plan_.warnings = warnings_on(grid.cells);
    plan_.axes = varying_settings(grid.cells);
    plan_.resources.values = from_text(grid.cells[0].flat_json(
        [](const Setting& setting, const Choice&) { return setting.stage == Stage::kResources; }));

    Texts texts(folder, models, derived_);
    std::vector<Texts::Use> uses;
    uses.reserve(grid.cells.size());
    for (Cell& cell : grid.cells) uses.push_back(texts.use(cell));
    for (const Cell& cell : grid.cells) texts.check_options_are_used(cell);
    texts.compute_digests();
    plan_.corpora = std::move(texts.corpora);
    plan_.texts = std::move(texts.spans);

    size_t most_jobs = 0;
    for (const Cell& cell : grid.cells) most_jobs += 1 + cell.value("eval.lengths").size();
    jobs_.reserve(most_jobs);
    plan_.jobs.reserve(most_jobs);
    for (size_t index = 0; index < uses.size(); ++index) add(std::move(grid.cells[index]), uses[index]);
    add_notes();
  }

  Plan take() { return std::move(plan_); }

 private:
  void add(Cell cell, const Texts::Use& use) {
    if (cell.value("precision") == "auto") cell.set("precision", derived_.get(target_.auto_precision));
    const bool is_new = use.weights < 0;
    if (!is_new) {
      cell.set("model.weights", derived_.get(plan_.texts[use.weights].digest));
      cell.set("model.files", derived_.get(plan_.texts[use.weights]));
    }
    const ModelShape& shape = shape_of(cell);
    const int model = is_new ? add_training(cell, shape, use.train) : -1;
    const int cell_index = add_cell(cell, shape, use);
    const int64_t seed = is_new ? cell.integer("train.seed") : -1;
    const std::string label = short_label(cell, plan_.axes) + (is_new ? fmt::format(" seed {}", seed) : "");
    Cell resolved = cell;
    resolved.set("eval.task", derived_.get("loss"));
    for (const int64_t length : cell.value("eval.lengths")) {
      PlannedRow row{cell_index, seed, length, factor_at(cell, length)};
      if (row.factor > 0) resolved.set("extend.factor", derived_.get(row.factor));
      resolved.set("eval.length", derived_.get(length));
      row.job = add_evaluation(resolved, shape, model, use.eval, label);
      if (rows_.emplace(row.cell, row.job).second) {
        plan_.rows.push_back(row);
      } else {
        ++repeated_rows_;
      }
    }
  }

  // Returns its index, and whether it is new. Whatever changes the text hashed here renames every stored job.
  std::pair<int, bool> add_job(JobKind kind, int parent, const std::string& hashed_settings, int text) {
    const std::string id = sha256(fmt::format("{} {}\n{}\n{}\n{}", kind == JobKind::kTrain ? "train" : "eval",
                                              numerics_version(kind), parent < 0 ? "" : plan_.jobs[parent].id,
                                              plan_.texts[text].digest, hashed_settings))
                               .substr(0, 16);
    const auto [entry, is_new] = jobs_.try_emplace(id, plan_.jobs.size());
    if (is_new) plan_.jobs.push_back({.id = id, .kind = kind, .parent = parent, .text = text});
    return {entry->second, is_new};
  }

  // Those of the stages from `first` to `last`.
  static std::string settings_of(const Cell& cell, Stage first, Stage last, bool hashed_only) {
    return cell.flat_json([=](const Setting& setting, const Choice& choice) {
      return setting.stage >= first && setting.stage <= last &&
             (hashed_only ? is_hashed(setting, choice) : !setting.is_stand_in);
    });
  }

  int add_training(const Cell& cell, const ModelShape& shape, int text) {
    const auto [index, is_new] =
        add_job(JobKind::kTrain, -1, settings_of(cell, Stage::kTrain, Stage::kTrain, true), text);
    if (!is_new) return index;
    PlannedJob& job = plan_.jobs[index];
    job.settings = settings_of(cell, Stage::kTrain, Stage::kTrain, false);
    job.label = fmt::format("train {} seed {}", model_label(cell, plan_.axes), cell.integer("train.seed"));
    const int64_t length = cell.integer("train.length");
    job.tokens =
        cell.value("train.steps").get<double>() * static_cast<double>(cell.integer("train.batch") * length);
    job.disk_bytes = 4 * static_cast<double>(shape.parameters());
    estimate(job, shape, length, cell.integer("train.batch"));
    training_tokens_.insert(job.tokens);
    return index;
  }

  int add_evaluation(const Cell& cell, const ModelShape& shape, int model, int text,
                     const std::string& label) {
    // With no parent to hold the model's settings, it holds them itself.
    const Stage first = model < 0 ? Stage::kTrain : Stage::kEval;
    const auto [index, is_new] =
        add_job(JobKind::kEval, model, settings_of(cell, first, Stage::kEval, true), text);
    if (!is_new) return index;
    PlannedJob& job = plan_.jobs[index];
    const int64_t length = cell.integer("eval.length");
    job.settings = settings_of(cell, first, Stage::kEval, false);
    job.label = fmt::format("eval {} at {}", label, length);
    if (shape.position_rows > 0 && length > shape.position_rows) {
      job.unsupported = fmt::format("a learned table has no row past position {}", shape.position_rows - 1);
    } else {
      job.tokens = cell.value("eval.tokens");
      estimate(job, shape, length, cell.integer("eval.tokens") / length);
    }
    return index;
  }

  void estimate(PlannedJob& job, const ModelShape& shape, int64_t length, int64_t sequences) const {
    job.workers = static_cast<int>(std::min(plan_.resources.integer("resources.workers_per_job"), sequences));
    job.flops = job.tokens * flops_per_token(shape, job.kind, length);
    const auto peak = [&](const MemoryPlan& memory) {
      return peak_memory_bytes(shape, job.kind, length, memory, target_.on_gpu);
    };
    const int64_t share = (sequences + job.workers - 1) / job.workers;
    job.memory_bytes =
        peak(plan_memory(plan_.resources, job.kind, length, share, target_.on_gpu, 0).value_or(MemoryPlan{}));
    job.least_memory_bytes = std::min(job.memory_bytes, peak({.micro_batch = 1, .recompute = true}));
  }

  int add_cell(const Cell& cell, const ModelShape& shape, const Texts::Use& use) {
    const std::string settings = cell.flat_json([](const Setting& setting, const Choice& choice) {
      return is_hashed(setting, choice) && !is_within_cell(setting);
    });
    const std::string& targets = plan_.texts[use.eval].digest;
    const Choice* separate = cell.find("data.eval");
    const std::string data = to_label(separate != nullptr ? separate->value : cell.value("data.train"));
    // Two names for one checkpoint or one text share their jobs, but each keeps its rows.
    std::string hash =
        sha256(settings + (use.train < 0 ? model_label(cell) : plan_.texts[use.train].digest) + targets)
            .substr(0, 16);
    if (const auto twin = cells_.find(hash); twin != cells_.end() && plan_.cells[twin->second].data != data)
      hash = sha256(hash + data).substr(0, 16);
    const auto [entry, is_new] = cells_.try_emplace(hash, plan_.cells.size());
    if (!is_new) return entry->second;
    plan_.cells.push_back(
        {fmt::format("{} #{}", short_label(cell, plan_.axes), hash),
         use.train < 0 ? model_label(cell)
                       : fmt::format("dim{}-layers{}-heads{}-kv{}-ffn{}", shape.dim, shape.layers,
                                     shape.heads, shape.kv_heads, shape.ffn_dim),
         shape.parameters(), data, targets, cell.nested_json([](const Setting& setting, const Choice&) {
           return setting.stage != Stage::kResources && !is_within_cell(setting) &&
                  setting.key != "model.files";
         })});
    return entry->second;
  }

  const ModelShape& shape_of(const Cell& cell) {
    const std::string key = cell.flat_json([](const Setting& setting, const Choice&) {
      return setting.stage == Stage::kTrain && setting.key != "position.base" &&
             (setting.key == "train.length" || !setting.key.starts_with("train."));
    });
    auto found = shapes_.find(key);
    if (found == shapes_.end()) found = shapes_.emplace(key, ModelShape(Settings{from_text(key)})).first;
    return found->second;
  }

  void add_notes() {
    if (repeated_rows_ > 0)
      plan_.notes.push_back(
          fmt::format("{} evaluations are written more than once, and count once", repeated_rows_));
    std::map<std::string, int> reasons;
    for (const PlannedJob& job : plan_.jobs) {
      if (!job.unsupported.empty()) ++reasons[job.unsupported];
    }
    for (const auto& [reason, count] : reasons)
      plan_.notes.push_back(fmt::format("{} evaluations are unsupported: {}", count, reason));
    if (training_tokens_.size() > 1) {
      plan_.warnings.push_back(
          fmt::format("the models are trained on unequal numbers of tokens, from {} to {} "
                      "(train.batch_tokens keeps them equal across lengths)",
                      *training_tokens_.begin(), *training_tokens_.rbegin()));
    }
  }

  Target target_;
  DerivedChoices derived_;
  Plan plan_;
  std::unordered_map<std::string, int> jobs_;
  std::unordered_map<std::string, int> cells_;
  std::unordered_map<std::string, ModelShape> shapes_;
  std::set<std::pair<int, int>> rows_;
  std::set<double> training_tokens_;
  int64_t repeated_rows_ = 0;
};

}  // namespace

Plan make_plan(const Sweep& sweep, const Target& target) { return Planner(sweep, target).take(); }

}  // namespace ropewalk
