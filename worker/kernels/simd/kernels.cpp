// Highway compiles this file once for each instruction set. That is why the .inc files have no include
// guards.

#include "worker/kernels/simd/kernels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

// The others add nothing that these kernels use, or have vectors of no fixed size. Intel's bf16 instruction
// is no faster than its fp32, and its matrix units are oneDNN's to use.
#define HWY_DISABLED_TARGETS ~(HWY_AVX3_ZEN4 | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_ALL_NEON | HWY_EMU128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/kernels/simd/kernels.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ropewalk::simd::HWY_NAMESPACE {

#include "worker/kernels/simd/lanes.inc"
// Each of these builds on those before it.
#include "worker/kernels/simd/packing.inc"
#include "worker/kernels/simd/products.inc"
// Attention is made of the products' tiles.
#include "worker/kernels/simd/attention_terms.inc"
// Both passes use those terms.
#include "worker/kernels/simd/attention.inc"
#include "worker/kernels/simd/attention_backward.inc"
#include "worker/kernels/simd/rows.inc"
// Decoding uses both the products and the rows.
#include "worker/kernels/simd/decoding.inc"

const Kernels* table() {
  static constexpr Kernels kTable = {kPanel,
                                     multiply,
                                     packed_size,
                                     pack_keys,
                                     attend,
                                     attend_backward,
                                     sum_heads,
                                     rms_norm,
                                     rms_norm_backward,
                                     swiglu,
                                     swiglu_backward,
                                     rotate,
                                     sum_of_squares,
                                     log_sum_exp,
                                     scaled_exp,
                                     multiply_few_rows,
                                     attend_one_query,
                                     HWY_TARGET == HWY_AVX3_ZEN4};
  return &kTable;
}

}  // namespace ropewalk::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ropewalk::simd {

HWY_EXPORT(table);

namespace {
bool is_bf16_forced = false;
}

bool multiplies_bf16() { return is_bf16_forced || kernels().has_bf16_products; }

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(table)(); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets())
    names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_instruction_set(const std::string& name, bool forces_bf16) {
  is_bf16_forced = forces_bf16;
  hwy::SetSupportedTargetsForTest(0);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name == hwy::TargetName(target)) hwy::SetSupportedTargetsForTest(target);
  }
}

}  // namespace ropewalk::simd
#endif
