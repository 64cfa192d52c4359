// Puts the tiled CPU attention kernel behind autograd, and shares its blocks among threads.
#include "worker/kernels/tiles.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <atomic>

#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"

namespace ropewalk::fused {
namespace {

using simd::kPadding;
using simd::kQueryBlock;

// Blocks differ in cost, so each thread takes the next that is left.
template <typename Work>
void share_out(int64_t count, const Work& work) {
  std::atomic<int64_t> next = 0;
  in_parallel(count, 1, [&](int64_t, int64_t) {
    for (int64_t index = next++; index < count; index = next++) work(index);
  });
}

simd::Heads heads_of(const Tensor& x) { return {x.data_ptr(), head_strides(x), is_bf16(x)}; }

// TileArrays is the kernel's view of the tensors, and holds the copies that it points into.
class TileArrays : public simd::AttentionArrays {
 public:
  TileArrays(const Tiles& tiles, bool is_backward) {
    const bool is_narrow = is_bf16(tiles.q) && is_bf16(tiles.k) && is_bf16(tiles.v);
    type = is_narrow ? at::kBFloat16 : at::kFloat;
    in_bf16 = is_narrow && simd::multiplies_bf16();
    heads = tiles.q.size(1);
    kv_heads = tiles.k.size(1);
    queries = tiles.q.size(2);
    keys = tiles.k.size(2);
    size = tiles.q.size(3);
    value_size = tiles.v.size(3);
    scale = static_cast<float>(tiles.scale);
    cap = static_cast<float>(tiles.cap);
    lead = tiles.is_causal ? keys - queries : keys;
    window = tiles.window > 0 ? std::min(tiles.window, keys) : lead + queries;
    q = take(tiles.q);
    k = take(tiles.k);
    v = take(tiles.v);
    add_terms(tiles);
    packed_size = simd::kernels().packed_size(*this, is_backward);
    packed = floats(keep(at::empty({tiles.k.size(0) * kv_heads * packed_size}, at::kFloat)));
    share_out(tiles.k.size(0) * kv_heads, [&](int64_t index) {
      simd::kernels().pack_keys(*this, is_backward, index / kv_heads, index % kv_heads);
    });
  }

  simd::Heads take(const Tensor& x) { return heads_of(keep(with_dense_rows(x.to(type)))); }
  Tensor keep(const Tensor& x) { return kept_.emplace_back(x); }

  // This is the type in which the kernel reads and writes all heads.
  at::ScalarType type;

 private:
  const float* dense(const Tensor& x) { return floats(keep(x.to(at::kFloat).contiguous())); }
  const float* padded(const Tensor& x) {
    return dense(at::constant_pad_nd(x, {kPadding, kPadding})) + kPadding;
  }

  void add_terms(const Tiles& tiles) {
    const Curve& own = tiles.curve;
    if (own.gains.defined())
      curve = {own.gains.size(1),  padded(own.by_distance), padded(own.by_query),
               dense(own.weights), dense(own.offsets),      dense(own.gains)};
    if (tiles.gate_sums.defined()) gate_sums = keep(tiles.gate_sums.contiguous()).const_data_ptr<double>();
    // In a short sequence there is too little to skip.
    const bool skips = window > 256 && curve.units == 0 && (tiles.bias.defined() || gate_sums != nullptr);
    if (skips) longest_keys = dense(at::linalg_vector_norm(tiles.k, 2, 3, false, at::kFloat).amax(2));
    if (!tiles.bias.defined()) return;
    const Tensor seen = tiles.bias.narrow(1, 0, window);
    bias = padded(seen);
    bias_stride = seen.size(0) == 1 ? 0 : window + 2 * kPadding;
    if (skips) bias_ceiling = padded(std::get<0>(seen.flip(1).cummax(1)).flip(1));
  }

  Tensors kept_;
};

std::array<Tensor*, 11> tensors_in(Tiles& tiles) {
  Curve& curve = tiles.curve;
  return {&tiles.q,         &tiles.k,           &tiles.v,           &tiles.bias,
          &tiles.gate_sums, &tiles.sink_logits, &curve.by_distance, &curve.by_query,
          &curve.weights,   &curve.offsets,     &curve.gains};
}

bool learns(const Tensor& x) { return x.defined() && x.requires_grad(); }

// Returns the gradients of a curve's units, from AttentionGradients::curve_sums.
void set_unit_gradients(const Curve& curve, const Tensor& curve_sums, Curve& gradients) {
  const Tensors sums = curve_sums.sum(0).unbind(2);
  gradients.gains = curve.offsets * sums[0] + curve.weights * sums[1];
  gradients.offsets = (curve.gains * sums[0]).sum(0);
  gradients.weights = (curve.gains * sums[1]).sum(0);
}

// SavedTiles is all of a Tiles but its tensors, which autograd saves.
struct SavedTiles : torch::CustomClassHolder {
  Tiles rest;
  // These say which of tensors_in() are defined.
  std::vector<size_t> places;

  Tiles with(at::TensorList defined) const {
    Tiles tiles = rest;
    for (size_t index = 0; index < places.size(); ++index) *tensors_in(tiles)[places[index]] = defined[index];
    return tiles;
  }
};

struct TiledAttention : torch::autograd::Function<TiledAttention> {
  static Tensor forward(Context* context, at::TensorList inputs, const c10::intrusive_ptr<SavedTiles>& plan) {
    const auto [out, logsumexp] = tiles_forward(plan->with(inputs));
    Tensors saved = inputs.vec();
    saved.insert(saved.end(), {out, logsumexp});
    context->save_for_backward(saved);
    context->saved_data["plan"] = c10::IValue::make_capsule(plan);
    return out;
  }

