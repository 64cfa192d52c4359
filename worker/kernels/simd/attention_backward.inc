// Attention's backward pass. It computes each tile's weights again from the saved logsumexp. A logit's
// gradient is called its slope here.

// HeadBackward is the backward pass of one head.
template <bool kPairs>
class HeadBackward {
 public:
  HeadBackward(const AttentionArrays& arrays, const AttentionGradients& gradients, int64_t batch,
               int64_t head)
      : arrays_(arrays),
        gradients_(gradients),
        batch_(batch),
        head_(head),
        terms_(arrays, batch, head),
        keys_(arrays, true, batch, head / (arrays.heads / arrays.kv_heads)),
        // Half of each square on the diagonal is wasted, which tells in a short sequence.
        block_(arrays.keys <= 4 * kQueryBlock ? kQueryBlock / 2 : kQueryBlock),
        next_(scratch(
            block_ * (3 * in_panels(arrays.size) + 2 * in_panels(arrays.value_size) + 2 * kKeyBlock + 3) +
            3 * kKeyBlock * kPanel)) {}

  void run() {
    std::fill_n(k_gradient_, gradients_.head_size, 0.0F);
    std::fill_n(scales_, kPanel, arrays_.scale);
    for (int64_t first = 0; first < arrays_.queries; first += block_) {
      const int64_t count = std::min(block_, arrays_.queries - first);
      const Matrix q = arrays_.q.of(batch_, head_).from(first, 0);
      take_queries(q, first, count);
      each_key_block(terms_, q, first, count, log_sums_,
                     [&](int64_t begin, int64_t end) HWY_ATTR { add_keys(first, count, begin, end); });
      for (int64_t at = 0; at < count; at += kPanel)
        unpack_panel(q_gradient_ + at * arrays_.size, arrays_.size, std::min(kPanel, count - at), scales_,
                     gradients_.q.of(batch_, head_).from(first + at, 0));
    }
  }

 private:
  float* take(int64_t count) { return std::exchange(next_, next_ + count); }

  void take_queries(Matrix q, int64_t first, int64_t count) {
    const Matrix upstream = gradients_.out.of(batch_, head_).from(first, 0);
    const Matrix out = arrays_.out.of(batch_, head_).from(first, 0);
    pack_panels<kPairs>(q.transposed(), arrays_.size, count, queries_);
    pack_panels<kPairs>(upstream.transposed(), arrays_.value_size, count, upstream_);
    pack_panels<kPairs>(q, count, arrays_.size, query_rows_);
    pack_panels<kPairs>(upstream, count, arrays_.value_size, upstream_rows_);
    std::fill_n(q_gradient_, block_ * arrays_.size, 0.0F);
    // Queries past the end get weights of 0.
    std::fill_n(log_sums_, block_, std::numeric_limits<float>::max());
    std::copy_n(arrays_.logsumexp + (batch_ * arrays_.heads + head_) * arrays_.queries + first, count,
                log_sums_);
    for (int64_t query = 0; query < block_; ++query)
      expected_[query] = query < count ? dot(upstream, out, query, arrays_.value_size) : 0;
  }

  void add_keys(int64_t first, int64_t count, int64_t begin, int64_t end) {
    const int64_t stride = words_of<kPairs>(block_);
    for (int64_t at = 0; at < count; at += kPanel) {
      const int64_t keys =
          std::max<int64_t>(std::min(end, terms_.end_of_keys_before(first + at + kPanel)) - begin, 0);
      float* weight_words = weights_ + words_of<kPairs>(at);
      float* slope_words = slopes_ + words_of<kPairs>(at);
      for (int64_t key = keys; key < end - begin; ++key) {
        std::fill_n(weight_words + key * stride, words_of<kPairs>(kPanel), 0.0F);
        std::fill_n(slope_words + key * stride, words_of<kPairs>(kPanel), 0.0F);
      }
      if (keys == 0) continue;
      // In fp32 the numbers are their own words.
      const Tile weights{kPairs ? wide_weights_ : weight_words, kPairs ? kPanel : stride, first + at, begin,
                         keys};
      Tile slopes = weights;
      slopes.data = kPairs ? wide_slopes_ : slope_words;
      keys_.multiply_keys(queries_ + at * words_of<kPairs>(arrays_.size), weights);
      keys_.multiply_values(upstream_ + at * words_of<kPairs>(arrays_.value_size), slopes);
      to_weights_and_slopes(weights, slopes, at, weight_words);
      terms_.add_gradients(slopes, gradients_);
      if (arrays_.cap > 0) {
        slopes.each_vector([&](int64_t key, int64_t lane, float* place) HWY_ATTR {
          store(hn::Mul(load(place), load(cap_slopes_ + key * kPanel + lane)), place);
        });
      }
      if constexpr (kPairs) {
        pack_rows<true>({slopes.data, kPanel}, keys, kPanel, slope_words, stride);
        pack_panels<true>({slope_words, 2 * stride, 1, true}, keys, kPanel, slopes.data);
      }
      keys_.add_weighted(slopes, q_gradient_ + at * arrays_.size);
    }
    const auto add_over_queries = [&](const float* words, const float* rows, int64_t size,
                                      float* sums) HWY_ATTR {
      for (int64_t at = 0; at < size; at += kPanel) {
        const Matrix own{sums + begin * in_panels(size) + at, in_panels(size)};
        multiply_panel<kPairs>({{words, stride, 1},
                                rows + at * words_of<kPairs>(count),
                                own,
                                own,
                                end - begin,
                                words_of<kPairs>(count)});
      }
    };
    add_over_queries(slopes_, query_rows_, arrays_.size, k_gradient_);
    add_over_queries(weights_, upstream_rows_, arrays_.value_size,
                     k_gradient_ + arrays_.keys * in_panels(arrays_.size));
  }

