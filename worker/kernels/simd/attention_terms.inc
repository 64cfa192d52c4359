// What attention adds to a tile of products, and the gradients of that. Logits are held as [key][query]. So a
// softmax runs down the lanes with no sum across them, and one key's biases for neighbouring queries lie side
// by side in a table by distance.

// A block has as many keys as leave a panel's logits in the first-level cache.
constexpr int64_t kKeyBlock = kLanes > 8 ? 96 : 192;

// Returns the dot product of one row of two matrices of the same type.
inline float dot(Matrix one, Matrix other, int64_t row, int64_t size) {
  Vector sum = all(0);
  with_type(one.is_bf16, [&]<typename Value>(Value) HWY_ATTR {
    by_vectors(size, [&](int64_t at, int64_t count) HWY_ATTR {
      sum = hn::MulAdd(load(one.row<Value>(row) + at, count), load(other.row<Value>(row) + at, count), sum);
    });
  });
  return hn::ReduceSum(kFloats, sum);
}

// Tile holds a number for each of `keys` keys from `key` on, and each of kPanel queries from `query` on.
struct Tile {
  float* data;
  int64_t stride;
  int64_t query, key, keys;

  // Calls step(key, lane, place) for each vector. Both count from the tile's corner.
  template <typename Step>
  HWY_INLINE void each_vector(const Step& step, int64_t first = 0) const {
    float* row = data + first * stride;
    for (int64_t at = first, last = keys, gap = stride; at < last; ++at, row += gap) {
      step(at, 0, row);
      step(at, kLanes, row + kLanes);
    }
  }
};

// HeadTerms knows which keys the queries of one head of one sequence see, and with what bias.
class HeadTerms {
 public:
  HeadTerms(const AttentionArrays& arrays, int64_t batch, int64_t head)
      : arrays_(arrays),
        head_(head),
        number_(batch * arrays.heads + head),
        gate_sums_(arrays.gate_sums == nullptr ? nullptr : arrays.gate_sums + number_ * arrays.keys) {}

  // Keys are taken in pairs, so the first is even.
  int64_t first_key_for(int64_t query) const {
    return std::max<int64_t>(query + arrays_.lead - arrays_.window + 1, 0) / 2 * 2;
  }
  // Returns the end of the keys that the queries before `query` see.
  int64_t end_of_keys_before(int64_t query) const { return std::min(query + arrays_.lead, arrays_.keys); }

  // Returns a bound on the scaled product of these queries with any key, or 0 if no keys are to be skipped.
  float largest_product(Matrix queries, int64_t count) const {
    if (arrays_.longest_keys == nullptr) return 0;
    float largest = 0;
    for (int64_t query = 0; query < count; ++query)
      largest = std::max(largest, dot(queries, queries, query, arrays_.size));
    return std::sqrt(largest) * arrays_.scale *
           arrays_.longest_keys[number_ / (arrays_.heads / arrays_.kv_heads)];
  }

  // Says whether every key before `end` would get a weight of exactly 0 from the `count` queries from `query`
  // on. `row_max` holds each one's largest logit, or more.
  bool is_out_of_reach(int64_t query, int64_t count, int64_t end, float largest_product,
                       const float* row_max) const {
    const int64_t distance = query + arrays_.lead - end + 1;
    if (arrays_.longest_keys == nullptr || distance <= 0) return false;
    float ceiling = largest_product;
    if (arrays_.bias != nullptr) ceiling += arrays_.bias_ceiling[head_ * arrays_.bias_stride + distance];
    if (gate_sums_ != nullptr) ceiling += gate_between(query + arrays_.lead, end - 1);
    return ceiling < *std::min_element(row_max, row_max + count) + kNegligible;
  }

