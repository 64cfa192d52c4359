#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <map>

#include "schema/rope_scaling.h"
#include "worker/position/encoding.h"

namespace ropewalk {
namespace {

// Turns the token in each place by the angles of a position. The tables and the rotation stay in fp32.
class Rotation {
 public:
  Rotation() = default;
  Rotation(const Tensor& positions, const RopeSpectrum& spectrum, bool is_adjacent, at::Device device)
      : pair_axis_(is_adjacent ? -1 : -2) {
    const Tensor angles = angle_table(positions, spectrum.frequencies);
    const Tensor cos = (angles.cos() * spectrum.attention_factor).to(device, at::kFloat);
    const Tensor sin = (angles.sin() * spectrum.attention_factor).to(device, at::kFloat);
    cos_ = at::stack({cos, cos}, pair_axis_);
    signed_sin_ = at::stack({-sin, sin}, pair_axis_);
  }

  Tensor operator()(const Tensor& x) const {
    const int64_t size = cos_.size(1) * cos_.size(2);
    const Tensor pairs = x.slice(3, 0, size).to(at::kFloat).unflatten(3, cos_.sizes().slice(1));
    const Tensor turned =
        (pairs * cos_).addcmul(pairs.flip(pair_axis_), signed_sin_).flatten(3).to(x.scalar_type());
    return size == x.size(3) ? turned : at::cat({turned, x.slice(3, size)}, 3);
  }

 private:
  int64_t pair_axis_ = 0;
  Tensor cos_;
  Tensor signed_sin_;
};

// `half` pairs slots as transformers' Llama does, and `adjacent` as Meta's code and GPT-J do.
class Rope : public PositionEncoding {
 public:
  explicit Rope(const EncodingSetup& setup)
      : settings_(setup.settings),
        shape_(setup.shape),
        device_(setup.device),
        treatment_(settings_.word("extend.attention")) {}

  void apply(int64_t layer, const Tensor& input, Attention& attention) const override {
    if (treatment_ == "sinks") {
      attention.block_bias = [window = settings_.integer("extend.window"),
                              sinks = settings_.integer("extend.sinks")](const AttentionBlock& block) {
        return at::where((block.distances() < window) | (block.key_positions() < sinks), 0.0, -INFINITY);
      };
    }
    if (shape_.layer_kinds[layer] == 'N') return;
    const Tables& tables = tables_for(shape_.layer_kinds[layer] == 'L', input.size(1));
    if (treatment_ != "full") {
      attention.near = settings_.integer("extend.window");
      attention.far_q = tables.far_queries(attention.q);
      attention.far_k = tables.far_keys(attention.k);
    }
    attention.q = tables.near(attention.q);
    attention.k = tables.near(attention.k);
  }

 private:
  struct Tables {
    Rotation near, far_queries, far_keys;
  };

  // Where queries and keys count as standing when they are a window or more apart.
  std::pair<Tensor, Tensor> far_positions(const Tensor& at) const {
    const double window = settings_.number("extend.window");
    if (treatment_ == "rerope") {
      const double leak = settings_.number("extend.leak");
      const double pace = leak > 0 ? 1 / leak : 0;
      return {window + (at - window) * pace, at * pace};
    }
    if (treatment_ == "self_extend") {
      const double group = settings_.number("extend.group");
      return {(at / group).floor() + (window - window / group), (at / group).floor()};
    }
    // As in a cache that holds only the sinks and the window, numbered by slot.
    return {at.clamp_max(settings_.number("extend.sinks") + window - 1), at};
  }

  // By length, because dynamic scalings depend on it.
  const Tables& tables_for(bool is_local, int64_t length) const {
    const auto [entry, is_new] = tables_.try_emplace({is_local, length});
    Tables& tables = entry->second;
    if (!is_new) return tables;
    const RopeSpectrum spectrum =
        rope_spectrum(shape_.head_dim, layer_rope_settings(settings_, is_local), length);
    const auto rotation = [&](const Tensor& positions) {
      return Rotation(positions, spectrum, settings_.word("position.pairing") == "adjacent", device_);
    };
    tables.near = rotation(positions_below(length));
    if (treatment_ != "full") {
      const auto [queries, keys] = far_positions(positions_below(length));
      tables.far_queries = rotation(queries);
      tables.far_keys = rotation(keys);
    }
    return tables;
  }

  Settings settings_;
  ModelShape shape_;
  at::Device device_;
  std::string treatment_;
  mutable std::map<std::pair<bool, int64_t>, Tables> tables_;
};

}  // namespace

std::unique_ptr<PositionEncoding> make_rope(const EncodingSetup& setup) {
  return std::make_unique<Rope>(setup);
}

}  // namespace ropewalk
