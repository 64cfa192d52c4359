// Each of LibTorch's fused attention kernels, and our tiles, behind one interface, and the choice among them.
#include "worker/attention/primitives.h"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention_backward.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>
#include <ATen/record_function.h>
#include <fmt/format.h>

#include <cmath>

#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"
#include "worker/tensors/gpu.h"
#include "worker/tensors/self_check.h"

namespace ropewalk {
namespace {

using at::Tensor;
using QkvGradients = std::array<Tensor, 3>;

// AttentionKernel takes heads that are all equally wide, and dense in their last dimension.
struct AttentionKernel {
  Attended (*forward)(const Primitive&);
  QkvGradients (*backward)(const Primitive&, const Attended&, const Tensor& out_gradient);
};

// Goes from [B, heads, T, d] to [B, T, heads, d], or back.
Tensor swapped(const Tensor& x) { return x.transpose(1, 2); }

// The kernels want a state for their dropout, which is never used.
Tensor no_seed(const Tensor& like, at::IntArrayRef sizes = {}, at::ScalarType type = at::kLong) {
  return at::empty(sizes, like.options().dtype(type));
}

// ---- cuDNN is the fastest from Hopper on, but has no window and makes a plan for each shape. ----

Attended cudnn_forward(const Primitive& p) {
  const auto results = at::_scaled_dot_product_cudnn_attention(p.q, p.k, p.v, {}, /*compute_log_sumexp=*/true,
                                                               0, p.is_causal, false, p.scale);
  return {std::get<0>(results), std::get<1>(results).view(p.q.sizes().slice(0, 3))};
}

QkvGradients cudnn_backward(const Primitive& p, const Attended& attended, const Tensor& out_gradient) {
  // LibTorch finds a plan by the strides of q, k and v alone, so those of the output must always be the same.
  const auto dense = [](const Tensor& x) { return swapped(swapped(x).contiguous()); };
  const auto [q, k, v] = at::_scaled_dot_product_cudnn_attention_backward(
      dense(out_gradient), p.q, p.k, p.v, dense(attended.out), attended.logsumexp.contiguous().unsqueeze(3),
      no_seed(p.q), no_seed(p.q), {}, {}, {}, p.q.size(2), p.k.size(2), 0, p.is_causal, p.scale);
  return {q, k, v};
}

// ---- Flash attention takes 16 bits, from Ampere on. ----

std::optional<int64_t> keys_to_the_left(const Primitive& p) {
  return p.window > 0 ? std::optional(p.window - 1) : std::nullopt;
}
std::optional<int64_t> keys_to_the_right(const Primitive& p) {
  return p.window > 0 ? std::optional<int64_t>(0) : std::nullopt;
}

Attended flash_forward(const Primitive& p) {
  const auto results =
      at::_flash_attention_forward(swapped(p.q), swapped(p.k), swapped(p.v), {}, {}, p.q.size(2), p.k.size(2),
                                   0, p.is_causal, false, p.scale, keys_to_the_left(p), keys_to_the_right(p));
  return {swapped(std::get<0>(results)), std::get<1>(results)};
}

QkvGradients flash_backward(const Primitive& p, const Attended& attended, const Tensor& out_gradient) {
  const auto [q, k, v] = at::_flash_attention_backward(
      swapped(out_gradient), swapped(p.q), swapped(p.k), swapped(p.v), swapped(attended.out),
      attended.logsumexp.contiguous(), {}, {}, p.q.size(2), p.k.size(2), 0, p.is_causal,
      no_seed(p.q, {2}, at::kUInt64), no_seed(p.q, {}, at::kUInt64), p.scale, keys_to_the_left(p),
      keys_to_the_right(p));
  return {swapped(q), swapped(k), swapped(v)};
}

// ---- The memory-efficient kernel takes fp32, and older GPUs. ----

// It knows no grouped keys. So each key head becomes a sequence of its own, whose heads are one view of it.
struct Ungrouped {
  explicit Ungrouped(const Primitive& p)
      : batch(p.q.size(0)),
        group(p.q.size(1) / p.k.size(1)),
        // Before Ampere, it has no bf16.
        type(fused::is_bf16(p.q) ? at::kFloat : p.q.scalar_type()) {}

  Tensor fold(const Tensor& x) const { return group == 1 ? x : x.unflatten(1, {-1, group}).flatten(0, 1); }
  Tensor unfold(const Tensor& x) const { return group == 1 ? x : x.unflatten(0, {batch, -1}).flatten(1, 2); }
  Tensor queries(const Tensor& x) const { return swapped(fold(x.to(type))); }
  Tensor keys(const Tensor& x) const {
    return swapped(group == 1 ? x.to(type)
                              : x.to(type).flatten(0, 1).unsqueeze(1).expand({-1, group, -1, -1}));
  }
  Tensor key_gradient(const Tensor& x) const {
    return group == 1 ? swapped(x) : x.sum(2).unflatten(0, {batch, -1});
  }

