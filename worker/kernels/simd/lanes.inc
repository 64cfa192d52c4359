// Vectors of fp32, and the functions on them that the kernels share.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }

// Loads `count` values. If that is fewer than kLanes, the other lanes are 0.
HWY_INLINE Vector load(const float* from, int64_t count = kLanes) {
  return count == kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
}

HWY_INLINE Vector load(const hwy::bfloat16_t* from, int64_t count = kLanes) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  return hn::PromoteTo(kFloats, count == kLanes ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count));
}

HWY_INLINE void store(Vector value, float* to, int64_t count = kLanes) {
  count == kLanes ? hn::StoreU(value, kFloats, to) : hn::StoreN(value, kFloats, to, count);
}

HWY_INLINE void store(Vector value, hwy::bfloat16_t* to, int64_t count = kLanes) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  const auto rounded = hn::DemoteTo(narrow, value);
  count == kLanes ? hn::StoreU(rounded, narrow, to) : hn::StoreN(rounded, narrow, to, count);
}

// Calls work(Value{}) for the type that an array is stored in.
template <typename Work>
HWY_INLINE void with_type(bool is_bf16, const Work& work) {
  is_bf16 ? work(hwy::bfloat16_t{}) : work(float{});
}

// Calls step(offset, count) over [0, size).
template <typename Step>
HWY_INLINE void by_vectors(int64_t size, const Step& step) {
  int64_t at = 0;
  for (; at + kLanes <= size; at += kLanes) step(at, kLanes);
  if (at < size) step(at, size - at);
}

// exp() of anything lower counts as 0. A million such terms together are still below fp32's rounding of 1.
constexpr float kNegligible = -32;

// Returns exp(x) within 2 ulp, for x up to about 0. A NaN stays one, so that divergence shows. If the result
// is to be rounded to bf16, it need only be within 1e-4, which is a fortieth of that rounding.
template <bool kForBf16 = false>
HWY_INLINE Vector exp_of(Vector x) {
  // Adding this leaves the nearest whole number, plus fp32's exponent bias, in the lowest bits.
  const Vector rounder = all(0x1.8p23F + 127);
  const Vector shifted = hn::MulAdd(x, all(1.44269504F), rounder);
  const Vector rest = hn::NegMulAdd(hn::Sub(shifted, rounder), all(0.693147181F), x);
  Vector series;
  if constexpr (kForBf16) {
    series = hn::MulAdd(rest, hn::MulAdd(rest, all(0.16517976F), all(0.50413038F)), all(1.00019584F));
  } else {
    series = hn::MulAdd(rest, all(0.00139411F), all(0.00837513F));
    series = hn::MulAdd(rest, series, all(0.04166635F));
    series = hn::MulAdd(rest, series, all(0.16666415F));
    series = hn::MulAdd(rest, series, all(0.5F));
    series = hn::MulAdd(rest, series, all(1));
  }
  series = hn::MulAdd(rest, series, all(1));
  const Vector power =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, all(kNegligible)), hn::Mul(series, power));
}

template <typename Result>
HWY_INLINE Vector sigmoid_of(Vector x) {
  const Vector small = exp_of<sizeof(Result) == 2>(hn::Neg(hn::Abs(x)));
  const Vector above = hn::IfThenElse(hn::Lt(x, all(0)), small, all(1));
  // AVX-512's estimate of a reciprocal has 14 bits.
  if constexpr (sizeof(Result) == 2 && kLanes == 16)
    return hn::Mul(above, hn::ApproximateReciprocal(hn::Add(all(1), small)));
  return hn::Div(above, hn::Add(all(1), small));
}

// Returns tanh(x). Near 0 it uses the series, since 1 - exp() would lose digits there that a large cap then
// magnifies.
HWY_INLINE Vector tanh_of(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector series = hn::MulAdd(
      square, hn::MulAdd(square, hn::MulAdd(square, all(-17.0F / 315), all(2.0F / 15)), all(-1.0F / 3)),
      all(1));
  const Vector small = exp_of(hn::Mul(hn::Abs(x), all(-2)));
  return hn::IfThenElse(hn::Lt(square, all(0.04F)), hn::Mul(x, series),
                        hn::CopySign(hn::Div(hn::Sub(all(1), small), hn::Add(all(1), small)), x));
}

// Returns `count` floats of this thread's working memory, aligned to a cache line. A later call may move it.
inline float* scratch(int64_t count) {
  thread_local std::vector<float> memory;
  memory.resize(std::max<size_t>(memory.size(), count + 16));
  const uintptr_t gap_bytes = -reinterpret_cast<uintptr_t>(memory.data()) % 64;
  return &memory[gap_bytes / 4];
}
