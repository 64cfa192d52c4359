// The kernels of a step of decoding, which has few rows. Packing the large operand would cost more than using
// it, so these read it once, where it lies.

// Computes c[kRows, kColumns] of a Product whose b is contiguous along the depth. `a` has its rows as words,
// each filled up with zeros to whole vectors.
template <bool kPairs, typename Value, int kRows, int kColumns>
HWY_INLINE void dot_tile(const Product& product, Words a, int64_t row, int64_t column) {
  const Value* b = product.b.transposed().row<Value>(column);
  const int64_t b_stride = product.b.column_stride;
  Vector sums[kRows * kColumns];
#pragma GCC unroll 16
  for (int at = 0; at < kRows * kColumns; ++at) sums[at] = all(0);
  by_words<kPairs>(product.depth, [&](int64_t step, int64_t count) HWY_ATTR {
#pragma GCC unroll 4
    for (int across = 0; across < kColumns; ++across) {
      const Vector right = load_words<kPairs>(b + across * b_stride + step, count);
      if (row == 0) hwy::Prefetch(b + (across + kColumns) * b_stride + step);
#pragma GCC unroll 4
      for (int down = 0; down < kRows; ++down) {
        Vector& sum = sums[down * kColumns + across];
        sum = add_products<kPairs>(load(a.data + (row + down) * a.row_stride + words_of<kPairs>(step)), right,
                                   sum);
      }
    }
  });
#pragma GCC unroll 4
  for (int down = 0; down < kRows; ++down) {
    float results[kColumns];
#pragma GCC unroll 4
    for (int across = 0; across < kColumns; ++across) {
      results[across] = hn::ReduceSum(kFloats, sums[down * kColumns + across]);
      if (product.addend.data != nullptr)
        results[across] += product.addend.row<float>(row + down)[column + across];
    }
    with_type(product.c.is_bf16, [&]<typename Result>(Result) HWY_ATTR {
      for (int across = 0; across < kColumns; ++across)
        product.c.row<Result>(row + down)[column + across] = hwy::ConvertScalarTo<Result>(results[across]);
    });
  }
}

template <bool kPairs, typename Value, int kColumns>
HWY_NOINLINE void dot_columns(const Product& product, Words a, int64_t column) {
  constexpr int kRows = kTileRows / 2;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows)
    dot_tile<kPairs, Value, kRows, kColumns>(product, a, row, column);
  for (; row < product.rows; ++row) dot_tile<kPairs, Value, 1, kColumns>(product, a, row, column);
}

template <bool kPairs>
void multiply_few_rows_in(const Product& product) {
  const int64_t stride = in_panels(words_of<kPairs>(product.depth));
  float* rows = scratch(product.rows * stride);
  std::fill_n(rows, product.rows * stride, 0.0F);
  pack_rows<kPairs>(product.a, product.rows, product.depth, rows, stride);
  with_type(product.b.is_bf16, [&]<typename Value>(Value) HWY_ATTR {
    int64_t column = 0;
    for (; column + 4 <= product.columns; column += 4)
      dot_columns<kPairs, Value, 4>(product, {rows, stride, 1}, column);
    for (; column < product.columns; ++column)
      dot_columns<kPairs, Value, 1>(product, {rows, stride, 1}, column);
  });
}

inline void multiply_few_rows(const Product& product) {
  (product.in_bf16 ? multiply_few_rows_in<true> : multiply_few_rows_in<false>)(product);
}

inline void attend_one_query(const OneQuery& query) {
  thread_local std::vector<float> weights;
  weights.resize(query.heads * query.keys);
  const Matrix all_weights{weights.data(), query.keys};
  multiply_few_rows({{query.q, query.size},
                     {query.k, 1, query.size},
                     all_weights,
                     {},
                     query.heads,
                     query.keys,
                     query.size});
  for (int64_t head = 0; head < query.heads; ++head) {
    float* own = &weights[head * query.keys];
    scaled_exp(own, query.keys, log_sum_exp(own, query.keys), 1, own);
  }
  const Matrix out{query.out, query.size};
  if (query.size % kPanel != 0)
    return multiply({all_weights, {query.v, query.size}, out, {}, query.heads, query.size, query.keys});
  // A block of values stays in the first-level cache for all of its panels.
  constexpr int64_t kKeys = 64;
  for (int64_t first = 0; first < query.keys; first += kKeys) {
    for (int64_t at = 0; at < query.size; at += kPanel) {
      multiply_panel<false>({{&weights[first], query.keys, 1},
                             query.v + first * query.size + at,
                             out.from(0, at),
                             first > 0 ? out.from(0, at) : Matrix{},
                             query.heads,
                             std::min(kKeys, query.keys - first),
                             query.size});
    }
  }
}
