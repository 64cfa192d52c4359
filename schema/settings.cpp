#include "schema/settings.h"

#include <unordered_map>

namespace ropewalk {
namespace {

using enum ValueType;
using enum Stage;

constexpr double kMaxLength = 1 << 24;

std::vector<Setting> declare_settings() {
  const Condition is_rope{"position.encoding", {"rope"}};
  const Condition is_scaled{"extend.scaling", {"linear", "ntk", "yarn"}};
  // clang-format off
  return {
    {.key = "precision", .type = kWord, .default_value = "auto", .words = {"auto", "fp32", "bf16"},
     .help = "Precision of the matrix products; weights stay fp32. auto is bf16 where the hardware has it, "
             "and is fixed for a run folder by its first run."},

    {.key = "data.train", .type = kPaths, .is_list = true,
     .help = "The training text: files, folders or globs, relative to the sweep file. A list is one corpus."},
    {.key = "data.eval", .type = kPaths, .stage = kEval, .derived_default = "the last 10% of data.train",
     .help = "The evaluation text. Each entry of a list is a corpus with results of its own."},
    {.key = "data.tokenizer", .type = kWord, .default_value = "bytes", .words = {"bytes"},
     .default_is_unhashed = true, .help = "With bytes, a token is a byte and there is no BOS."},

    {.key = "model.dim", .default_value = 128, .minimum = 2, .maximum = 65536, .help = "Width of the model."},
    {.key = "model.layers", .default_value = 4, .minimum = 1, .maximum = 1024, .help = "Number of blocks."},
    {.key = "model.heads", .default_value = 4, .minimum = 1, .maximum = 1024,
     .help = "Query heads. They must divide dim."},
    {.key = "model.kv_heads", .derived_default = "model.heads", .minimum = 1, .maximum = 1024,
     .help = "Key and value heads. They must divide heads."},
    {.key = "model.ffn_dim", .derived_default = "8/3 of model.dim, rounded up to a multiple of 32",
     .minimum = 1, .maximum = 1 << 20, .help = "Inner width of the SwiGLU layer."},

    {.key = "position.encoding", .type = kWord, .default_value = "rope",
     .words = {"none", "learned", "sinusoidal", "rope", "alibi"}, .help = "How the model is told positions."},
    {.key = "position.base", .type = kNumber, .default_value = 1e4, .minimum = 2, .maximum = 1e15,
     .applies_when = is_rope, .help = "The RoPE base that the model is trained with."},

    {.key = "train.length", .default_value = 128, .minimum = 1, .maximum = kMaxLength,
     .help = "Tokens in a training sequence."},
    {.key = "train.steps", .default_value = 600, .minimum = 1, .maximum = 1e9, .help = "Optimizer steps."},
    {.key = "train.batch", .derived_default = "32", .minimum = 1, .maximum = 1 << 20,
     .help = "Sequences in a step, over all of a job's workers."},
    {.key = "train.batch_tokens", .derived_default = "unset", .minimum = 1, .maximum = 1e10,
     .help = "Tokens in a step, in place of batch. It must be a multiple of length."},
    {.key = "train.lr", .type = kNumber, .default_value = 2e-3, .minimum = 1e-12, .maximum = 1e30,
     .help = "Peak learning rate. After the warm-up it follows a cosine down to a tenth."},
    {.key = "train.warmup", .default_value = 50, .minimum = 0, .maximum = 1e9,
     .help = "Steps over which the learning rate rises."},
    {.key = "train.weight_decay", .type = kNumber, .default_value = 0.1, .minimum = 0, .maximum = 100,
     .default_is_unhashed = true, .help = "AdamW's decay of the matrices."},
    {.key = "train.clip", .type = kNumber, .default_value = 1.0, .minimum = 1e-12, .maximum = 1e30,
     .default_is_unhashed = true, .help = "Largest norm of the gradient."},
    {.key = "train.seed", .default_value = 0, .minimum = 0, .maximum = 4294967295,
     .help = "Decides the initial weights and the batches."},

    {.key = "extend.scaling", .type = kWord, .stage = kEval, .default_value = "none",
     .words = {"none", "linear", "ntk", "yarn"}, .applies_when = is_rope,
     .help = "How RoPE's frequencies are changed after training."},
    {.key = "extend.factor", .type = kNumber, .stage = kEval, .minimum = 1, .maximum = kMaxLength,
     .words = {"auto"}, .applies_when = is_scaled,
     .help = "The scale factor. auto is max(1, evaluated length / trained length)."},

    {.key = "eval.tasks", .type = kWord, .stage = kEval, .default_value = Json::array({"loss"}), .words = {"loss"},
     .is_list = true, .help = "What is measured."},
    {.key = "eval.lengths", .stage = kEval, .derived_default = "1, 2 and 4 times train.length",
     .minimum = 1, .maximum = kMaxLength, .is_list = true, .help = "Context lengths to evaluate at."},
    {.key = "eval.tokens", .stage = kEval, .derived_default = "32768, or the longest length if that is more",
     .minimum = 1, .maximum = 1e12, .words = {"all"}, .help = "Targets scored at each length."},

    {.key = "resources.workers_per_job", .stage = kResources, .default_value = 1, .minimum = 1, .maximum = 4096,
     .help = "Workers that share one job's batch or windows."},
    {.key = "resources.checkpoint_seconds", .type = kNumber, .stage = kResources, .default_value = 300.0,
     .minimum = 0, .maximum = 1e9, .help = "How often a running job saves its progress."},
    {.key = "resources.micro_batch", .stage = kResources, .default_value = "auto", .minimum = 1,
     .maximum = 1 << 20, .words = {"auto"},
     .help = "Sequences in one forward pass; gradients accumulate over the rest. auto is 1,024 tokens on a CPU "
             "and 65,536 on a GPU."},
    {.key = "resources.activation_checkpointing", .type = kFlag, .stage = kResources, .default_value = false,
     .help = "Recompute each block in the backward pass, to save memory."},
    {.key = "resources.lease_seconds", .type = kNumber, .stage = kResources, .default_value = 60.0,
     .minimum = 2, .maximum = 86400, .help = "How long a process may give no sign of life before it is replaced."},
  };
  // clang-format on
}

}  // namespace

std::string Setting::section() const {
  const size_t dot = key.find('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

const std::vector<Setting>& all_settings() {
  static const std::vector<Setting> settings = declare_settings();
  return settings;
}

std::optional<size_t> find_setting(std::string_view key) {
  static const auto indices = [] {
    std::unordered_map<std::string_view, size_t> by_key;
    for (const Setting& setting : all_settings()) by_key.emplace(setting.key, by_key.size());
    return by_key;
  }();
  const auto found = indices.find(key);
  if (found == indices.end()) return std::nullopt;
  return found->second;
}

}  // namespace ropewalk
