// How a product's operands are laid out for its tiles. A lane holds one word, which is an fp32 value or,
// under kPairs, two bf16 values that are neighbours in the sum. Words are stored as floats, whatever they
// hold.

constexpr int64_t kPanel = 2 * kLanes;
constexpr hn::Repartition<hwy::bfloat16_t, Floats> kHalves;

template <bool kPairs>
constexpr int64_t kWordValues = kPairs ? 2 : 1;

template <bool kPairs>
constexpr int64_t words_of(int64_t values) {
  return (values + kWordValues<kPairs> - 1) / kWordValues<kPairs>;
}

// Returns `columns`, filled up to whole panels.
constexpr int64_t in_panels(int64_t columns) { return (columns + kPanel - 1) / kPanel * kPanel; }

// Returns the values of `first` and then those of `second`, as bf16.
HWY_INLINE Vector narrowed(Vector first, Vector second) {
  return hn::BitCast(kFloats, hn::OrderedDemote2To(kHalves, first, second));
}

// Returns a pair in each lane, from that lane of `even` and of `odd`.
HWY_INLINE Vector paired(Vector even, Vector odd) {
  return narrowed(hn::InterleaveWholeLower(kFloats, even, odd), hn::InterleaveWholeUpper(kFloats, even, odd));
}

// Loads `count` neighbouring values as words. The rest of the vector is 0.
template <bool kPairs, typename Value>
HWY_INLINE Vector load_words(const Value* from, int64_t count) {
  if constexpr (!kPairs) {
    return load(from, count);
  } else if constexpr (sizeof(Value) == 2) {
    return hn::BitCast(kFloats, count == kPanel ? hn::LoadU(kHalves, from) : hn::LoadN(kHalves, from, count));
  } else {
    return narrowed(load(from, std::min(count, kLanes)),
                    count > kLanes ? load(from + kLanes, count - kLanes) : all(0));
  }
}

// Calls step(offset, count) over `size` values, for as many at a time as a vector of words holds.
template <bool kPairs, typename Step>
HWY_INLINE void by_words(int64_t size, const Step& step) {
  constexpr int64_t kValues = kLanes * kWordValues<kPairs>;
  int64_t at = 0;
  for (; at + kValues <= size; at += kValues) step(at, kValues);
  if (at < size) step(at, size - at);
}

// Transposes a square of kLanes rows. Each round interleaves its upper half with its lower half.
HWY_INLINE void transpose(Vector (&rows)[kLanes]) {
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Vector mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t row = 0; row < kLanes / 2; ++row) {
      mixed[2 * row] = hn::InterleaveWholeLower(kFloats, rows[row], rows[row + kLanes / 2]);
      mixed[2 * row + 1] = hn::InterleaveWholeUpper(kFloats, rows[row], rows[row + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (int64_t row = 0; row < kLanes; ++row) rows[row] = mixed[row];
  }
}

// Packs the contiguous rows of `a` as words, `stride` apart.
template <bool kPairs>
HWY_INLINE void pack_rows(Matrix a, int64_t rows, int64_t depth, float* packed, int64_t stride) {
  with_type(a.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      by_words<kPairs>(depth, [=](int64_t at, int64_t count) HWY_ATTR {
        store(load_words<kPairs>(a.row<Value>(row) + at, count), packed + row * stride + words_of<kPairs>(at),
              words_of<kPairs>(count));
      });
    }
  });
}

template <bool kPairs, typename Value>
HWY_NOINLINE void pack_panels_of_rows(Matrix b, int64_t depth, int64_t columns, float* packed) {
  const int64_t words = words_of<kPairs>(depth);
  const bool is_wide = b.row_stride > kPanel;
  for (int64_t word = 0; word < words; ++word) {
    const Value* even = b.row<Value>(word * kWordValues<kPairs>);
    const Value* odd = even + b.row_stride;
    const bool has_odd = 2 * word + 1 < depth;
    by_words<true>(columns, [=](int64_t at, int64_t count) HWY_ATTR {
      float* to = packed + at * words + word * kPanel;
      // Packing waits on memory.
      for (int64_t ahead = 16; is_wide && ahead < 16 + kWordValues<kPairs>; ++ahead)
        hwy::Prefetch(even + ahead * b.row_stride + at);
      if constexpr (kPairs) {
        const hn::RebindToUnsigned<decltype(kHalves)> bits;
        const auto first = hn::BitCast(bits, load_words<true>(even + at, count));
        const auto second = hn::BitCast(bits, has_odd ? load_words<true>(odd + at, count) : all(0));
        store(hn::BitCast(kFloats, hn::InterleaveWholeLower(bits, first, second)), to);
        store(hn::BitCast(kFloats, hn::InterleaveWholeUpper(bits, first, second)), to + kLanes);
      } else {
        store(load(even + at, std::min(count, kLanes)), to);
        store(count > kLanes ? load(even + at + kLanes, count - kLanes) : all(0), to + kLanes);
      }
    });
  }
}

template <bool kPairs, typename Value>
HWY_NOINLINE void pack_panels_of_columns(Matrix b, int64_t depth, int64_t columns, float* packed) {
  const int64_t words = words_of<kPairs>(depth);
  for (int64_t column = 0; column < in_panels(columns); column += kLanes) {
    const Value* from = b.transposed().row<Value>(column);
    float* to = packed + column / kPanel * kPanel * words + column % kPanel;
    by_words<kPairs>(depth, [=](int64_t at, int64_t count) HWY_ATTR {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        hwy::Prefetch(from + (lane + kLanes) * b.column_stride + at);
        square[lane] =
            column + lane < columns ? load_words<kPairs>(from + lane * b.column_stride + at, count) : all(0);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int64_t word = 0; word < kLanes; ++word) {
        if (word < words_of<kPairs>(count)) store(square[word], to + (words_of<kPairs>(at) + word) * kPanel);
      }
    });
  }
}

// Packs `b` [depth, columns] as [panel][word][kPanel], filled up with zeros.
template <bool kPairs>
void pack_panels(Matrix b, int64_t depth, int64_t columns, float* packed) {
  with_type(b.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    (b.column_stride == 1 ? pack_panels_of_rows<kPairs, Value>
                          : pack_panels_of_columns<kPairs, Value>)(b, depth, columns, packed);
  });
}

// Writes the first `columns` of an fp32 panel of `depth` as the rows of `to`, each times its entry in
// `gains`.
HWY_NOINLINE void unpack_panel(const float* panel, int64_t depth, int64_t columns, const float* gains,
                               Matrix to) {
  with_type(to.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t column = 0; column < columns; column += kLanes) {
      by_vectors(depth, [=](int64_t at, int64_t count) HWY_ATTR {
        Vector square[kLanes];
#pragma GCC unroll 16
        for (int64_t step = 0; step < kLanes; ++step)
          square[step] = step < count
                             ? hn::Mul(load(panel + (at + step) * kPanel + column), load(gains + column))
                             : all(0);
        transpose(square);
#pragma GCC unroll 16
        for (int64_t lane = 0; lane < kLanes; ++lane) {
          if (column + lane < columns) store(square[lane], to.row<Value>(column + lane) + at, count);
        }
      });
    }
  });
}
