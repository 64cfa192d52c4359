#include "orchestrator/sweep/cell_rules.h"

#include <algorithm>

namespace ropewalk {
namespace {

void check_divides(const Cell& cell, const char* divisor, const char* dividend) {
  if (cell.integer(dividend) % cell.integer(divisor) == 0) return;
  refuse(cell.origin({divisor, dividend}), "{} ({}) must divide {} ({})", divisor, cell.integer(divisor),
         dividend, cell.integer(dividend));
}

void check_required(const Cell& cell) {
  for (size_t index = 0; index < all_settings().size(); ++index) {
    const Setting& setting = all_settings()[index];
    if (!setting.is_required() || cell[index] == nullptr || !cell[index]->value.is_null()) continue;
    if (!setting.applies_when) refuse(cell[index]->origin, "{} is missing. {}", setting.key, setting.help);
    const std::string& cause = setting.applies_when->key;
    refuse(cell.origin({cause}), "{} {} needs {}: {}", cause, to_label(cell.value(cause)), setting.key,
           describe_values(setting));
  }
}

void check_position(const Cell& cell) {
  const Json& encoding = cell.value("position.encoding");
  const int64_t head_dim = cell.integer("model.dim") / cell.integer("model.heads");
  const Origin& sizes = cell.origin({"model.heads", "model.dim"});
  if (encoding == "rope" && (head_dim % 2 != 0 || head_dim < 4)) {
    refuse(sizes, "RoPE turns pairs, so model.dim / model.heads must be even and at least 4, not {}",
           head_dim);
  }
  if (encoding == "sinusoidal" && cell.integer("model.dim") % 2 != 0)
    refuse(sizes, "sinusoidal needs an even model.dim");
}

}  // namespace

void derive_defaults(Cell& cell, DerivedChoices& derived) {
  const auto fill = [&](std::string_view key, const Json& value) {
    if (cell.find(key) == nullptr) cell.set(key, derived.get(value));
  };
  const int64_t length = cell.integer("train.length");
  const bool has_batch_tokens = cell.find("train.batch_tokens") != nullptr;
  fill("model.kv_heads", cell.value("model.heads"));
  fill("model.ffn_dim", (cell.integer("model.dim") * 8 + 95) / 96 * 32);
  fill("train.batch", has_batch_tokens ? cell.integer("train.batch_tokens") / length : 32);
  fill("eval.lengths", Json::array({length, 2 * length, 4 * length}));
  fill("eval.tokens", std::max<int64_t>(32768, cell.value("eval.lengths").back()));
}

void check_cell(const Cell& cell) {
  check_required(cell);
  check_divides(cell, "model.heads", "model.dim");
  check_divides(cell, "model.kv_heads", "model.heads");
  check_position(cell);
  if (cell.find("train.batch_tokens") != nullptr) {
    if (cell.find("train.batch")->key_origin) {
      refuse(cell.origin({"train.batch_tokens"}), "give train.batch or train.batch_tokens, not both");
    }
    check_divides(cell, "train.length", "train.batch_tokens");
  }
}

std::string why_unsupported(const Cell& cell, int64_t length) {
  const int64_t rows = cell.integer("train.length");
  if (cell.value("position.encoding") != "learned" || length <= rows) return "";
  return fmt::format("a learned table has no row past position {}", rows - 1);
}

}  // namespace ropewalk
