#include "orchestrator/sweep/planner.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "orchestrator/sweep/cell_rules.h"
#include "orchestrator/sweep/grid.h"
#include "orchestrator/sweep/texts.h"
#include "schema/model_cost.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

// Paths count by their content, and these keys by what they resolve to.
bool is_stand_in(const Setting& setting) {
  return setting.type == ValueType::kPaths || setting.key == "train.batch_tokens" ||
         setting.key == "eval.lengths" || setting.key == "eval.tasks";
}

bool is_hashed(const Setting& setting, const Choice& choice) {
  return setting.stage != Stage::kResources && !is_stand_in(setting) &&
         !(setting.default_is_unhashed && choice.value == setting.default_value);
}

// Spans the seeds, tasks and lengths of one cell.
bool is_within_cell(const Setting& setting) {
  return setting.key == "train.seed" || setting.key == "eval.lengths" || setting.key == "eval.tasks";
}

std::string short_label(const Cell& cell) {
  std::string label = cell.value("position.encoding");
  if (const Choice* base = cell.find("position.base")) label += " base " + to_label(base->value);
  if (const Choice* factor = cell.find("extend.factor")) {
    label += fmt::format(" {} {}{}", to_label(cell.value("extend.scaling")),
                         factor->value.is_number() ? "x" : "", to_label(factor->value));
  }
  return label;
}

std::vector<std::string> varying_settings(const std::vector<Cell>& cells) {
  std::vector<std::string> keys;
  for (size_t index = 0; index < all_settings().size(); ++index) {
    const Setting& setting = all_settings()[index];
    if (is_within_cell(setting) || setting.key == "train.batch_tokens") continue;
    const auto text_in = [&](const Cell& cell) {
      return cell[index] == nullptr ? std::string_view() : cell[index]->json;
    };
    const bool varies =
        std::ranges::any_of(cells, [&](const Cell& cell) { return text_in(cell) != text_in(cells[0]); });
    // One that only follows another, as kv_heads follows heads, would add a column and no information.
    const bool is_written = setting.key == "train.batch" || setting.key == "eval.tokens" ||
                            std::ranges::any_of(cells, [&](const Cell& cell) {
                              return cell[index] != nullptr && cell[index]->key_origin;
                            });
    if (varies && is_written) keys.push_back(setting.key);
  }
  return keys;
}

class Planner {
 public:
  Planner(const Sweep& sweep, Target target) : target_(std::move(target)), derived_(sweep.origin) {
    plan_ = {sweep.name, fs::absolute(sweep.path), sweep.text, sweep.overrides, target_.auto_precision};
    Grid grid = expand(sweep, derived_);
    plan_.notes = std::move(grid.notes);
    plan_.axes = varying_settings(grid.cells);
    plan_.resources.values = from_text(grid.cells[0].flat_json(
        [](const Setting& setting, const Choice&) { return setting.stage == Stage::kResources; }));

    Texts texts(fs::absolute(sweep.path).parent_path());
    std::vector<Texts::Use> uses;
    uses.reserve(grid.cells.size());
    for (const Cell& cell : grid.cells) uses.push_back(texts.use(cell));
    texts.compute_digests();
    plan_.corpora = std::move(texts.corpora);
    plan_.texts = std::move(texts.spans);

    for (size_t index = 0; index < uses.size(); ++index) add(std::move(grid.cells[index]), uses[index]);
    add_notes();
  }

  Plan take() { return std::move(plan_); }

