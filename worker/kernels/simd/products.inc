// Matrix products, from tiles of kTileRows rows by 2 vectors that stay in registers.

// Narrower vectors have half as many registers.
constexpr int64_t kTileRows = kLanes > 8 ? 8 : 6;

// Words is a strided view of a product's left operand.
struct Words {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Adds the products of the words of `a` and `b` to `sum`, lane by lane.
template <bool kPairs>
HWY_INLINE Vector add_products(Vector a, Vector b, Vector sum) {
  if constexpr (kPairs) {
    Vector rest = all(0);
    sum = hn::ReorderWidenMulAccumulate(kFloats, hn::BitCast(kHalves, a), hn::BitCast(kHalves, b), sum, rest);
    return hn::RearrangeToOddPlusEven(sum, rest);
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

// PanelProduct describes c[rows, kPanel] = a[rows, words] x b[words, kPanel] + addend, as Product does.
struct PanelProduct {
  Words a;
  const float* b;
  Matrix c, addend;
  int64_t rows, words;
  int64_t b_stride = kPanel;
};

template <bool kPairs, int kRows>
HWY_INLINE void multiply_tile(const PanelProduct& product, int64_t first) {
  Vector left[kRows];
  Vector right[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) left[row] = right[row] = all(0);
  const auto [words, row_stride, column_stride] = product.a;
  const float* a = words + first * row_stride;
  const float* b = product.b;
  const int64_t b_stride = product.b_stride;
  for (int64_t step = product.words; step > 0; --step, a += column_stride, b += b_stride) {
    const Vector b_left = load(b);
    const Vector b_right = load(b + kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      float word = 0;
      hwy::CopyBytes<sizeof(word)>(a + row * row_stride, &word);
      left[row] = add_products<kPairs>(all(word), b_left, left[row]);
      right[row] = add_products<kPairs>(all(word), b_right, right[row]);
    }
  }
  // The addend comes last. One at a time, the many small terms of far keys would be lost against it.
  if (const Matrix addend = product.addend; addend.data != nullptr) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      left[row] = hn::Add(left[row], load(addend.row<float>(first + row)));
      right[row] = hn::Add(right[row], load(addend.row<float>(first + row) + kLanes));
    }
  }
  if (const Matrix c = product.c; c.is_bf16) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row)
      hn::StoreU(hn::OrderedDemote2To(kHalves, left[row], right[row]), kHalves,
                 c.row<hwy::bfloat16_t>(first + row));
  } else {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      store(left[row], c.row<float>(first + row));
      store(right[row], c.row<float>(first + row) + kLanes);
    }
  }
}

template <bool kPairs>
HWY_NOINLINE void multiply_panel(const PanelProduct& product) {
  int64_t row = 0;
  // A tile of fewer than 4 rows waits on its own sums, so the last 8 are never split into 6 and 2.
  for (; row + kTileRows <= product.rows && (kTileRows == 8 || row + 8 != product.rows); row += kTileRows)
    multiply_tile<kPairs, kTileRows>(product, row);
  for (; row + 4 <= product.rows; row += 4) multiply_tile<kPairs, 4>(product, row);
  for (; row + 2 <= product.rows; row += 2) multiply_tile<kPairs, 2>(product, row);
  if (row < product.rows) multiply_tile<kPairs, 1>(product, row);
}

// Multiplies at most kPanel rows of words, which stay in the first-level cache, by a block of panels.
// `product` has the first panel, and `columns` counts the whole block's.
template <bool kPairs>
void multiply_strip(PanelProduct product, int64_t columns) {
  const int64_t rows = product.rows;
  // While one panel is multiplied, a share of the next strip is fetched.
  const int64_t share =
      product.a.column_stride == 1 ? (product.words - 1) / (in_panels(columns) / kPanel) + 1 : 0;
  for (int64_t fetched = 0, wanted = share; columns >= kPanel; columns -= kPanel, wanted += share) {
    for (; fetched < std::min(wanted, product.words); fetched += 16) {
      for (int64_t row = rows; row < 2 * rows; ++row)
        hwy::Prefetch(product.a.data + row * product.a.row_stride + fetched);
    }
    for (int64_t row = rows; row < 2 * rows; ++row)
      hwy::Prefetch(static_cast<const char*>(product.c.from(row, 0).data));
    multiply_panel<kPairs>(product);
    product.b += kPanel * product.words;
    product.c = product.c.from(0, kPanel);
    product.addend = product.addend.from(0, kPanel);
  }
  if (columns == 0) return;
  HWY_ALIGN float edge[kPanel * kPanel];
  multiply_panel<kPairs>({product.a, product.b, {edge, kPanel}, {}, rows, product.words});
  with_type(product.c.is_bf16, [&]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      by_vectors(columns, [&](int64_t at, int64_t count) HWY_ATTR {
        const Vector addend =
            product.addend.data == nullptr ? all(0) : load(product.addend.row<float>(row) + at, count);
        store(hn::Add(load(edge + row * kPanel + at), addend), product.c.row<Value>(row) + at, count);
      });
    }
  });
}