  int64_t batch;
  int64_t group;
  at::ScalarType type;
};

int64_t mask_type(const Primitive& p) {
  constexpr int64_t kCausalFromBottomRight = 2;
  return p.is_causal ? kCausalFromBottomRight : 0;
}
std::optional<int64_t> window_size(const Primitive& p) {
  return p.window > 0 ? std::optional(p.window) : std::nullopt;
}

// Its gradients under a window are wrong unless every key has a query, so such a band gets idle ones in
// front.
int64_t missing_queries(const Primitive& p) { return p.window > 0 ? p.k.size(2) - p.q.size(2) : 0; }

Tensor with_idle_queries(const Tensor& x, int64_t count) { return at::constant_pad_nd(x, {0, 0, count, 0}); }

Attended efficient_forward(const Primitive& p) {
  if (const int64_t idle = missing_queries(p); idle > 0) {
    const Attended all = efficient_forward({with_idle_queries(p.q, idle), p.k, p.v, p.scale, true, p.window});
    return {all.out.slice(2, idle), all.logsumexp.slice(2, idle)};
  }
  const Ungrouped heads(p);
  const auto results = at::_efficient_attention_forward(
      heads.queries(p.q), heads.keys(p.k), heads.keys(p.v), {}, {}, {}, {}, {}, 0, mask_type(p),
      /*compute_log_sumexp=*/true, p.scale, {}, window_size(p));
  return {heads.unfold(swapped(std::get<0>(results))).to(p.q.scalar_type()),
          heads.unfold(std::get<1>(results).narrow(2, 0, p.q.size(2)))};
}

QkvGradients efficient_backward(const Primitive& p, const Attended& attended, const Tensor& out_gradient) {
  if (const int64_t idle = missing_queries(p); idle > 0) {
    const auto [q, k, v] = efficient_backward(
        {with_idle_queries(p.q, idle), p.k, p.v, p.scale, true, p.window},
        {with_idle_queries(attended.out, idle), at::constant_pad_nd(attended.logsumexp, {idle, 0})},
        with_idle_queries(out_gradient, idle));
    return {q.slice(2, idle), k, v};
  }
  constexpr int64_t kRowsOfLogsumexp = 32;
  const Ungrouped heads(p);
  const int64_t padding = (kRowsOfLogsumexp - p.q.size(2) % kRowsOfLogsumexp) % kRowsOfLogsumexp;
  const Tensor logsumexp =
      at::constant_pad_nd(heads.fold(attended.logsumexp), {0, padding}, INFINITY).contiguous();
  const auto [q, k, v, bias] = at::_efficient_attention_backward(
      heads.queries(out_gradient).contiguous(), heads.queries(p.q), heads.keys(p.k), heads.keys(p.v), {},
      heads.queries(attended.out).contiguous(), {}, {}, p.q.size(2), p.k.size(2), logsumexp, 0, no_seed(p.q),
      no_seed(p.q), mask_type(p), false, p.scale, {}, window_size(p));
  const at::ScalarType type = p.q.scalar_type();
  return {heads.unfold(swapped(q)).to(type), heads.key_gradient(k).to(type), heads.key_gradient(v).to(type)};
}

// ---- A CPU's flash attention stands in for them in tests. It takes a band as a mask. ----

std::optional<Tensor> band_mask(const Primitive& p, at::ScalarType type) {
  if (!p.is_causal) return std::nullopt;
  const int64_t keys = p.k.size(2);
  const Tensor distances = at::arange(keys - p.q.size(2), keys).unsqueeze(1) - at::arange(keys);
  return at::zeros(distances.sizes(), type)
      .masked_fill_((distances < 0) | (distances >= (p.window > 0 ? p.window : keys)), -INFINITY);
}

Attended cpu_forward(const Primitive& p) {
  RECORD_USER_SCOPE(fused::kOneLaunch);
  using fused::at_least_fp32;
  const Tensor q = at_least_fp32(p.q);
  const auto [out, logsumexp] = at::_scaled_dot_product_flash_attention_for_cpu(
      q, at_least_fp32(p.k), at_least_fp32(p.v), 0, false, band_mask(p, q.scalar_type()), p.scale);
  return {out.to(p.q.scalar_type()), logsumexp};
}

QkvGradients cpu_backward(const Primitive& p, const Attended& attended, const Tensor& out_gradient) {
  RECORD_USER_SCOPE(fused::kOneLaunch);
  using fused::at_least_fp32;
  const Tensor wide = at_least_fp32(p.q);
  const auto [q, k, v] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
      at_least_fp32(out_gradient), wide, at_least_fp32(p.k), at_least_fp32(p.v), at_least_fp32(attended.out),
      attended.logsumexp, 0, false, band_mask(p, wide.scalar_type()), p.scale);
  const at::ScalarType type = p.q.scalar_type();
  return {q.to(type), k.to(type), v.to(type)};
}

constexpr AttentionKernel kCudnn{cudnn_forward, cudnn_backward};
constexpr AttentionKernel kFlash{flash_forward, flash_backward};
constexpr AttentionKernel kEfficient{efficient_forward, efficient_backward};
constexpr AttentionKernel kCpu{cpu_forward, cpu_backward};

// The attention that calls it has checked flash against the plain way, at sizes that cuDNN doesn't get.
SelfCheck cudnn_against_flash(const Primitive& like, bool is_backward) {
  constexpr int64_t kLength = 331;
  RandomInputs draw(like.q.device());
  const auto heads = [&](const Tensor& x) {
    return draw({2, x.size(1), kLength, x.size(3)}, x.scalar_type());
  };
  const auto with = [is_causal = like.is_causal, is_backward](AttentionKernel kernel) -> Operation {
    return [=](const std::vector<Tensor>& in) -> std::vector<Tensor> {
      const Primitive primitive{in[0], in[1], in[2], 1 / std::sqrt(in[0].size(3)), is_causal};
      const Attended attended = (is_backward ? kFlash : kernel).forward(primitive);
      if (!is_backward) return {attended.out, attended.logsumexp};
      const QkvGradients gradients = kernel.backward(primitive, attended, in[3]);
      return {gradients.begin(), gradients.end()};
    };
  };
  return {{heads(like.q), heads(like.k), heads(like.v), heads(like.q)},
          with(kCudnn),
          with(kFlash),
          like.q.scalar_type()};
}

bool takes_cudnn(const Primitive& p, bool is_backward) {
  // Below this many pairs of a query and a key, making a plan costs more than it saves.
  constexpr int64_t kLeastPairs = 1 << 27;
  const Tensor& q = p.q;
  const bool serves = gpu_generation(q.device()) >= 9 && p.window == 0 && q.size(3) <= 128 &&
                      (!p.is_causal || q.size(2) == p.k.size(2)) && p.k.size(2) >= 512 &&
                      q.size(0) * q.size(1) * q.size(2) * p.k.size(2) >= kLeastPairs;
  // Its backward pass adds in no fixed order.
  if (!serves || (is_backward && job_thread().is_deterministic)) return false;
  const std::string kind = fmt::format("{} {} attention{} with {}/{} heads of {}", toString(q.scalar_type()),
                                       p.is_causal ? "causal" : "full", is_backward ? "'s gradient" : "",
                                       q.size(1), p.k.size(1), q.size(3));
  return takes_fast_path(FastPath::kCudnn, q.device(), kind,
                         [&] { return cudnn_against_flash(p, is_backward); });
}

AttentionKernel kernel_for(const Primitive& p, bool is_backward) {
  if (p.q.is_cpu()) return kCpu;
  if (p.q.element_size() > 2 || gpu_generation(p.q.device()) < 8) return kEfficient;
  return takes_cudnn(p, is_backward) ? kCudnn : kFlash;
}

// Pads the heads of `x` with zeros. The kernels load 16 bytes at a time, so each head must also begin at a
// multiple of that.
Tensor with_width(const Tensor& x, int64_t width) {
  const auto is_aligned = [](int64_t stride) { return stride % kChannelAlignment == 0; };
  const bool is_ready = x.size(3) == width && x.stride(3) == 1 && is_aligned(x.storage_offset()) &&
                        std::ranges::all_of(x.strides().slice(0, 3), is_aligned);
  if (is_ready) return x;
  Tensor padded = swapped(at::zeros({x.size(0), x.size(2), x.size(1), width}, x.options()));
  padded.narrow(3, 0, x.size(3)).copy_(x);
  return padded;
}

fused::Tiles tiles_of(const Primitive& p) {
  return {p.q, p.k, p.v, p.scale, /*cap=*/0, p.window, p.is_causal};
}

Primitive prepared(const Primitive& p) {
  const int64_t width = aligned_channels(std::max(p.q.size(3), p.v.size(3)));
  return {with_width(p.q, width),
          with_width(p.k, width),
          with_width(p.v, width),
          p.scale,
          p.is_causal,
          p.window < p.k.size(2) ? p.window : 0};
}

}  // namespace

