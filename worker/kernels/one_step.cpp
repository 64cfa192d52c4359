// Shares the attention of a step of decoding among threads.
#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"

namespace ropewalk::fused {

Tensor one_query_attention(const Tensor& q, const Tensor& k, const Tensor& v, double scale) {
  constexpr int64_t kLeastValues = 1 << 15;
  const Tensor scaled = q.to(at::kFloat).mul(scale).contiguous();
  Tensor out = at::empty(scaled.sizes(), scaled.options());
  const int64_t group = q.size(1) / k.size(1);
  const int64_t size = q.size(3);
  in_parallel(k.size(1), kLeastValues / (k.size(2) * size), [&](int64_t first, int64_t last) {
    for (int64_t head = first; head < last; ++head) {
      simd::kernels().attend_one_query({group, k.size(2), size, floats(scaled) + head * group * size,
                                        floats(k) + head * k.stride(1), floats(v) + head * v.stride(1),
                                        floats(out) + head * group * size});
    }
  });
  return out;
}

}  // namespace ropewalk::fused
