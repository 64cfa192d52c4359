// Attention's forward pass, a tile at a time, in memory that doesn't grow with the square of the length.

// PackedKeys is one key head, laid out for the products that it takes part in. The forward pass sums over the
// positions of the values, and the backward pass over those of the keys.
template <bool kPairs>
class PackedKeys {
 public:
  PackedKeys(const AttentionArrays& arrays, bool is_backward, int64_t batch, int64_t kv_head)
      : arrays_(arrays),
        is_backward_(is_backward),
        data_(arrays.packed + (batch * arrays.kv_heads + kv_head) * arrays.packed_size) {}

  int64_t size() const {
    return values_at() + (is_backward_ ? arrays_.keys * words_of<kPairs>(arrays_.value_size) : 0);
  }

  void pack(Matrix k, Matrix v) const {
    pack_panels<kPairs>(is_backward_ ? k : v, arrays_.keys, summed_size(), data_);
    pack_rows<kPairs>(k, arrays_.keys, arrays_.size, data_ + keys_at(), words_of<kPairs>(arrays_.size));
    if (is_backward_)
      pack_rows<kPairs>(v, arrays_.keys, arrays_.value_size, data_ + values_at(),
                        words_of<kPairs>(arrays_.value_size));
  }

  // These fill `tile` with the products of its keys, or of its values, and a panel of queries.
  void multiply_keys(const float* panel, const Tile& tile) const {
    multiply_rows(keys_at(), arrays_.size, panel, tile);
  }
  void multiply_values(const float* panel, const Tile& tile) const {
    multiply_rows(values_at(), arrays_.value_size, panel, tile);
  }

  // Adds the weighted sums over the keys of `weights`, which holds words, to `sums` [d][kPanel].
  void add_weighted(const Tile& weights, float* sums) const {
    for (int64_t at = 0; at < summed_size(); at += kPanel) {
      const Matrix own{sums + at * kPanel, kPanel};
      multiply_panel<kPairs>(
          {{data_ + at * words_of<kPairs>(arrays_.keys) + words_of<kPairs>(weights.key) * kPanel, 1, kPanel},
           weights.data,
           own,
           own,
           std::min(kPanel, summed_size() - at),
           words_of<kPairs>(weights.keys),
           weights.stride});
    }
  }

 private:
  int64_t summed_size() const { return is_backward_ ? arrays_.size : arrays_.value_size; }
  int64_t keys_at() const { return in_panels(summed_size()) * words_of<kPairs>(arrays_.keys); }
  int64_t values_at() const { return keys_at() + arrays_.keys * words_of<kPairs>(arrays_.size); }

  void multiply_rows(int64_t offset, int64_t size, const float* panel, const Tile& tile) const {
    const int64_t words = words_of<kPairs>(size);
    multiply_panel<kPairs>({{data_ + offset + tile.key * words, words, 1},
                            panel,
                            {tile.data, tile.stride},
                            {},
                            tile.keys,
                            words});
  }

  const AttentionArrays& arrays_;
  bool is_backward_;
  float* data_;
};

inline int64_t packed_size(const AttentionArrays& arrays, bool is_backward) {
  return in_panels(arrays.in_bf16 ? PackedKeys<true>(arrays, is_backward, 0, 0).size()
                                  : PackedKeys<false>(arrays, is_backward, 0, 0).size());
}

inline void pack_keys(const AttentionArrays& arrays, bool is_backward, int64_t batch, int64_t kv_head) {
  const Matrix k = arrays.k.of(batch, kv_head);
  const Matrix v = arrays.v.of(batch, kv_head);
  arrays.in_bf16 ? PackedKeys<true>(arrays, is_backward, batch, kv_head).pack(k, v)
                 : PackedKeys<false>(arrays, is_backward, batch, kv_head).pack(k, v);
}

