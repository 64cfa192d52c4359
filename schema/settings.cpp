#include "schema/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "schema/formula.h"
#include "support/errors.h"

namespace ropewalk {
namespace {

using enum ValueType;
using enum Stage;
using Values = std::vector<const Json*>;

constexpr double kMaxLength = 1 << 24;

Condition one_of(const std::string& key, const std::vector<std::string>& words) {
  return {fmt::format("{} is {}", key, fmt::join(words, " or ")), {key}, [words](const Values& values) {
            return values[0]->is_string() &&
                   std::ranges::count(words, values[0]->get_ref<const std::string&>()) != 0;
          }};
}

Condition encoding_is(const std::vector<std::string>& words) { return one_of("position.encoding", words); }
Condition scaling_is(const std::vector<std::string>& words) { return one_of("extend.scaling", words); }

bool has_layer(const Json& pattern, char kind) {
  return pattern.is_string() && to_label(pattern).find(kind) != std::string::npos;
}

std::string upper_case(const std::string& text) {
  std::string upper = text;
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return upper;
}

// clang-format off
std::vector<Setting> model_settings() {
  const Condition is_pretrained{"model.pretrained is set", {"model.pretrained"}, [](const Values& values) { return !values[0]->is_null(); }};
  return {
    {.key = "precision", .type = kWord, .default_value = "auto", .words = {"auto", "fp32", "bf16"},
     .help = "Precision of the matrix products. auto is bf16 where the hardware has it, and is fixed for a run "
             "folder by its first run."},

    {.key = "model.pretrained", .type = kText, .derived_default = "a new model", .is_stand_in = true,
     .help = "A Hugging Face checkpoint: a folder, a hub id, or ID@REVISION. The other model keys, position and "
             "train are then left out."},
    {.key = "model.trained_length", .derived_default = "from config.json", .minimum = 2, .maximum = kMaxLength,
     .applies_when = {is_pretrained}, .is_stand_in = true, .help = "The length that the checkpoint was trained at."},
    {.key = "model.block", .type = kWord, .default_value = "modern", .words = {"modern", "classic"},
     .default_is_unhashed = true,
     .help = "modern has RMSNorm, SwiGLU and no biases; classic has LayerNorm, GELU, biases and multi-head attention."},
    {.key = "model.dim", .default_value = 128, .minimum = 2, .maximum = 65536, .help = "Width of the model."},
    {.key = "model.layers", .default_value = 4, .minimum = 1, .maximum = 1024, .help = "Number of blocks."},
    {.key = "model.heads", .default_value = 4, .minimum = 1, .maximum = 1024,
     .help = "Query heads. They must divide dim."},
    {.key = "model.kv_heads", .derived_default = "model.heads", .minimum = 1, .maximum = 1024,
     .applies_when = {one_of("model.block", {"modern"})}, .help = "Key and value heads. They must divide heads."},
    {.key = "model.ffn_dim", .derived_default = "8/3 of model.dim, up to a multiple of 32; 4 times if classic",
     .minimum = 1, .maximum = 1 << 20, .help = "Inner width of the feed-forward layer."},
    {.key = "model.qk_norm", .type = kFlag, .default_value = false, .default_is_unhashed = true,
     .help = "RMSNorm on each head's queries and keys, before any rotation."},
    {.key = "model.attention_cap", .type = kNumber, .default_value = 0.0, .minimum = 0, .maximum = 1e6,
     .default_is_unhashed = true, .help = "Soft cap on attention logits; 0 for none."},
    {.key = "model.logit_cap", .type = kNumber, .default_value = 0.0, .minimum = 0, .maximum = 1e6,
     .default_is_unhashed = true, .help = "Soft cap on output logits; 0 for none."},
    // An Architecture, the digest of a checkpoint's files, and the TextSpan that finds them.
    {.key = "model.architecture", .derived_default = "none"},
    {.key = "model.weights", .derived_default = "none"},
    {.key = "model.files", .derived_default = "none"},
  };
}

std::vector<Setting> data_settings() {
  const Condition needs_training_text{"the model is new, or data.eval is left out", {"model.pretrained", "data.eval"},
                                      [](const Values& values) { return values[0]->is_null() || values[1]->is_null(); }};
  return {
    {.key = "data.eval", .type = kPaths, .stage = kEval, .derived_default = "the last 10% of data.train",
     .is_stand_in = true, .help = "The evaluation text. Each entry of a list is a corpus with results of its own."},
    {.key = "data.train", .type = kPaths, .is_list = true, .applies_when = {needs_training_text}, .is_stand_in = true,
     .help = "The training text: files, folders, globs or URLs, relative to the sweep file. A list is one corpus."},
    {.key = "data.tokenizer", .type = kText, .derived_default = "bytes for a new model, else the checkpoint's own",
     .words = {"bytes"}, .is_stand_in = true, .help = "A tokenizer.json, its folder or a hub id."},
    {.key = "data.field", .type = kText, .default_value = "text", .is_stand_in = true,
     .help = "The field of JSON Lines, or the column of Parquet, that holds the text."},
    {.key = "data.token_bytes", .derived_default = "the fewest that hold the tokenizer's ids", .minimum = 1,
     .maximum = 4, .is_stand_in = true, .help = "The size of a token in .bin shards: 1, 2 or 4."},
    {.key = "data.vocabulary", .derived_default = "none"},
    {.key = "data.bos", .derived_default = "none"},
  };
}

std::vector<Setting> position_settings() {
  const Condition is_rope = encoding_is({"rope"});
  const Condition has_local{"position.pattern has an L", {"position.pattern"}, [](const Values& values) { return has_layer(*values[0], 'L'); }};
  return {
    {.key = "position.encoding", .type = kWord, .default_value = "rope",
     .words = {"none", "learned", "sinusoidal", "rope", "alibi", "shaw", "t5", "kerple", "fire", "fox", "custom"},
     .help = "How the model is told positions."},
    {.key = "position.base", .type = kNumber, .default_value = 1e4, .minimum = 2, .maximum = 1e15,
     .applies_when = {is_rope}, .help = "The RoPE base that the model is trained with."},
    {.key = "position.pairing", .type = kWord, .default_value = "half", .words = {"half", "adjacent"},
     .applies_when = {is_rope}, .default_is_unhashed = true, .help = "Whether slot i turns with i + d/2, or 2i with 2i + 1."},
    {.key = "position.rotary_fraction", .type = kNumber, .default_value = 1.0, .minimum = 1e-3, .maximum = 1,
     .applies_when = {is_rope}, .default_is_unhashed = true,
     .help = "Partial rotary: the share of each head that turns, over the full range of frequencies."},
    {.key = "position.rotary_kept", .type = kNumber, .default_value = 1.0, .minimum = 1e-3, .maximum = 1,
     .applies_when = {is_rope}, .default_is_unhashed = true, .help = "p-RoPE: the share of pairs, fastest first, that turn."},
    {.key = "position.pattern", .type = kText, .default_value = "G", .default_is_unhashed = true, .canonical = upper_case,
     .help = "A letter for each layer, repeated: G global, L local (a sliding window), N global with no rotation."},
    {.key = "position.window", .minimum = 1, .maximum = kMaxLength, .applies_when = {has_local},
     .help = "The keys that a local layer's query sees, its own included."},
    {.key = "position.local_base", .type = kNumber, .derived_default = "position.base", .minimum = 2, .maximum = 1e15,
     .applies_when = {is_rope, has_local}, .help = "The base of the local layers."},
    {.key = "position.sinusoidal_base", .type = kNumber, .default_value = 1e4, .minimum = 2, .maximum = 1e15,
     .applies_when = {encoding_is({"sinusoidal"})}, .default_is_unhashed = true, .help = "The base of the sinusoids."},
    {.key = "position.shaw_distance", .default_value = 16, .minimum = 1, .maximum = 65536,
     .applies_when = {encoding_is({"shaw"})}, .help = "The distance at which Shaw's tables end."},
    {.key = "position.shaw_values", .type = kFlag, .default_value = true, .applies_when = {encoding_is({"shaw"})},
     .help = "Whether values get a table too."},
    {.key = "position.t5_buckets", .default_value = 32, .minimum = 2, .maximum = 4096,
     .applies_when = {encoding_is({"t5"})}, .help = "Buckets of distance."},
    {.key = "position.t5_distance", .default_value = 128, .minimum = 2, .maximum = kMaxLength,
     .applies_when = {encoding_is({"t5"})}, .help = "The distance at which the buckets end."},
    {.key = "position.kerple_kernel", .type = kWord, .default_value = "log", .words = {"log", "power"},
     .applies_when = {encoding_is({"kerple"})}, .help = "KERPLE's kernel."},
    {.key = "position.fire_threshold", .derived_default = "a quarter of train.length", .minimum = 1, .maximum = kMaxLength,
     .applies_when = {encoding_is({"fire"})}, .help = "Where FIRE's learned threshold starts."},
    {.key = "position.formula", .type = kText, .applies_when = {encoding_is({"custom"})}, .canonical = canonical_formula,
     .help = "What is added to a logit, from the distance n, the head h (from 0), the heads H and the trained length L."},
    {.key = "position.parameters", .type = kParameters, .derived_default = "none",
     .applies_when = {encoding_is({"custom"})}, .help = "The formula's own numbers."},
  };
}

std::vector<Setting> train_settings() {
  return {
    {.key = "train.length", .default_value = 128, .minimum = 1, .maximum = kMaxLength,
     .help = "Tokens in a training sequence."},
    {.key = "train.steps", .default_value = 600, .minimum = 1, .maximum = 1e9, .help = "Optimizer steps."},
    {.key = "train.batch", .derived_default = "32", .minimum = 1, .maximum = 1 << 20,
     .help = "Sequences in a step, over all of a job's workers."},
    {.key = "train.batch_tokens", .derived_default = "unset", .minimum = 1, .maximum = 1e10, .is_stand_in = true,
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
  };
}

std::vector<Setting> extend_settings() {
  const Condition is_rope = encoding_is({"rope"});
  const Condition is_yarn = scaling_is({"yarn", "yarn_paper"});
  const Condition has_factor{"extend.scaling is not none and, if custom, its formula uses s", {"extend.scaling", "extend.formula"},
                             [](const Values& values) {
                               return values[1]->is_string() ? formula_uses(*values[1], "s") : values[0]->is_string() && *values[0] != "none";
                             }};
  const Condition factor_is_auto = one_of("extend.attention_factor", {"auto"});
  const Condition has_all_dim{"extend.mscale_all_dim is above 0", {"extend.mscale_all_dim"}, [](const Values& values) { return *values[0] > 0; }};
  const Condition changes_mixed_layers{"there are both local and global layers, and a scaling or a new base",
                                       {"position.pattern", "extend.scaling", "extend.base"}, [](const Values& values) {
                                         return has_layer(*values[0], 'L') && has_layer(*values[0], 'G') &&
                                                ((values[1]->is_string() && *values[1] != "none") || !values[2]->is_null());
                                       }};
  return {
    {.key = "extend.scaling", .type = kWord, .stage = kEval, .default_value = "none",
     .words = {"none", "linear", "ntk", "dynamic", "yarn", "yarn_paper", "llama3", "longrope", "custom"},
     .applies_when = {is_rope},
     .help = "How RoPE's frequencies are changed after training. none leaves a checkpoint as published; any other "
             "replaces its own."},
    {.key = "extend.formula", .type = kText, .stage = kEval, .applies_when = {scaling_is({"custom"})}, .canonical = canonical_formula,
     .help = "How much pair i is slowed, from i, the rotated size d, its frequency w and turns in training r, the "
             "base b, the factor s, and the trained and current lengths L and T."},
    {.key = "extend.parameters", .type = kParameters, .stage = kEval, .derived_default = "none",
     .applies_when = {scaling_is({"custom"})}, .help = "The formula's own numbers."},
    {.key = "extend.factor", .type = kNumber, .stage = kEval, .minimum = 1, .maximum = kMaxLength, .words = {"auto"},
     .applies_when = {has_factor}, .help = "The scale factor. auto is max(1, evaluated length / trained length)."},
    {.key = "extend.beta_fast", .type = kNumber, .stage = kEval, .default_value = 32.0, .minimum = 1e-6, .maximum = 1e9,
     .applies_when = {is_yarn}, .default_is_unhashed = true, .help = "Pairs with more turns than this are kept."},
    {.key = "extend.beta_slow", .type = kNumber, .stage = kEval, .default_value = 1.0, .minimum = 1e-6, .maximum = 1e9,
     .applies_when = {is_yarn}, .default_is_unhashed = true, .help = "Pairs with fewer turns than this are fully slowed."},
    {.key = "extend.truncate", .type = kFlag, .stage = kEval, .default_value = true, .applies_when = {scaling_is({"yarn"})},
     .default_is_unhashed = true, .help = "Whether the ramp's ends are rounded outwards to whole pairs."},
    {.key = "extend.attention_factor", .type = kNumber, .stage = kEval, .default_value = "auto", .minimum = 1e-6, .maximum = 1e3,
     .words = {"auto"}, .applies_when = {scaling_is({"yarn", "yarn_paper", "longrope", "custom"})}, .default_is_unhashed = true,
     .help = "Multiplies both q and k. auto is the scaling's own rule."},
    {.key = "extend.mscale_all_dim", .type = kNumber, .stage = kEval, .default_value = 0.0, .minimum = 0, .maximum = 1e3,
     .applies_when = {is_yarn, factor_is_auto}, .default_is_unhashed = true,
     .help = "Above 0, the attention factor is M(mscale) / M(mscale_all_dim), with M(k) = 1 + 0.1 k ln s."},
    {.key = "extend.mscale", .type = kNumber, .stage = kEval, .default_value = 1.0, .minimum = 1e-6, .maximum = 1e3,
     .applies_when = {has_all_dim}, .default_is_unhashed = true, .help = "See mscale_all_dim."},
    {.key = "extend.low_freq_factor", .type = kNumber, .stage = kEval, .default_value = 1.0, .minimum = 1e-6, .maximum = 1e9,
     .applies_when = {scaling_is({"llama3"})}, .default_is_unhashed = true, .help = "Pairs with fewer turns than this are fully slowed."},
    {.key = "extend.high_freq_factor", .type = kNumber, .stage = kEval, .default_value = 4.0, .minimum = 1e-6, .maximum = 1e9,
     .applies_when = {scaling_is({"llama3"})}, .default_is_unhashed = true, .help = "Pairs with more turns than this are kept."},
    {.key = "extend.long_factor", .type = kNumber, .stage = kEval, .minimum = 1e-6, .maximum = 1e9, .is_list = true,
     .applies_when = {scaling_is({"longrope"})}, .help = "How much each pair is slowed, past the trained length."},
    {.key = "extend.short_factor", .type = kNumber, .stage = kEval, .derived_default = "all 1", .minimum = 1e-6, .maximum = 1e9,
     .is_list = true, .applies_when = {scaling_is({"longrope"})}, .help = "The same, up to the trained length."},
    {.key = "extend.base", .type = kNumber, .stage = kEval, .derived_default = "the trained one", .minimum = 2, .maximum = 1e15,
     .applies_when = {is_rope}, .help = "Replaces the base. A scaling then starts from it."},
    {.key = "extend.layers", .type = kWord, .stage = kEval, .default_value = "auto", .words = {"auto", "all", "global", "local"},
     .applies_when = {changes_mixed_layers}, .default_is_unhashed = true,
     .help = "Which layers get the scaling and the base. auto is global if the local ones have a base of their own, else all."},
    {.key = "extend.log_n", .type = kFlag, .stage = kEval, .default_value = false, .default_is_unhashed = true,
     .help = "Multiplies the query at position t by max(1, ln(t + 1) / ln L)."},
    {.key = "extend.attention", .type = kWord, .stage = kEval, .default_value = "full",
     .words = {"full", "rerope", "self_extend", "sinks"}, .applies_when = {is_rope}, .default_is_unhashed = true,
     .help = "How keys beyond extend.window are treated."},
    {.key = "extend.window", .stage = kEval, .derived_default = "half the trained length", .minimum = 1, .maximum = kMaxLength,
     .applies_when = {one_of("extend.attention", {"rerope", "self_extend", "sinks"})}, .help = "Keys nearer than this keep their true distance."},
    {.key = "extend.leak", .type = kNumber, .stage = kEval, .default_value = 0.0, .minimum = 0, .maximum = 1e9,
     .applies_when = {one_of("extend.attention", {"rerope"})}, .help = "Beyond the window, distance grows by 1/leak a token; with 0, not at all."},
    {.key = "extend.group", .stage = kEval, .default_value = 8, .minimum = 1, .maximum = kMaxLength,
     .applies_when = {one_of("extend.attention", {"self_extend"})}, .help = "Tokens that share a position beyond the window. It must divide the window."},
    {.key = "extend.sinks", .stage = kEval, .default_value = 4, .minimum = 0, .maximum = kMaxLength,
     .applies_when = {one_of("extend.attention", {"sinks"})}, .help = "First tokens that stay in view beyond the window."},
  };
}

std::vector<Setting> running_settings() {
  return {
    {.key = "eval.tasks", .type = kWord, .stage = kEval, .default_value = Json::array({"loss"}), .words = {"loss"},
     .is_list = true, .is_stand_in = true, .help = "What is measured."},
    {.key = "eval.lengths", .stage = kEval, .derived_default = "1, 2 and 4 times the trained length",
     .minimum = 1, .maximum = kMaxLength, .is_list = true, .is_stand_in = true, .help = "Context lengths to evaluate at."},
    {.key = "eval.tokens", .stage = kEval, .derived_default = "32768, or the longest length if that is more",
     .minimum = 1, .maximum = 1e12, .words = {"all"}, .help = "Targets scored at each length."},
    {.key = "eval.within_documents", .type = kFlag, .stage = kEval, .default_value = false, .default_is_unhashed = true,
     .help = "Score only the beginnings of documents that are longer than the longest length."},
    {.key = "eval.task", .stage = kEval, .derived_default = "none"},
    {.key = "eval.length", .stage = kEval, .derived_default = "none"},
    // The targets taken from each document, and the size of the scored text where a token isn't a byte.
    {.key = "eval.segment", .stage = kEval, .derived_default = "none"},
    {.key = "eval.bytes", .stage = kEval, .derived_default = "none"},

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
}
// clang-format on

}  // namespace

bool Setting::is_of_new_models() const {
  return (key.starts_with("model.") || key.starts_with("position.") || key.starts_with("train.")) &&
         key != "model.pretrained" && key != "model.trained_length";
}

std::string Setting::section() const {
  const size_t dot = key.find('.');
  return dot == std::string::npos ? "" : key.substr(0, dot);
}

std::string Setting::describe_conditions() const {
  std::string text;
  for (const Condition& condition : applies_when)
    text += (text.empty() ? "" : ", and ") + condition.description;
  return text;
}

const std::vector<Setting>& all_settings() {
  static const std::vector<Setting> settings = [] {
    std::vector<Setting> all;
    for (const auto& declare : {model_settings, data_settings, position_settings, train_settings,
                                extend_settings, running_settings}) {
      std::ranges::move(declare(), std::back_inserter(all));
    }
    return all;
  }();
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

const Json& Settings::at(const std::string& key) const {
  if (const auto found = values.find(key); found != values.end()) return *found;
  const std::optional<size_t> index = find_setting(key);
  if (!index || !all_settings()[*index].default_is_unhashed) fail("the job has no setting {}", key);
  return all_settings()[*index].default_value;
}

}  // namespace ropewalk