 private:
  void add(Cell cell, const Texts::Use& use) {
    if (cell.value("precision") == "auto") cell.set("precision", derived_.get(target_.auto_precision));
    cell.set("eval.tokens", derived_.get(plan_.texts[use.eval].size() - 1));
    const int model = add_training(cell, use.train);
    const int cell_index = add_cell(cell, use);
    const std::string label = fmt::format("{} seed {}", short_label(cell), cell.integer("train.seed"));
    const Choice* factor = cell.find("extend.factor");
    for (const int64_t length : cell.value("eval.lengths")) {
      PlannedRow row{cell_index, cell.integer("train.seed"), length};
      if (factor != nullptr) {
        const double stretch = static_cast<double>(length) / cell.value("train.length").get<double>();
        row.factor = factor->value == "auto" ? std::max(1.0, stretch) : factor->value.get<double>();
        cell.set("extend.factor", derived_.get(row.factor));
      }
      row.job = add_evaluation(cell, model, use.eval, length, label);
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

  static std::string settings_of(const Cell& cell, Stage stage, bool hashed_only) {
    return cell.flat_json([=](const Setting& setting, const Choice& choice) {
      return setting.stage == stage && (hashed_only ? is_hashed(setting, choice) : !is_stand_in(setting));
    });
  }

  int add_training(const Cell& cell, int text) {
    const auto [index, is_new] = add_job(JobKind::kTrain, -1, settings_of(cell, Stage::kTrain, true), text);
    if (!is_new) return index;
    PlannedJob& job = plan_.jobs[index];
    job.settings = settings_of(cell, Stage::kTrain, false);
    Cell unscaled = cell;
    unscaled.set("extend.factor", nullptr);
    job.label = fmt::format("train {} seed {}", short_label(unscaled), cell.integer("train.seed"));
    const int64_t length = cell.integer("train.length");
    job.tokens =
        cell.value("train.steps").get<double>() * static_cast<double>(cell.integer("train.batch") * length);
    job.disk_bytes = 4 * static_cast<double>(shape_of(cell).parameters());
    estimate(job, cell, length, cell.integer("train.batch"));
    training_tokens_.insert(job.tokens);
    return index;
  }

  int add_evaluation(const Cell& cell, int model, int text, int64_t length, const std::string& label) {
    const auto with_length = [&](bool hashed_only) {
      return fmt::format(R"({{"eval.length":{},"eval.task":"loss",{})", length,
                         settings_of(cell, Stage::kEval, hashed_only).substr(1));
    };
    const auto [index, is_new] = add_job(JobKind::kEval, model, with_length(true), text);
    if (!is_new) return index;
    PlannedJob& job = plan_.jobs[index];
    job.settings = with_length(false);
    job.label = fmt::format("eval {} at {}", label, length);
    job.unsupported = why_unsupported(cell, length);
    if (job.unsupported.empty()) {
      job.tokens = cell.value("eval.tokens");
      estimate(job, cell, length, cell.integer("eval.tokens") / length);
    }
    return index;
  }

  void estimate(PlannedJob& job, const Cell& cell, int64_t length, int64_t sequences) {
    const ModelShape& shape = shape_of(cell);
    job.workers = static_cast<int>(std::min(plan_.resources.integer("resources.workers_per_job"), sequences));
    job.flops = job.tokens * shape.flops_per_token(job.kind, length);
    const auto peak = [&](const MemoryPlan& memory) {
      return peak_memory_bytes(shape, job.kind, length, memory, target_.on_gpu);
    };
    const int64_t share = (sequences + job.workers - 1) / job.workers;
    job.memory_bytes =
        peak(plan_memory(plan_.resources, job.kind, length, share, target_.on_gpu, 0).value_or(MemoryPlan{}));
    job.least_memory_bytes = std::min(job.memory_bytes, peak({.micro_batch = 1, .recompute = true}));
  }

  int add_cell(const Cell& cell, const Texts::Use& use) {
    const std::string settings = cell.flat_json([](const Setting& setting, const Choice& choice) {
      return is_hashed(setting, choice) && !is_within_cell(setting);
    });
    const std::string hash =
        sha256(settings + plan_.texts[use.train].digest + plan_.texts[use.eval].digest).substr(0, 16);
    const auto [entry, is_new] = cells_.try_emplace(hash, plan_.cells.size());
    if (!is_new) return entry->second;
    const ModelShape& shape = shape_of(cell);
    const Choice* separate = cell.find("data.eval");
    plan_.cells.push_back(
        {fmt::format("{} #{}", short_label(cell), hash),
         fmt::format("dim{}-layers{}-heads{}-kv{}-ffn{}", shape.dim, shape.layers, shape.heads,
                     shape.kv_heads, shape.ffn_dim),
         shape.parameters(), to_label(separate != nullptr ? separate->value : cell.value("data.train")),
         plan_.texts[use.eval].digest, cell.nested_json([](const Setting& setting, const Choice&) {
           return setting.stage != Stage::kResources && !is_within_cell(setting);
         })});
    return entry->second;
  }

  const ModelShape& shape_of(const Cell& cell) {
    std::string key = cell.flat_json([](const Setting& setting, const Choice&) {
      return setting.key.starts_with("model.") || setting.key.starts_with("position.") ||
             setting.key == "precision" || setting.key == "train.length";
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
      plan_.notes.push_back(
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