  // Turns a tile of products into logits, but for a positive factor, which it returns. Under a cap, it writes
  // the cap's derivatives to `cap_slopes` [key][kPanel], unless that is null.
  float to_logits(const Tile& tile, float* cap_slopes = nullptr) const {
    float factor = arrays_.scale;
    if (const float cap = arrays_.cap; cap > 0) {
      const Vector gain = all(std::exchange(factor, 1) / cap);
      tile.each_vector([=](int64_t key, int64_t lane, float* place) HWY_ATTR {
        const Vector squashed = tanh_of(hn::Mul(load(place), gain));
        store(hn::Mul(squashed, all(cap)), place);
        if (cap_slopes != nullptr)
          store(hn::NegMulAdd(squashed, squashed, all(1)), cap_slopes + key * kPanel + lane);
      });
    }
    const auto add = [&](const auto& term) HWY_ATTR {
      const Vector gain = all(std::exchange(factor, 1));
      tile.each_vector([=](int64_t key, int64_t lane, float* place)
                           HWY_ATTR { store(hn::MulAdd(load(place), gain, term(key, lane)), place); });
    };
    if (arrays_.bias != nullptr) {
      const float* bias = arrays_.bias + head_ * arrays_.bias_stride + distance_of(tile);
      add([=](int64_t key, int64_t lane) HWY_ATTR { return load(bias + lane - key); });
    }
    if (gate_sums_ != nullptr) {
      // The sums are centred before they are rounded. Far into a text, fp32 couldn't tell neighbours apart.
      const int64_t centre = tile.query + arrays_.lead;
      HWY_ALIGN float of_queries[kPanel] = {};
      for (int64_t lane = 0; lane < std::min(kPanel, arrays_.keys - centre); ++lane)
        of_queries[lane] = gate_between(centre + lane, centre);
      add([&, own = gate_sums_[centre], of_keys = gate_sums_ + tile.key](int64_t key, int64_t lane) HWY_ATTR {
        return hn::Add(load(of_queries + lane), all(static_cast<float>(own - of_keys[key])));
      });
    }
    each_piece(tile, [&](const Piece& piece) HWY_ATTR {
      add([piece](int64_t key, int64_t lane) HWY_ATTR {
        const Vector input = piece.input(key, lane);
        return hn::IfThenElseZero(piece.is_active(input),
                                  hn::MulAdd(input, all(piece.slope), all(piece.intercept)));
      });
    });
    hide_unseen_keys(tile);
    return factor;
  }

  // Adds the terms' gradients, given a tile of those of the logits.
  void add_gradients(const Tile& tile, const AttentionGradients& gradients) const {
    const int64_t row = number_ * gradients.stride + kPadding;
    const auto add_to = [](float* sums, Vector more) HWY_ATTR { store(hn::Add(load(sums), more), sums); };
    if (gradients.bias != nullptr) {
      float* sums = gradients.bias + row + distance_of(tile);
      tile.each_vector([=](int64_t key, int64_t lane, float* place)
                           HWY_ATTR { add_to(sums + lane - key, load(place)); });
    }
    if (gradients.gate_sums != nullptr) {
      float* sums = gradients.gate_sums + row;
      Vector left = all(0);
      Vector right = all(0);
      for (int64_t key = 0; key < tile.keys; ++key) {
        const float* place = tile.data + key * tile.stride;
        left = hn::Add(left, load(place));
        right = hn::Add(right, load(place + kLanes));
        sums[tile.key + key] -= hn::ReduceSum(kFloats, hn::Add(load(place), load(place + kLanes)));
      }
      add_to(sums + tile.query + arrays_.lead, left);
      add_to(sums + tile.query + arrays_.lead + kLanes, right);
    }
    if (gradients.curve_sums == nullptr) return;
    float* by_distance = gradients.curve_by_distance + row + distance_of(tile);
    float* by_query = gradients.curve_by_query + row + tile.query;
    // A vector that overlaps the last one stored would wait for that, so the inputs' gradients are summed
    // here first.
    HWY_ALIGN float of_inputs[kKeyBlock * kPanel];
    std::fill_n(of_inputs, tile.keys * kPanel, 0.0F);
    each_piece(tile, [&](const Piece& piece) HWY_ATTR {
      Vector sum = all(0);
      Vector moment = all(0);
      tile.each_vector([&](int64_t key, int64_t lane, float* place) HWY_ATTR {
        const Vector input = piece.input(key, lane);
        const Vector own = hn::IfThenElseZero(piece.is_active(input), load(place));
        sum = hn::Add(sum, own);
        moment = hn::MulAdd(own, input, moment);
        add_to(of_inputs + key * kPanel + lane, hn::Mul(own, all(piece.slope)));
      });
      for (uint64_t units = piece.units; units != 0; units &= units - 1) {
        float* sums = gradients.curve_sums + 2 * (number_ * arrays_.curve.units + std::countr_zero(units));
        sums[0] += hn::ReduceSum(kFloats, sum);
        sums[1] += hn::ReduceSum(kFloats, moment);
      }
    });
    const Piece whole = piece_of(tile);
    Tile{of_inputs, kPanel, 0, 0, tile.keys}.each_vector(
        [=](int64_t key, int64_t lane, float* place) HWY_ATTR {
          add_to(by_distance + lane - key, hn::Mul(load(place), load(whole.by_query + lane)));
          add_to(by_query + lane, hn::Mul(load(place), load(whole.by_distance + lane - key)));
        });
  }

