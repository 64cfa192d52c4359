// Names each job by the hash of all that decides its result, and estimates its tokens, FLOPs, disk and
// memory.
#include "orchestrator/plan/job_planner.h"

#include <algorithm>
#include <cmath>

#include "schema/spec/label.h"
#include "support/sha256.h"

namespace ropewalk {
namespace {

// A job's version enters its name. When a change alters the numbers of some jobs by more than rounding, those
// get a higher one, and run again.
int numerics_version(JobKind kind, const Cell& cell) {
  const bool evaluates = kind == JobKind::kEval;
  const Choice* own = evaluates ? cell.find("eval.precision") : nullptr;
  // Version 1 rounded logits to bf16, which is harmless only to a model that we train from the start.
  if (kind != JobKind::kTrain && (own != nullptr ? own->value : cell.value("precision")) != "fp32") return 2;
  // Version 1 cut a haystack anywhere, also within a word or across two segments.
  const bool has_prompts = cell.find(evaluates                 ? "eval.wording"
                                     : kind == JobKind::kTrain ? "train.wordings"
                                                               : "extend.wordings") != nullptr;
  const bool has_places_to_avoid =
      cell.find("data.vocabulary_file") != nullptr || (evaluates && cell.find("eval.segment") != nullptr);
  return has_prompts && has_places_to_avoid ? 2 : 1;
}

Stage last_stage(JobKind kind) {
  return kind == JobKind::kEval ? Stage::kEval : kind == JobKind::kFinetune ? Stage::kExtend : Stage::kTrain;
}

// A class's arguments matter only through the graphs and the initial values that they lead to.
bool is_argument_of_module(const Setting& setting, const Cell& cell) {
  return setting.type == ValueType::kParameters &&
         ((setting.key == "position.parameters" && cell.find("position.formula") == nullptr) ||
          (setting.key == "extend.parameters" && cell.find("extend.formula") == nullptr));
}

// Resolving a job takes longer than the rest of planning it, and a large sweep's evaluations differ mostly in
// these.
bool leaves_evaluation_cost_alone(const Setting& setting) {
  static const std::set<std::string> keys = {"position.base", "extend.base", "extend.scaling",
                                             "extend.factor", "extend.seed", "train.seed",
                                             "train.lr",      "train.steps"};
  return keys.contains(setting.key);
}

// Returns a test of whether a setting is the job's own. With no parent to hold the model's, a job holds them
// itself.
auto own_settings(JobKind kind, const Cell& cell, int parent) {
  return [first = parent < 0 ? Stage::kTrain : Stage::kExtend, last = last_stage(kind),
          task = kind == JobKind::kEval ? cell.value("eval.task").get<std::string>()
                                        : ""](const Setting& setting) {
    return setting.stage >= first && setting.stage <= last &&
           (setting.tasks.empty() || std::ranges::count(setting.tasks, task) != 0);
  };
}

// A training or a trial comes before whatever `extend` and `eval` change.
JobSpec resolve(JobKind kind, const Cell& cell) {
  return resolve_job(kind, from_text(cell.flat_json([&](const Setting& setting, const Choice&) {
                       return setting.stage <= last_stage(kind) || setting.stage == Stage::kSweep;
                     })));
}

double validation_flops(const JobSpec& job) {
  const TrainSpec& training = *job.training();
  if (!training.validation) return 0;
  double flops = 0;
  for (const EvalSpec& evaluation : training.validation->evaluations)
    flops +=
        static_cast<double>(evaluation.text.tokens) * flops_per_token({job.model, evaluation, job.resources});
  return flops *
         std::ceil(static_cast<double>(training.steps) / static_cast<double>(training.validation->every));
}

}  // namespace

// Whatever changes the text hashed here renames every stored job.
std::string JobPlanner::hash_of(JobKind kind, const Cell& cell, int parent, int text,
                                const std::set<std::string_view>& ignored) const {
  const auto is_own = own_settings(kind, cell, parent);
  const std::string hashed = cell.flat_json([&](const Setting& setting, const Choice& choice) {
    return is_own(setting) && is_hashed(setting, choice.value) && !is_argument_of_module(setting, cell) &&
           !ignored.contains(setting.key);
  });
  return sha256(fmt::format("{} {}\n{}\n{}\n{}", name_of(kind), numerics_version(kind, cell),
                            parent < 0 ? "" : plan_.jobs[parent].id, plan_.texts[text].digest, hashed))
      .substr(0, 16);
}

std::pair<int, bool> JobPlanner::add_job(JobKind kind, const Cell& cell, int parent, int text) {
  const std::string id = hash_of(kind, cell, parent, text);
  const auto [entry, is_new] = jobs_.try_emplace(id, plan_.jobs.size());
  if (is_new) {
    const auto is_own = own_settings(kind, cell, parent);
    plan_.jobs.push_back({id, kind, parent, cell.flat_json([&](const Setting& setting, const Choice&) {
                            return is_own(setting) && !setting.is_stand_in;
                          }),
                          text});
  }
  return {entry->second, is_new};
}

int JobPlanner::add_learning(JobKind kind, Cell cell, int parent, int text,
                             const std::function<std::string()>& label) {
  const bool trains = kind == JobKind::kTrain;
  const char* schedule_key = trains ? "train.schedule" : "extend.finetune_schedule";
  std::string trunk;
  if (cell.find(schedule_key) != nullptr && cell.value(schedule_key) != "cosine") {
    trunk = hash_of(kind, cell, parent, text,
                    {schedule_key, trains ? "train.steps" : "extend.finetune_steps", "train.decay_share"});
    cell.set(trains ? "train.trunk" : "extend.trunk", derived_.get(trunk));
  }
  const auto [index, is_new] = add_job(kind, cell, parent, text);
  if (!is_new) return index;
  plan_.jobs[index].label = label();
  plan_.jobs[index].cost = cost_of(kind, cell, text);
  if (trunk.empty()) return index;
  const TrainSpec spec = *resolve(kind, cell).training();
  trunks_[trunk].insert({spec.schedule.trunk_steps(spec.steps), spec.steps, index});
  return index;
}

void JobPlanner::chain_trunks() {
  for (const auto& [trunk, branches] : trunks_) {
    for (auto before = branches.begin(), branch = std::next(before); branch != branches.end();
         before = branch++) {
      PlannedJob& job = plan_.jobs[branch->job];
      job.predecessor = before->job;
      const double own_share =
          static_cast<double>(std::max<int64_t>(branch->steps - before->trunk_steps, 1)) /
          static_cast<double>(branch->steps);
      job.cost.tokens *= own_share;
      job.cost.flops *= own_share;
    }
  }
}

int JobPlanner::add_trial(const Cell& cell, int text) {
  const auto [index, is_new] = add_job(JobKind::kTrial, cell, -1, text);
  if (!is_new) return index;
  plan_.jobs[index].label = "precision trial of " + cell_label(cell.lookup(), plan_.axes, Stage::kTrain);
  plan_.jobs[index].cost = cost_of(JobKind::kTrial, cell, text);
  return index;
}

int JobPlanner::add_evaluation(const Cell& cell, int parent, int text, const std::string& label) {
  const auto [index, is_new] = add_job(JobKind::kEval, cell, parent, text);
  if (!is_new) return index;
  PlannedJob& job = plan_.jobs[index];
  const std::string task = cell.value("eval.task");
  job.label = fmt::format("{} {} at {}", task == "loss" ? "eval" : task, label,
                          cell.integer(cell.find("eval.size") != nullptr ? "eval.size" : "eval.length"));
  const auto [cost, is_unknown] = evaluation_costs_.try_emplace(cell.flat_json(
      [](const Setting& setting, const Choice&) { return !leaves_evaluation_cost_alone(setting); }));
  if (is_unknown) cost->second = cost_of(JobKind::kEval, cell, text);
  job.cost = cost->second;
  return index;
}

JobCost JobPlanner::cost_of(JobKind kind, const Cell& cell, int text) const try {
  const JobSpec job = resolve(kind, cell);
  JobCost cost;
  int64_t sequences = 1;
  if (const TrainSpec* training = job.training()) {
    sequences = training->batch;
    cost.needs_parents_weights = training->freezes_matrices();
    cost.tokens =
        static_cast<double>(training->steps) * static_cast<double>(training->batch * training->length);
    // A trunk's state has the weights and two moments.
    cost.disk_bytes = (training->trunk.empty() ? 4 : 16) * static_cast<double>(job.trained_parameters());
    cost.flops = validation_flops(job);
  } else if (const auto* evaluation = std::get_if<EvalSpec>(&job.work)) {
    const int64_t rows = job.model.shape.position_rows;
    cost.unsupported =
        rows > 0 && job.length() > rows
            ? fmt::format("a learned table has no row past position {}", rows - 1)
            : std::visit([&](const auto& task) { return task.why_unsupported(evaluation->text); },
                         evaluation->task);
    if (!cost.unsupported.empty()) return cost;
    cost.tokens =
        std::visit([&](const auto& task) { return task.inputs(evaluation->text); }, evaluation->task);
    sequences = std::max<int64_t>(static_cast<int64_t>(cost.tokens) / job.length(), 1);
  } else {
    // A trial runs in fp32 and, most often, only in bf16.
    cost.tokens = 2 * static_cast<double>(plan_.texts[text].size() - 1);
  }
  cost.workers = static_cast<int>(gang_size(job, sequences, limit_));
  cost.flops += cost.tokens * flops_per_token(job);
  const MemoryPlan plan = plan_memory(job, sequences, cost.workers, limit_, 0).value();
  if (is_estimate_) cost.memory_plan = plan.describe();
  cost.memory_bytes = peak_memory_bytes(job, plan, limit_.on_gpu);
  cost.offloaded_bytes = offloaded_bytes(job, plan);
  const MemoryPlan least = plan_memory(job, sequences, cost.workers, {limit_.on_gpu, 1}, 0).value();
  cost.least_memory_bytes = std::min(cost.memory_bytes, peak_memory_bytes(job, least, limit_.on_gpu));
  return cost;
} catch (const SettingError& error) {
  cell.refuse_for(error);
}

}  // namespace ropewalk