  // Turns the products of one panel of queries into words of weights, and the weights' gradients into slopes.
  void to_weights_and_slopes(const Tile& products, const Tile& slopes, int64_t query, float* words) {
    const Vector factor = all(terms_.to_logits(products, cap_slopes_));
    const Vector log_sums[] = {load(log_sums_ + query), load(log_sums_ + query + kLanes)};
    const Vector expected[] = {load(expected_ + query), load(expected_ + query + kLanes)};
    const int64_t stride = products.stride;
    const int64_t word_stride = words_of<kPairs>(block_);
    const float* product = products.data;
    float* slope = slopes.data;
    for (int64_t key = products.keys; key > 0;
         --key, product += stride, slope += stride, words += word_stride) {
      const Vector left = exp_of<kPairs>(hn::MulSub(load(product), factor, log_sums[0]));
      const Vector right = exp_of<kPairs>(hn::MulSub(load(product + kLanes), factor, log_sums[1]));
      store(hn::Mul(left, hn::Sub(load(slope), expected[0])), slope);
      store(hn::Mul(right, hn::Sub(load(slope + kLanes), expected[1])), slope + kLanes);
      store(kPairs ? narrowed(left, right) : left, words);
      if (!kPairs) store(right, words + kLanes);
    }
  }

  const AttentionArrays& arrays_;
  const AttentionGradients& gradients_;
  int64_t batch_;
  int64_t head_;
  HeadTerms terms_;
  PackedKeys<kPairs> keys_;
  int64_t block_;
  float* next_;
  // The gradients of the values follow those of the keys. Both are [key][size, in whole panels].
  float* k_gradient_ = gradients_.by_head + (batch_ * arrays_.heads + head_) * gradients_.head_size;
  // These are the queries, the output's gradient and the queries' gradient, in panels of queries.
  float* queries_ = take(block_ * words_of<kPairs>(arrays_.size));
  float* upstream_ = take(block_ * words_of<kPairs>(arrays_.value_size));
  float* q_gradient_ = take(block_ * arrays_.size);
  // These are the first two again, in panels of their channels.
  float* query_rows_ = take(words_of<kPairs>(block_) * in_panels(arrays_.size));
  float* upstream_rows_ = take(words_of<kPairs>(block_) * in_panels(arrays_.value_size));
  // These are [key][word of queries].
  float* weights_ = take(kKeyBlock * words_of<kPairs>(block_));
  float* slopes_ = take(kKeyBlock * words_of<kPairs>(block_));
  // These have a value for each query. `expected_` is the weighted mean of its weights' gradients.
  float* log_sums_ = take(block_);
  float* expected_ = take(block_);
  float* scales_ = take(block_);
  // These are [key][kPanel], in fp32.
  float* wide_weights_ = take(kKeyBlock * kPanel);
  float* wide_slopes_ = take(kKeyBlock * kPanel);
  float* cap_slopes_ = take(kKeyBlock * kPanel);
};

inline void attend_backward(const AttentionArrays& arrays, const AttentionGradients& gradients, int64_t batch,
                            int64_t head) {
  arrays.in_bf16 ? HeadBackward<true>(arrays, gradients, batch, head).run()
                 : HeadBackward<false>(arrays, gradients, batch, head).run();
}

// Each head has had sums of its own, so the result doesn't depend on the threads.
inline void sum_heads(const AttentionArrays& arrays, const AttentionGradients& gradients, int64_t batch,
                      int64_t kv_head) {
  const int64_t group = arrays.heads / arrays.kv_heads;
  const auto sum = [&](const float* from, int64_t size, float gain, Matrix to) HWY_ATTR {
    with_type(to.is_bf16, [&]<typename Value>(Value) HWY_ATTR {
      for (int64_t key = 0; key < arrays.keys; ++key) {
        by_vectors(size, [&](int64_t at, int64_t count) HWY_ATTR {
          Vector total = all(0);
          for (int64_t head = 0; head < group; ++head)
            total = hn::Add(total, load(from + head * gradients.head_size + key * in_panels(size) + at));
          store(hn::Mul(total, all(gain)), to.row<Value>(key) + at, count);
        });
      }
    });
  };
  const float* first = gradients.by_head + (batch * arrays.heads + kv_head * group) * gradients.head_size;
  sum(first, arrays.size, arrays.scale, gradients.k.of(batch, kv_head));
  sum(first + arrays.keys * in_panels(arrays.size), arrays.value_size, 1, gradients.v.of(batch, kv_head));
}