 private:
  // Piece is slope x input + intercept, wherever weight x input + offset is positive. It stands for the units
  // of the curve whose bits are set in `units`.
  struct Piece {
    const float *by_distance, *by_query;
    float weight = 0, offset = 1, slope = 0, intercept = 0;
    uint64_t units = 0;

    HWY_INLINE Vector input(int64_t key, int64_t lane) const {
      return hn::Mul(load(by_distance + lane - key), load(by_query + lane));
    }
    HWY_INLINE hn::Mask<Floats> is_active(Vector input) const {
      // A NaN counts as active, so that it shows.
      return hn::Not(hn::Le(hn::MulAdd(input, all(weight), all(offset)), all(0)));
    }
  };

  // Returns the distance at the tile's corner.
  int64_t distance_of(const Tile& tile) const { return tile.query + arrays_.lead - tile.key; }
  float gate_between(int64_t later, int64_t earlier) const {
    return static_cast<float>(gate_sums_[later] - gate_sums_[earlier]);
  }
  Piece piece_of(const Tile& tile) const {
    return {arrays_.curve.by_distance + distance_of(tile), arrays_.curve.by_query + tile.query};
  }

  // Within a tile the input varies little, so most units are active everywhere or nowhere. The former make
  // one piece.
  template <typename Visit>
  HWY_INLINE void each_piece(const Tile& tile, const Visit& visit) const {
    const CurveArrays& curve = arrays_.curve;
    if (curve.units == 0) return;
    const auto at_distance = [&](int64_t distance) {
      return curve.by_distance[std::clamp<int64_t>(distance, 0, arrays_.keys - 1)];
    };
    const auto [least, most] = std::minmax_element(
        curve.by_query + tile.query, curve.by_query + std::min(tile.query + kPanel, arrays_.queries));
    const float low = at_distance(distance_of(tile) - tile.keys + 1) * *least;
    const float high = at_distance(distance_of(tile) + kPanel - 1) * *most;
    Piece linear = piece_of(tile);
    for (int64_t unit = 0; unit < curve.units; ++unit) {
      const float weight = curve.weights[unit];
      const float offset = curve.offsets[unit];
      const float gain = curve.gains[head_ * curve.units + unit];
      const bool is_idle_at_low = weight * low + offset <= 0;
      if (is_idle_at_low != (weight * high + offset <= 0)) {
        visit(Piece{linear.by_distance, linear.by_query, weight, offset, gain * weight, gain * offset,
                    uint64_t{1} << unit});
      } else if (!is_idle_at_low) {
        linear.slope += gain * weight;
        linear.intercept += gain * offset;
        linear.units |= uint64_t{1} << unit;
      }
    }
    visit(linear);
  }

  // Only the tile's first keys can be too far for a query, and only its last can lie in the future.
  void hide_unseen_keys(const Tile& tile) const {
    const hn::RebindToUnsigned<Floats> counts;
    const int64_t distance = distance_of(tile);
    const auto window = hn::Set(counts, arrays_.window);
    const auto hide = [=](int64_t key, int64_t lane, float* place) HWY_ATTR {
      // A negative distance wraps round to a large one.
      const auto is_seen = hn::Lt(hn::Iota(counts, static_cast<uint32_t>(distance + lane - key)), window);
      store(hn::IfThenElse(hn::RebindMask(kFloats, is_seen), load(place), all(-INFINITY)), place);
    };
    Tile far = tile;
    far.keys = std::min(tile.keys, distance + kPanel - arrays_.window);
    far.each_vector(hide);
    tile.each_vector(hide, std::max<int64_t>(distance + 1, 0));
  }

  const AttentionArrays& arrays_;
  int64_t head_;
  // This counts the heads of all sequences.
  int64_t number_;
  const double* gate_sums_;
};