  static Tensors backward(Context* context, const Tensors& upstream) {
    const auto plan = c10::static_intrusive_pointer_cast<SavedTiles>(context->saved_data["plan"].toCapsule());
    const Tensors saved = context->get_saved_variables();
    Tiles all = tiles_backward(plan->with(saved), saved.end()[-2], saved.back(), upstream[0]);
    Tensors gradients;
    for (const size_t place : plan->places) gradients.push_back(*tensors_in(all)[place]);
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace

std::array<Tensor, 2> tiles_forward(const Tiles& tiles) {
  TileArrays arrays(tiles, /*is_backward=*/false);
  const Tensor out = empty_heads(tiles.q, arrays.value_size, arrays.type);
  const Tensor logsumexp = at::empty(tiles.q.sizes().slice(0, 3), at::kFloat);
  arrays.out = heads_of(out);
  arrays.logsumexp = floats(logsumexp);
  const int64_t blocks = (arrays.queries + kQueryBlock - 1) / kQueryBlock;
  share_out(out.size(0) * arrays.heads * blocks, [&](int64_t index) {
    simd::kernels().attend(arrays, index / blocks / arrays.heads, index / blocks % arrays.heads,
                           (blocks - 1 - index % blocks) * kQueryBlock);
  });
  if (tiles.sink_logits.defined()) add_sink_logits(out, logsumexp, tiles.sink_logits);
  return {out.to(tiles.v.scalar_type()), logsumexp};
}

Tiles tiles_backward(const Tiles& tiles, const Tensor& out, const Tensor& logsumexp,
                     const Tensor& out_gradient) {
  TileArrays arrays(tiles, /*is_backward=*/true);
  arrays.out = arrays.take(out);
  arrays.logsumexp = floats(arrays.keep(logsumexp.contiguous()));
  const int64_t batch = out.size(0);
  const int64_t panel = simd::kernels().tile_columns;
  const auto in_panels = [&](int64_t size) { return (size + panel - 1) / panel * panel; };
  Tiles found{empty_heads(tiles.q, arrays.size, arrays.type), empty_heads(tiles.k, arrays.size, arrays.type),
              empty_heads(tiles.v, arrays.value_size, arrays.type)};
  const Tensor by_head =
      at::empty({batch * arrays.heads, arrays.keys * (in_panels(arrays.size) + in_panels(arrays.value_size))},
                at::kFloat);
  simd::AttentionGradients gradients{arrays.take(out_gradient), heads_of(found.q), heads_of(found.k),
                                     heads_of(found.v),         floats(by_head),   by_head.size(1),
                                     arrays.keys + 2 * kPadding};
  // Each head has sums of its own, so the result doesn't depend on the threads.
  const auto new_rows = [&](float*& data, int64_t used) {
    const Tensor rows = at::zeros({batch, arrays.heads, gradients.stride}, at::kFloat);
    data = floats(rows);
    return rows.narrow(2, kPadding, used);
  };
  if (learns(tiles.bias)) found.bias = new_rows(gradients.bias, arrays.keys);
  if (learns(tiles.gate_sums)) found.gate_sums = new_rows(gradients.gate_sums, arrays.keys);
  Tensor curve_sums;
  if (learns(tiles.curve.gains)) {
    found.curve = {new_rows(gradients.curve_by_distance, arrays.keys),
                   new_rows(gradients.curve_by_query, arrays.queries)};
    gradients.curve_sums =
        floats(curve_sums = at::zeros({batch, arrays.heads, arrays.curve.units, 2}, at::kFloat));
  }
  share_out(batch * arrays.heads, [&](int64_t index) {
    simd::kernels().attend_backward(arrays, gradients, index / arrays.heads, index % arrays.heads);
  });
  share_out(batch * arrays.kv_heads, [&](int64_t index) {
    simd::kernels().sum_heads(arrays, gradients, index / arrays.kv_heads, index % arrays.kv_heads);
  });

  found.q = found.q.to(tiles.q.scalar_type());
  found.k = found.k.to(tiles.k.scalar_type());
  found.v = found.v.to(tiles.v.scalar_type());
  if (found.bias.defined()) found.bias = found.bias.sum(0).sum_to_size(tiles.bias.sizes());
  if (learns(tiles.sink_logits))
    found.sink_logits = sink_logits_gradient(out, logsumexp, tiles.sink_logits, out_gradient);
  if (!curve_sums.defined()) return found;
  for (Tensor* by_place : {&found.curve.by_distance, &found.curve.by_query})
    *by_place = by_place->sum(0).sum(0);
  set_unit_gradients(tiles.curve, curve_sums, found.curve);
  return found;
}

Tensor tiled_attention(const Tiles& tiles) {
  const auto plan = c10::make_intrusive<SavedTiles>();
  plan->rest = tiles;
  if (tiles.bias.defined()) plan->rest.bias = tiles.bias.narrow(1, 0, tiles.k.size(2));
  // The values are a view of all three projections, which would be kept with them.
  if (tiles.v.requires_grad()) plan->rest.v = tiles.v.contiguous();
  Tensors defined;
  for (size_t place = 0; Tensor* tensor : tensors_in(plan->rest)) {
    if (tensor->defined()) {
      defined.push_back(std::exchange(*tensor, {}));
      plan->places.push_back(place);
    }
    ++place;
  }
  return TiledAttention::apply(at::TensorList(defined), plan);
}

}  // namespace ropewalk::fused