Attended primitive_forward(const Primitive& primitive) {
  if (fused::has_kernels(primitive.q)) {
    const auto [out, logsumexp] = fused::tiles_forward(tiles_of(primitive));
    return {out, logsumexp};
  }
  const Primitive ready = prepared(primitive);
  const Attended attended = kernel_for(ready, false).forward(ready);
  return {attended.out.narrow(3, 0, primitive.v.size(3)), attended.logsumexp};
}

QkvGradients primitive_backward(const Primitive& primitive, const Attended& attended,
                                const Tensor& out_gradient) {
  if (fused::has_kernels(primitive.q)) {
    const fused::Tiles found =
        fused::tiles_backward(tiles_of(primitive), attended.out, attended.logsumexp, out_gradient);
    return {found.q, found.k, found.v};
  }
  const Primitive ready = prepared(primitive);
  const int64_t width = ready.q.size(3);
  const auto [q, k, v] = kernel_for(ready, true)
                             .backward(ready, {with_width(attended.out, width), attended.logsumexp},
                                       with_width(out_gradient, width));
  return {q.narrow(3, 0, primitive.q.size(3)), k.narrow(3, 0, primitive.k.size(3)),
          v.narrow(3, 0, primitive.v.size(3))};
}

}  // namespace ropewalk
