// The steps between the products, each in one pass over a row.

inline void rms_norm(const NormArrays& arrays, void* y, int64_t first, int64_t last) {
  with_type(arrays.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = first; row < last; ++row) {
      const float* x = arrays.x + row * arrays.size;
      if (arrays.update != nullptr) {
        const Value* update = static_cast<const Value*>(arrays.update) + row * arrays.size;
        float* sum = arrays.sum + row * arrays.size;
        by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
          store(hn::Add(load(x + at, count), load(update + at, count)), sum + at, count);
        });
        x = sum;
      }
      Vector squares = all(0);
      by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
        squares = hn::MulAdd(load(x + at, count), load(x + at, count), squares);
      });
      const float gain =
          1 / std::sqrt(hn::ReduceSum(kFloats, squares) / static_cast<float>(arrays.size) + arrays.epsilon);
      arrays.inverse_roots[row] = gain;
      by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
        store(hn::Mul(hn::Mul(load(x + at, count), all(gain)), load(arrays.weight + at, count)),
              static_cast<Value*>(y) + row * arrays.size + at, count);
      });
    }
  });
}

inline void rms_norm_backward(const NormArrays& arrays, const NormGradients& gradients, int64_t first,
                              int64_t last) {
  with_type(arrays.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = first; row < last; ++row) {
      const float* x = arrays.x + row * arrays.size;
      const Value* upstream = static_cast<const Value*>(gradients.y) + row * arrays.size;
      const Vector gain = all(arrays.inverse_roots[row]);
      Vector along = all(0);
      by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
        const Vector product = hn::Mul(load(upstream + at, count), hn::Mul(load(x + at, count), gain));
        store(hn::Add(load(gradients.weight + at, count), product), gradients.weight + at, count);
        along = hn::MulAdd(product, load(arrays.weight + at, count), along);
      });
      const Vector shrink =
          hn::Mul(all(hn::ReduceSum(kFloats, along) / static_cast<float>(arrays.size)), gain);
      by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
        const Vector direct = hn::Mul(load(upstream + at, count), load(arrays.weight + at, count));
        store(hn::Mul(hn::NegMulAdd(load(x + at, count), shrink, direct), gain),
              gradients.x + row * arrays.size + at, count);
      });
      if (gradients.sum == nullptr) continue;
      // In a loop of its own this add can't fuse with that product, so activation checkpointing changes no
      // bit.
      by_vectors(arrays.size, [&](int64_t at, int64_t count) HWY_ATTR {
        const int64_t place = row * arrays.size + at;
        const Vector whole = hn::Add(load(gradients.x + place, count), load(gradients.sum + place, count));
        store(whole, gradients.x + place, count);
        store(whole, static_cast<Value*>(gradients.update) + place, count);
      });
    }
  });
}

inline void swiglu(bool is_bf16, int64_t size, const void* x, void* y, int64_t first, int64_t last) {
  with_type(is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = first; row < last; ++row) {
      const Value* gates = static_cast<const Value*>(x) + 2 * row * size;
      Value* to = static_cast<Value*>(y) + row * size;
      by_vectors(size, [=](int64_t at, int64_t count) HWY_ATTR {
        const Vector gate = load(gates + at, count);
        store(hn::Mul(hn::Mul(gate, load(gates + size + at, count)), sigmoid_of<Value>(gate)), to + at,
              count);
      });
    }
  });
}

inline void swiglu_backward(bool is_bf16, int64_t size, const void* x, const void* y_gradient,
                            void* x_gradient, int64_t first, int64_t last) {
  with_type(is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    for (int64_t row = first; row < last; ++row) {
      const Value* gates = static_cast<const Value*>(x) + 2 * row * size;
      const Value* upstream = static_cast<const Value*>(y_gradient) + row * size;
      Value* to = static_cast<Value*>(x_gradient) + 2 * row * size;
      by_vectors(size, [=](int64_t at, int64_t count) HWY_ATTR {
        const Vector gate = load(gates + at, count);
        hwy::Prefetch(gates + 2 * size + at);
        hwy::Prefetch(gates + 3 * size + at);
        const Vector open = sigmoid_of<Value>(gate);
        const Vector passed = hn::Mul(load(upstream + at, count), open);
        store(hn::Mul(hn::Mul(passed, load(gates + size + at, count)),
                      hn::MulAdd(gate, hn::Sub(all(1), open), all(1))),
              to + at, count);
        store(hn::Mul(passed, gate), to + size + at, count);
      });
    }
  });
}

inline void rotate(const RotationArrays& arrays, int64_t first, int64_t last) {
  with_type(arrays.is_bf16, [=]<typename Value>(Value) HWY_ATTR {
    const int64_t pairs = arrays.pairs;
    for (int64_t token = first; token < last; ++token) {
      const int64_t position = token % arrays.length;
      for (int64_t head = 0; head < arrays.heads; ++head) {
        const Value* x =
            static_cast<const Value*>(arrays.x) + arrays.strides.at(token / arrays.length, head, position);
        Value* to = static_cast<Value*>(arrays.out) + (token * arrays.heads + head) * arrays.size;
        by_vectors(pairs, [&](int64_t at, int64_t count) HWY_ATTR {
          const Vector cos = load(arrays.cos + position * pairs + at, count);
          const Vector sin = hn::Mul(load(arrays.sin + position * pairs + at, count), all(arrays.direction));
          const Vector real = load(x + at, count);
          const Vector imaginary = load(x + pairs + at, count);
          store(hn::NegMulAdd(imaginary, sin, hn::Mul(real, cos)), to + at, count);
          store(hn::MulAdd(real, sin, hn::Mul(imaginary, cos)), to + pairs + at, count);
        });
        std::copy(x + 2 * pairs, x + arrays.size, to + 2 * pairs);
      }
    }
  });
}

inline float log_sum_exp(const float* x, int64_t size) {
  const auto padded = [x](int64_t at, int64_t count) HWY_ATTR {
    return count == kLanes ? load(x + at)
                           : hn::IfThenElse(hn::FirstN(kFloats, count), load(x + at, count), all(-INFINITY));
  };
  Vector row_max = all(-INFINITY);
  by_vectors(size,
             [&](int64_t at, int64_t count) HWY_ATTR { row_max = hn::Max(row_max, padded(at, count)); });
  const float top = hn::ReduceMax(kFloats, row_max);
  // Stretches are added up in float64, since one fp32 sum over a large vocabulary would lose its small terms.
  constexpr int64_t kStretch = 1024;
  double total = 0;
  for (int64_t first = 0; first < size; first += kStretch) {
    Vector sums = all(0);
    by_vectors(std::min(kStretch, size - first), [&](int64_t at, int64_t count) HWY_ATTR {
      sums = hn::Add(sums, exp_of(hn::Sub(padded(first + at, count), all(top))));
    });
    total += hn::ReduceSum(kFloats, sums);
  }
  return static_cast<float>(top + std::log(total));
}

inline void scaled_exp(const float* x, int64_t size, float shift, float gain, float* out) {
  by_vectors(size, [=](int64_t at, int64_t count) HWY_ATTR {
    store(hn::Mul(exp_of(hn::Sub(load(x + at, count), all(shift))), all(gain)), out + at, count);
  });
}

inline float sum_of_squares(const float* x, int64_t size) { return dot({x}, {x}, 0, size); }