// Turns a tile of logits, less their `factor`, into words of weights, in place. It rescales what earlier keys
// gave to the new maximum.
template <bool kPairs>
void softmax_step(const Tile& tile, float factor, float* row_max, float* sums, float* mixed, int64_t size) {
  float* logits = tile.data;
  const int64_t keys = tile.keys;
  // An odd key's partner gets no weight.
  std::fill_n(logits + keys * kPanel, keys % 2 * kPanel, -INFINITY);
  for (const int64_t lane : {int64_t{0}, kLanes}) {
    Vector even_top = all(-INFINITY);
    Vector odd_top = even_top;
    for (int64_t key = 0; key < keys; key += 2) {
      even_top = hn::Max(even_top, load(logits + key * kPanel + lane));
      odd_top = hn::Max(odd_top, load(logits + (key + 1) * kPanel + lane));
    }
    const Vector top = hn::Max(hn::Mul(hn::Max(even_top, odd_top), all(factor)), load(row_max + lane));
    Vector sum = all(0);
    for (int64_t key = 0; key < keys; key += 2) {
      float* place = logits + key * kPanel + lane;
      const Vector even = exp_of<kPairs>(hn::MulSub(load(place), all(factor), top));
      const Vector odd = exp_of<kPairs>(hn::MulSub(load(place + kPanel), all(factor), top));
      sum = hn::Add(sum, hn::Add(even, odd));
      if constexpr (kPairs) {
        store(paired(even, odd), logits + key / 2 * kPanel + lane);
      } else {
        store(even, place);
        store(odd, place + kPanel);
      }
    }
    const Vector shrink = exp_of(hn::Sub(load(row_max + lane), top));
    store(top, row_max + lane);
    store(hn::MulAdd(load(sums + lane), shrink, sum), sums + lane);
    if (hn::AllTrue(kFloats, hn::Eq(shrink, all(1)))) continue;
    for (int64_t at = lane; at < size * kPanel; at += kPanel)
      store(hn::Mul(load(mixed + at), shrink), mixed + at);
  }
}

// Calls visit(begin, end) for each block of keys that `count` queries from `first` on can reach. They are
// visited from near to far, so that `row_max` is known early.
template <typename Visit>
HWY_INLINE void each_key_block(const HeadTerms& terms, Matrix queries, int64_t first, int64_t count,
                               const float* row_max, const Visit& visit) {
  const float largest_product = terms.largest_product(queries, count);
  const int64_t first_key = terms.first_key_for(first);
  for (int64_t end = terms.end_of_keys_before(first + count); end > first_key;) {
    if (terms.is_out_of_reach(first, count, end, largest_product, row_max)) return;
    const int64_t begin = std::max((end + 1) / 2 * 2 - kKeyBlock, first_key);
    visit(begin, end);
    end = begin;
  }
}

template <bool kPairs>
void attend_in(const AttentionArrays& arrays, int64_t batch, int64_t head, int64_t first) {
  const HeadTerms terms(arrays, batch, head);
  const PackedKeys<kPairs> keys(arrays, false, batch, head / (arrays.heads / arrays.kv_heads));
  const int64_t words = words_of<kPairs>(arrays.size);
  const int64_t size = arrays.value_size;
  const int64_t count = std::min(kQueryBlock, arrays.queries - first);
  float* queries = scratch(kQueryBlock * (words + size + 2) + kKeyBlock * kPanel);
  float* mixed = queries + kQueryBlock * words;
  float* sums = mixed + kQueryBlock * size;
  float* row_max = sums + kQueryBlock;
  float* logits = row_max + kQueryBlock;
  const Matrix q = arrays.q.of(batch, head).from(first, 0);
  pack_panels<kPairs>(q.transposed(), arrays.size, count, queries);
  std::fill(mixed, row_max, 0.0F);
  std::fill(row_max, logits, std::numeric_limits<float>::lowest());
  each_key_block(terms, q, first, count, row_max, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t at = 0; at < count; at += kPanel) {
      const int64_t key = std::max(begin, terms.first_key_for(first + at));
      const Tile tile{logits, kPanel, first + at, key,
                      std::min(end, terms.end_of_keys_before(first + at + kPanel)) - key};
      if (tile.keys <= 0) continue;
      keys.multiply_keys(queries + at * words, tile);
      softmax_step<kPairs>(tile, terms.to_logits(tile), row_max + at, sums + at, mixed + at * size, size);
      keys.add_weighted(tile, mixed + at * size);
    }
  });
  float* logsumexp = arrays.logsumexp + (batch * arrays.heads + head) * arrays.queries + first;
  for (int64_t at = 0; at < count; ++at) logsumexp[at] = row_max[at] + std::log(sums[at]);
  for (int64_t at = 0; at < kQueryBlock; at += kLanes) store(hn::Div(all(1), load(sums + at)), sums + at);
  for (int64_t at = 0; at < count; at += kPanel)
    unpack_panel(mixed + at * size, size, std::min(kPanel, count - at), sums + at,
                 arrays.out.of(batch, head).from(first + at, 0));
}

inline void attend(const AttentionArrays& arrays, int64_t batch, int64_t head, int64_t first) {
  (arrays.in_bf16 ? attend_in<true> : attend_in<false>)(arrays, batch, head, first);
}