// A transposed left operand is packed this many rows at a time, so that whole cache lines of it are used.
constexpr int64_t kPackedRows = 128;

// Multiplies by a block of b that is packed already, and stays in the second-level cache.
template <bool kPairs>
void multiply_block(const Product& block, const float* packed_b, float* packed_a) {
  const Matrix a = block.a;
  const int64_t words = words_of<kPairs>(block.depth);
  const bool is_transposed = a.column_stride != 1;
  const bool is_ready = a.is_bf16 == kPairs && (!kPairs || (block.depth | a.row_stride) % 2 == 0);
  const int64_t strip_rows = is_transposed ? kPanel : kTileRows;
  for (int64_t row = 0; row < block.rows; row += strip_rows) {
    const int64_t rows = std::min(strip_rows, block.rows - row);
    Words strip{packed_a, words, 1};
    if (is_transposed) {
      if (row % kPackedRows == 0)
        pack_panels<kPairs>(a.from(row, 0).transposed(), block.depth, std::min(kPackedRows, block.rows - row),
                            packed_a);
      strip = {packed_a + row % kPackedRows * words, 1, kPanel};
    } else if (is_ready) {
      strip = {static_cast<const float*>(a.from(row, 0).data), words_of<kPairs>(a.row_stride), 1};
    } else {
      pack_rows<kPairs>(a.from(row, 0), rows, block.depth, packed_a, words);
    }
    multiply_strip<kPairs>({strip, packed_b, block.c.from(row, 0), block.addend.from(row, 0), rows, words},
                           block.columns);
  }
}

template <bool kPairs>
void multiply_in(const Product& product) {
  constexpr int64_t kBlockWords = 64 << 10;
  const auto even_share = [](int64_t total, int64_t most) {
    return (total - 1) / ((total - 1) / most + 1) + 1;
  };
  const int64_t block_words =
      even_share(words_of<kPairs>(product.depth), product.a.column_stride != 1 ? 256 : 512);
  const int64_t block_depth = block_words * kWordValues<kPairs>;
  const int64_t block_columns = in_panels(even_share(product.columns, kBlockWords / block_words));
  // Sums that are still incomplete must not be rounded.
  const bool holds_sums_apart = product.c.is_bf16 && block_depth < product.depth;
  float* packed_b = scratch(block_words * (block_columns + kPackedRows) +
                            (holds_sums_apart ? product.rows * block_columns : 0));
  float* packed_a = packed_b + block_words * block_columns;
  for (int64_t column = 0; column < product.columns; column += block_columns) {
    const int64_t columns = std::min(block_columns, product.columns - column);
    const Matrix c = product.c.from(0, column);
    const Matrix sums = holds_sums_apart ? Matrix{packed_a + block_words * kPackedRows, block_columns} : c;
    for (int64_t step = 0; step < product.depth; step += block_depth) {
      const int64_t depth = std::min(block_depth, product.depth - step);
      pack_panels<kPairs>(product.b.from(step, column), depth, columns, packed_b);
      multiply_block<kPairs>({product.a.from(0, step),
                              {},
                              step + depth < product.depth ? sums : c,
                              step > 0 ? sums : product.addend.from(0, column),
                              product.rows,
                              columns,
                              depth},
                             packed_b, packed_a);
    }
  }
}

inline void multiply(const Product& product) {
  (product.in_bf16 ? multiply_in<true> : multiply_in<false>)(product);
}
