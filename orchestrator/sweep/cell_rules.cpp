#include "orchestrator/sweep/cell_rules.h"

#include <algorithm>

#include "schema/formula.h"
#include "schema/model_shape.h"
#include "schema/rope_scaling.h"

namespace ropewalk {
namespace {

void check_divides(const Cell& cell, const char* divisor, const char* dividend) {
  if (cell.find(divisor) == nullptr || cell.find(dividend) == nullptr ||
      cell.integer(dividend) % cell.integer(divisor) == 0)
    return;
  refuse(cell.origin({divisor, dividend}), "{} ({}) must divide {} ({})", divisor, cell.integer(divisor),
         dividend, cell.integer(dividend));
}

void check_order(const Cell& cell, const char* lower, const char* higher) {
  if (cell.find(lower) == nullptr || cell.value(lower) <= cell.value(higher)) return;
  refuse(cell.origin({lower, higher}), "{} ({}) must not be above {} ({})", lower,
         to_label(cell.value(lower)), higher, to_label(cell.value(higher)));
}

void check_required(const Cell& cell) {
  for (size_t index = 0, count = all_settings().size(); index < count; ++index) {
    if (cell[index] == nullptr || !cell[index]->value.is_null()) continue;
    const Setting& setting = all_settings()[index];
    const std::string& cause = setting.applies_when.at(0).keys.at(0);
    if (setting.type == ValueType::kPaths)
      refuse(cell[index]->origin, "{} is missing. {}", setting.key, setting.help);
    refuse(cell.origin({cause}), "{} {} needs {}: {}", cause, to_label(cell.value(cause)), setting.key,
           describe_values(setting));
  }
}

void check_pattern(const Cell& cell) {
  const Choice* choice = cell.find("position.pattern");
  if (choice == nullptr || !choice->key_origin) return;
  const std::string pattern = choice->value;
  if (pattern.find_first_not_of("GLN") != std::string::npos)
    refuse(choice->origin, "position.pattern is made of the letters G, L and N, not '{}'", pattern);
  if (std::ssize(pattern) > cell.integer("model.layers")) {
    refuse(choice->origin, "position.pattern has {} letters, and the model only {} layers", pattern.size(),
           cell.integer("model.layers"));
  }
  if (pattern.find_first_not_of('N') == std::string::npos)
    refuse(choice->origin, "position.pattern rotates no layer; that is `encoding: none`");
}

// As the engine will, at each length.
void try_method(const Cell& cell, Settings settings) try {
  const std::string encoding = settings.word("position.encoding");
  const Json& lengths = cell.value("eval.lengths");
  if (encoding == "custom")
    custom_bias(
        settings,
        std::min<int64_t>(std::max(lengths.back().get<int64_t>(), cell.integer("train.length")), 1 << 16));
  if (encoding == "sinusoidal" && cell.integer("model.dim") % 2 != 0)
    fail<InputError>("sinusoidal needs an even model.dim");
  if (encoding == "t5" && cell.integer("position.t5_distance") <= cell.integer("position.t5_buckets") / 2) {
    fail<InputError>("position.t5_distance must be above half of position.t5_buckets");
  }
  const bool takes_logarithm =
      settings.flag("extend.log_n") || settings.values.value("extend.scaling", "") == "longrope";
  if (takes_logarithm && cell.integer("train.length") == 1)
    fail<InputError>("this method needs a trained length above 1");
  if (encoding != "rope") return;
  settings.values["precision"] = "fp32";
  const int64_t head_dim = ModelShape(settings).head_dim;
  for (const int64_t length : lengths) {
    if (settings.has("extend.factor")) settings.values["extend.factor"] = factor_at(cell, length);
    for (const bool is_local : {false, true})
      rope_spectrum(head_dim, layer_rope_settings(settings, is_local), length);
  }
} catch (const std::exception& error) {
  refuse(cell.origin({"position.formula", "extend.formula", "extend.long_factor", "position.t5_distance",
                      "position.rotary_kept", "position.rotary_fraction", "model.heads", "model.dim",
                      "model.pretrained"}),
         "{}", error.what());
}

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

}  // namespace

void derive_defaults(Cell& cell, DerivedChoices& derived) {
  const auto fill = [&](std::string_view key, const Json& value) {
    if (cell.find(key) == nullptr) cell.set(key, derived.get(value));
  };
  const Choice* pretrained = cell.find("model.pretrained");
  if (const Choice* given = cell.find("model.trained_length")) cell.set("train.length", given);
  if (cell.find("train.length") == nullptr)
    refuse(pretrained->origin, "its config.json gives no length: set model.trained_length");
  const int64_t length = cell.integer("train.length");
  fill("data.tokenizer", pretrained != nullptr ? pretrained->value : "bytes");
  fill("eval.lengths", Json::array({length, 2 * length, 4 * length}));
  fill("eval.tokens", std::max<int64_t>(32768, cell.value("eval.lengths").back()));
  if (const Choice* treatment = cell.find("extend.attention");
      treatment != nullptr && treatment->value != "full") {
    fill("extend.window", std::max<int64_t>(length / 2, 1));
  }
  if (pretrained != nullptr) return;
  const int64_t dim = cell.integer("model.dim");
  fill("model.kv_heads", cell.value("model.heads"));
  fill("model.ffn_dim", cell.value("model.block") == "classic" ? 4 * dim : (dim * 8 + 95) / 96 * 32);
  fill("train.batch",
       cell.find("train.batch_tokens") != nullptr ? cell.integer("train.batch_tokens") / length : 32);
  if (cell.value("position.encoding") == "fire")
    fill("position.fire_threshold", std::max<int64_t>(length / 4, 1));
  drop_unrotated_layers(cell, derived);
}

void CellChecker::check(const Cell& cell) {
  check_required(cell);
  if (cell.find("model.pretrained") == nullptr) check_divides(cell, "model.heads", "model.dim");
  check_divides(cell, "model.kv_heads", "model.heads");
  check_divides(cell, "extend.group", "extend.window");
  check_divides(cell, "train.length", "train.batch_tokens");
  check_order(cell, "extend.beta_slow", "extend.beta_fast");
  check_order(cell, "extend.low_freq_factor", "extend.high_freq_factor");
  check_pattern(cell);
  if (cell.find("train.batch_tokens") != nullptr && cell.find("train.batch")->key_origin) {
    refuse(cell.origin({"train.batch_tokens"}), "give train.batch or train.batch_tokens, not both");
  }
  // Only a formula can go wrong at some base or factor and not at another.
  const bool has_formula = cell.find("extend.formula") != nullptr;
  const std::string method = cell.flat_json([&](const Setting& setting, const Choice&) {
    if (setting.key == "position.base" || setting.key == "extend.factor") return has_formula;
    return setting.key == "train.length" || !setting.key.starts_with("train.");
  });
  if (tried_methods_.insert(method).second)
    try_method(cell, {from_text(cell.flat_json([](const Setting&, const Choice&) { return true; }))});
}

double factor_at(const Cell& cell, int64_t length) {
  const Choice* factor = cell.find("extend.factor");
  if (factor == nullptr) return 0;
  return factor->value.is_number()
             ? factor->value.get<double>()
             : std::max(1.0, static_cast<double>(length) / cell.value("train.length").get<double>());
}

}  // namespace ropewalk
