// Works out the defaults that depend on other settings, and drops values that would change nothing.
#include "orchestrator/sweep/cell_defaults.h"

#include <algorithm>
#include <cmath>

#include "schema/declaring.h"
#include "schema/model/algorithms.h"
#include "schema/model/far_keys.h"
#include "schema/model/rope_scaling.h"

namespace ropewalk {
namespace {

// Without RoPE, a layer with no rotation is just a global one.
void drop_unrotated_layers(Cell& cell, DerivedChoices& derived) {
  const Choice* choice = cell.find("position.pattern");
  if (choice == nullptr || choice->json.find('N') == std::string::npos ||
      cell.value("position.encoding") == "rope")
    return;
  std::string pattern = choice->value;
  std::ranges::replace(pattern, 'N', 'G');
  cell.set("position.pattern", pattern.find_first_not_of('G') == std::string::npos
                                   ? derived.get("G")
                                   : derived.respelled(*choice, pattern));
}

void fill_default(Cell& cell, DerivedChoices& derived, std::string_view key, const Json& value) {
  if (cell.find(key) == nullptr) cell.set(key, derived.get(value));
}

int64_t original_length_of(const Cell& cell) { return declaring::original_length(cell.lookup()); }

// A share of 0 is the same as none.
void drop_empty_shares(Cell& cell, DerivedChoices& derived, std::string_view key) {
  const Choice* mix = cell.find(key);
  if (mix == nullptr) return;
  Json::object_t shares = mix->value;
  if (std::erase_if(shares, [](const auto& entry) { return entry.second == 0; }) == 0) return;
  const bool overrides = key != "train.mix" && cell.find("train.mix") != nullptr;
  cell.set(key, shares.empty() && !overrides ? nullptr : derived.respelled(*mix, shares));
}

void derive_from_factor(Cell& cell, DerivedChoices& derived) {
  const Choice* positions = cell.find("extend.finetune_positions");
  const bool has_gaps = positions != nullptr && positions->value != "consecutive";
  if (has_gaps) fill_default(cell, derived, "extend.finetune_length", original_length_of(cell));
  const Choice* factor = cell.find("extend.factor");
  if (factor != nullptr && !factor->value.is_number()) return;
  if (fits(cell))
    fill_default(cell, derived, "extend.fit_batch", std::max<int64_t>(4096 / scaled_length(cell, 0), 1));
  if (!finetunes(cell)) return;
  fill_default(cell, derived, has_gaps ? "extend.finetune_position_range" : "extend.finetune_length",
               scaled_length(cell, 0));
  const int64_t length = cell.integer("extend.finetune_length");
  const Choice* batch = cell.find("train.batch");
  fill_default(
      cell, derived, "extend.finetune_batch",
      batch == nullptr
          ? 8
          : std::max<int64_t>(batch->value.get<int64_t>() * cell.integer("train.length") / length, 1));
}

// These are the defaults that a declaration computes for itself.
void derive_declared(Cell& cell, DerivedChoices& derived) {
  const Lookup lookup = cell.lookup();
  const std::vector<Setting>& settings = all_settings();
  for (size_t index = 0; index < settings.size(); ++index) {
    const Setting& setting = settings[index];
    if (setting.derive && cell[index] == nullptr && setting.applies(lookup))
      cell[index] = derived.get(setting.derive(lookup));
  }
}

// Writing training's own value for fine-tuning changes nothing, and so must change no job's name.
void drop_inherited(Cell& cell, std::string_view key, std::string_view training_key) {
  const Choice* inherited = cell.find(training_key);
  if (cell.find(key) != nullptr &&
      cell.value(key) == (inherited != nullptr ? inherited->value
                                               : all_settings()[Cell::index_of(training_key)].default_value))
    cell.set(key, nullptr);
}

void derive_new_model(Cell& cell, DerivedChoices& derived) {
  const auto fill = [&](std::string_view key, const Json& value) { fill_default(cell, derived, key, value); };
  const int64_t length = cell.integer("train.length");
  const int64_t dim = cell.integer("model.dim");
  fill("model.kv_heads", cell.value("model.heads"));
  fill("model.ffn_dim", cell.value("model.block") == "classic" ? 4 * dim : (dim * 8 + 95) / 96 * 32);
  fill("train.batch",
       cell.find("train.batch_tokens") != nullptr ? cell.integer("train.batch_tokens") / length : 32);
  drop_unrotated_layers(cell, derived);
  drop_empty_shares(cell, derived, "train.mix");
}

void drop(Cell& cell, std::initializer_list<const char*> keys) {
  for (const char* key : keys) cell.set(key, nullptr);
}

// The problems take the place of every corpus, and their sizes that of the lengths.
void derive_algorithm(Cell& cell, DerivedChoices& derived) {
  const int64_t largest = cell.integer("train.max_size");
  drop(cell, {"data.train", "data.eval", "data.tokenizer", "data.format", "data.field", "data.allow_overlap",
              "data.token_bytes", "data.separator", "eval.stride", "eval.protocol", "eval.chat"});
  fill_default(cell, derived, "eval.sizes", Json::array({largest, 2 * largest, 4 * largest}));
  cell.set("train.length", derived.get(inputs_at(cell, largest)));
  cell.set("eval.lengths", derived.get(cell.value("eval.sizes")));
  cell.set("eval.tasks", derived.get(Json::array({cell.value("data.task")})));
  // Problems are cheap, and have no depths to multiply them.
  if (!cell.find("eval.samples")->key_origin) cell.set("eval.samples", derived.get(200));
}

void derive_learning(Cell& cell, DerivedChoices& derived) {
  const auto fill = [&](std::string_view key, const Json& value) { fill_default(cell, derived, key, value); };
  const bool is_new = cell.find("model.pretrained") == nullptr;
  fill("extend.seed", is_new ? cell.integer("train.seed") : 0);
  if (const Choice* mix = cell.find("train.mix")) fill("extend.finetune_mix", mix->value);
  drop_empty_shares(cell, derived, "extend.finetune_mix");
  if (finetunes(cell)) {
    const bool adapts = cell.value("extend.finetune_method") == "lora";
    fill("extend.finetune_lr", is_new   ? cell.value("train.lr").get<double>() / 4 * (adapts ? 10 : 1)
                               : adapts ? 2e-4
                                        : 2e-5);
    // Fine-tunings of different lengths can share a trunk only if they warm up alike.
    const int64_t longest_warmup = cell.value("extend.finetune_schedule") == "cosine" ? INT64_MAX : 20;
    fill("extend.finetune_warmup", std::min(cell.integer("extend.finetune_steps") / 10, longest_warmup));
  }
  derive_from_factor(cell, derived);
}

}  // namespace

void derive_defaults(Cell& cell, DerivedChoices& derived) {
  const auto fill = [&](std::string_view key, const Json& value) { fill_default(cell, derived, key, value); };
  const Choice* pretrained = cell.find("model.pretrained");
  if (cell.find("data.task") != nullptr) derive_algorithm(cell, derived);
  if (cell.find("data.task") != nullptr || cell.value("eval.tasks") == Json::array({"prompts"}))
    drop(cell, {"eval.sample", "eval.tokens", "eval.within_documents"});
  // The planner fills this in, for each of the cell's tasks alike.
  const bool has_prompts = std::ranges::count(cell.value("eval.tasks"), Json("prompts")) != 0;
  if (has_prompts) cell.set("eval.prompts_digest", derived.get(""));
  if (const Choice* given = cell.find("model.trained_length")) cell.set("train.length", given);
  if (cell.find("train.length") == nullptr)
    refuse(pretrained->origin, "its config.json gives no length: set model.trained_length");
  const int64_t length = cell.integer("train.length");
  fill("data.tokenizer", pretrained != nullptr ? pretrained->value : "bytes");
  fill("eval.lengths", Json::array({length, 2 * length, 4 * length}));
  // The two go together, so one that is written keeps the other's terse default.
  if (const Choice* fact = cell.find("eval.fact");
      fact != nullptr && reads_prose(cell) && !fact->key_origin && !cell.find("eval.question")->key_origin) {
    cell.set("eval.fact", derived.get(" The pass key for {name} is {key}."));
    // At the end of a long line, a model that has read verse or wrapped text would break the line and not
    // answer.
    cell.set("eval.question", derived.get(" What is the pass key for {name}?\nThe pass key for {name} is"));
  }
  if (pretrained == nullptr) derive_new_model(cell, derived);
  derive_declared(cell, derived);
  if (const Choice* factor = cell.find("extend.factor");
      factor != nullptr && factor->value.is_null() && !has_scaling_factor(cell))
    cell.set("extend.factor", nullptr);
  if (finetunes(cell) || fits(cell)) {
    derive_learning(cell, derived);
  } else if (pretrained != nullptr && cell.find("extend.earlier") == nullptr) {
    // What is not given apart is held out from data.train.
    const bool holds_out_text = scores_text(cell) && cell.find("data.eval") == nullptr;
    const bool holds_out_rows = has_prompts && cell.find("eval.prompts") == nullptr;
    if (!holds_out_text && !holds_out_rows) cell.set("data.train", nullptr);
    if (!scores_text(cell)) cell.set("data.eval", nullptr);
    cell.set("train.validate_every", nullptr);
  }
}

int64_t inputs_at(const Cell& cell, int64_t length) {
  const Choice* task = cell.find("data.task");
  return task == nullptr ? length : Algorithm{task->value}.length_of(length);
}

bool scores_text(const Cell& cell) { return cell.find("eval.sample") != nullptr; }

const char* scored_text_key(const Cell& cell) {
  return cell.lookup()("eval.is_validation") == "text" ? "select.data" : "data.eval";
}

Cell at_length(Cell cell, int64_t length, DerivedChoices& derived) {
  cell.set("eval.length", derived.get(inputs_at(cell, length)));
  if (cell.find("data.task") != nullptr) cell.set("eval.size", derived.get(length));
  if (const Choice* treatment = cell.find("extend.attention");
      treatment != nullptr && treatment->value == "self_extend")
    fill_default(cell, derived, "extend.group",
                 default_self_extend_group(cell.integer("extend.window"), original_length_of(cell),
                                           inputs_at(cell, length)));
  if (finetunes(cell)) {
    drop_inherited(cell, "extend.finetune_weight_decay", "train.weight_decay");
    drop_inherited(cell, "extend.finetune_clip", "train.clip");
    drop_inherited(cell, "extend.finetune_document_mask", "train.document_mask");
  }
  if (const double factor = factor_at(cell, length); factor > 0) {
    cell.set("extend.factor", derived.get(factor));
    derive_from_factor(cell, derived);
    if (!has_scaling_factor(cell)) cell.set("extend.factor", nullptr);
  }
  return cell;
}

double factor_at(const Cell& cell, int64_t length) {
  const Choice* factor = cell.find("extend.factor");
  if (factor == nullptr) return 0;
  return factor->value.is_number() ? factor->value.get<double>()
                                   : std::max(1.0, static_cast<double>(inputs_at(cell, length)) /
                                                       static_cast<double>(original_length_of(cell)));
}

bool reads_prose(const Cell& cell) {
  return cell.find("model.pretrained") != nullptr && cell.value("data.tokenizer") != "bytes";
}

bool has_scaling_factor(const Cell& cell) {
  const Lookup lookup = cell.lookup();
  return uses_factor(lookup("extend.scaling"), lookup("extend.formula"), lookup("extend.query_scale"));
}

bool finetunes(const Cell& cell) {
  const Choice* steps = cell.find("extend.finetune_steps");
  return steps != nullptr && steps->value > 0;
}

bool fits(const Cell& cell) {
  const Choice* scaling = cell.find("extend.scaling");
  return scaling != nullptr && scaling->json == R"("fitted")";
}

int64_t scaled_length(const Cell& cell, int64_t length) {
  return std::llround(std::max(factor_at(cell, length), 1.0) * static_cast<double>(original_length_of(cell)));
}

std::vector<int64_t> learned_lengths(const Cell& cell) {
  std::vector<int64_t> lengths;
  if (cell.find("model.pretrained") == nullptr) lengths.push_back(cell.integer("train.length"));
  for (const Cell& stage : cell.earlier_stages)
    std::ranges::copy(learned_lengths(cell.at_stage(stage)), std::back_inserter(lengths));
  const Choice* given = cell.find("extend.finetune_length");
  if (given != nullptr) lengths.push_back(given->value);
  if (fits(cell) || (finetunes(cell) && given == nullptr)) {
    for (const int64_t length : cell.value("eval.lengths")) lengths.push_back(scaled_length(cell, length));
  }
  return lengths;
}

}  // namespace ropewalk
