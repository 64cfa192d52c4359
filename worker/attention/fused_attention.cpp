// Every method's attention as fused primitives. Two devices do it:
//
// Near and far. The keys are split at a distance, each part is a primitive, and the parts are merged by their
// log-sum-exps. Given the merged result, each part's backward kernel yields its exact share of the gradients.
//
// More channels. A bias that is a sum of products of a query's number and a key's is the dot product of
// further channels of q and k. They go first, so that large terms cancel before the head's own are added.
#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/logaddexp.h>
#include <torch/csrc/autograd/autograd.h>

#include "worker/attention/primitives.h"
#include "worker/attention/sum_channels.h"
#include "worker/kernels/fused.h"
#include "worker/kernels/glue.h"

namespace ropewalk {
namespace {

using at::Tensor;

// Part is a primitive for the queries from `first` on, counted from the chunk's first.
struct Part {
  Primitive primitive;
  int64_t first = 0;

  Tensor rows_of(const Tensor& x) const { return positions_of(x, first, first + primitive.q.size(2)); }
};

// Adds the part of `chunk` whose distances are at least `nearest`, and below `limit` unless that is 0.
void add_band(std::vector<Part>& parts, const Attention& chunk, int64_t nearest, int64_t limit) {
  const int64_t keys = chunk.k.size(2);
  const int64_t cached = keys - chunk.q.size(2);
  if (nearest >= keys || (limit > 0 && nearest >= limit)) return;
  const int64_t first = std::max<int64_t>(nearest - cached, 0);
  const int64_t first_key = limit > 0 ? std::max<int64_t>(cached + first - limit + 1, 0) : 0;
  const auto seen = [&](const Tensor& x) { return positions_of(x, first_key, keys - nearest); };
  parts.push_back({{positions_of(chunk.q, first, chunk.q.size(2)), seen(chunk.k), seen(chunk.v), chunk.scale,
                    true, limit > 0 ? limit - nearest : 0},
                   first});
}

// The sinks become far one by one, which is a band. After that, every query sees them all.
void add_sinks(std::vector<Part>& parts, const Attention& far) {
  const int64_t sinks = std::min(*far.sinks - far.first_key, far.k.size(2));
  if (sinks <= 0 || far.reach() <= far.near) return;
  const int64_t queries = far.q.size(2);
  const int64_t turn = std::clamp<int64_t>(*far.sinks + far.near - far.first_query(), 0, queries);
  if (turn > 0) add_band(parts, far.chunk(0, turn), far.near, 0);
  if (turn == queries) return;
  parts.push_back({{positions_of(far.q, turn, queries), positions_of(far.k, 0, sinks),
                    positions_of(far.v, 0, sinks), far.scale, false},
                   turn});
}

// Returns the result of `make`, which must depend on nothing but `name` and the positions.
Tensor constant(const Attention& attention, const std::string& name, const std::function<Tensor()>& make) {
  if (!attention.constants) return make();
  Tensor& kept = (*attention.constants)[name];
  if (!kept.defined()) kept = make();
  return kept;
}

// Rounds `channels` to the type of `x`, and adds zeros until the two together have a width that needs no
// padding.
Tensor fitted_to(const Tensor& x, const Tensor& channels) {
  const int64_t padding = aligned_channels(channels.size(3) + x.size(3)) - channels.size(3) - x.size(3);
  const Tensor own = channels.to(x.scalar_type());
  return padding == 0 ? own : at::constant_pad_nd(own, {0, padding});
}

// Puts `channels`, which are fitted to `x`, in front of each of its heads.
Tensor with_channels(const Tensor& x, const Tensor& channels) {
  const Tensor own = channels.expand({x.size(0), x.size(1), x.size(2), -1});
  return at::cat({own.transpose(1, 2), x.transpose(1, 2)}, 3).transpose(1, 2);
}

// A key's slot is its position modulo `width`, which is unique within a band of that width. Returns the slot
// at each distance from each query, as [queries, width]. That is also the distance in each slot.
Tensor slots_by_distance(const Attention& attention, int64_t width) {
  return constant(attention, "slots " + std::to_string(width), [&] {
    const at::TensorOptions options = attention.q.options().dtype(at::kLong);
    return (at::arange(attention.first_query(), attention.end(), options).unsqueeze(1) -
            at::arange(width, options))
        .remainder(width);
  });
}

// Returns channels that are 1 in each key's slot.
Tensor slot_marks(const Attention& attention, int64_t width) {
  return constant(attention, "marks " + std::to_string(width), [&] {
    const at::TensorOptions options = attention.q.options().dtype(at::kLong);
    const Tensor slots = at::arange(attention.first_key, attention.end(), options).remainder(width);
    return fitted_to(attention.k, (slots.unsqueeze(1) == at::arange(width, options)).view({1, 1, -1, width}));
  });
}

// Returns the first `width` rows of a table by distance, less its far row, which all keys get alike.
Tensor above_far(const Tensor& table, int64_t width, int64_t far_row) {
  return far_row < table.size(0) ? table.narrow(0, 0, width) - table[far_row] : table.narrow(0, 0, width);
}

int64_t first_far_distance(const Attention& attention) {
  return attention.relative_keys.defined() ? attention.relative_keys.size(0) - 1 : attention.near;
}

// T5 and Shaw have a table for near keys. Each key marks its slot, and each query holds its bias for each
// slot.
std::vector<Part> table_parts(const Attention& chunk) {
  const int64_t width = *chunk.fused_channels();
  const int64_t far_row = first_far_distance(chunk);
  const Tensor by_distance =
      chunk.relative_keys.defined()
          ? chunk.q.matmul(above_far(chunk.relative_keys, width, far_row).to(chunk.q.scalar_type()).t())
          : (above_far(chunk.bias.t(), width, far_row).t() / chunk.scale)
                .view({1, -1, 1, width})
                .expand({-1, -1, chunk.q.size(2), -1});
  const Tensor marks = slot_marks(chunk, width);
  Attention near = chunk;
  Attention far = chunk;
  near.q = with_channels(
      chunk.q,
      fitted_to(chunk.q, by_distance.gather(3, slots_by_distance(chunk, width).expand(by_distance.sizes()))));
  near.k = with_channels(chunk.k, marks);
  if (chunk.relative_values.defined()) {
    // The marks in the values bring out the weight of each slot.
    near.v = with_channels(chunk.v, marks);
    far.v = at::constant_pad_nd(chunk.v, {near.v.size(3) - chunk.v.size(3), 0});
  }
  std::vector<Part> parts;
  add_band(parts, near, 0, width);
  add_band(parts, far, width, chunk.window);
  return parts;
}

void add_sum_channels(Attention& chunk) {
  std::optional<SumChannels> sums;
  const auto made = [&]() -> const SumChannels& { return sums ? *sums : sums.emplace(sum_channels(chunk)); };
  // ALiBi's sums are the same in every layer, and FoX's are not.
  if (chunk.gate_sums.defined()) chunk.constants.reset();
  const Tensor of_queries =
      constant(chunk, "query sums", [&] { return fitted_to(chunk.q, made().of_queries); });
  const Tensor of_keys = constant(chunk, "key sums", [&] { return fitted_to(chunk.k, made().of_keys); });
  chunk.q = with_channels(chunk.q, of_queries);
  chunk.k = with_channels(chunk.k, of_keys);
}

// xPos splits its shrinking between q and k, on either side of the chunk's middle.
void apply_shrinking(Attention& chunk) {
  const int64_t middle = (chunk.first_query() + chunk.end()) / 2;
  const auto shrunk = [&](const Tensor& x, const Tensor& rates, int64_t first) {
    const Tensor wide = fused::at_least_fp32(x);
    return (wide * shrinking(rates, first - middle, x.size(2)).to(wide.scalar_type())).to(x.scalar_type());
  };
  const int64_t first_query = chunk.first_query();
  chunk.k = shrunk(chunk.k, -chunk.shrink_rates, chunk.first_key);
  chunk.q = shrunk(chunk.q, chunk.shrink_rates, first_query);
}

// Each chunk's queries see their own chunk as a band, and the previous and the earlier ones as rectangles.
std::vector<Part> dual_chunk_parts(const Attention& all) {
  const int64_t size = all.dual_chunk;
  std::vector<Part> parts;
  for (int64_t begin = all.first_query() / size * size; begin < all.end(); begin += size) {
    const int64_t end = std::min(begin + size, all.end());
    const int64_t first = std::max<int64_t>(begin - all.first_query(), 0);
    const auto add = [&](const Tensor& q, int64_t first_key, int64_t last_key) {
      if (last_key <= all.first_key) return;
      const auto seen = [&](const Tensor& x) {
        return positions_of(x, std::max<int64_t>(first_key - all.first_key, 0), last_key - all.first_key);
      };
      parts.push_back({{positions_of(q, first, end - all.first_query()), seen(all.k), seen(all.v), all.scale,
                        last_key == end},
                       first});
    };
    add(all.q, begin, end);
    add(all.previous_q, begin - size, begin);
    add(all.far_q, 0, begin - size);
  }
  return parts;
}

std::vector<Part> parts_of(Attention chunk) {
  if (chunk.dual_chunk > 0) return dual_chunk_parts(chunk);
  if (chunk.slopes.defined() || chunk.gate_sums.defined()) {
    add_sum_channels(chunk);
  } else if (chunk.bias.defined() || chunk.relative_keys.defined()) {
    return table_parts(chunk);
  } else if (chunk.shrink_rates.defined()) {
    apply_shrinking(chunk);
  }
  std::vector<Part> parts;
  add_band(parts, chunk, 0, chunk.near > 0 ? std::min(chunk.near, chunk.reach()) : chunk.window);
  if (chunk.near == 0) return parts;
  if (chunk.far_q.defined()) std::tie(chunk.q, chunk.k) = std::pair(chunk.far_q, chunk.far_k);
  if (chunk.sinks) {
    add_sinks(parts, chunk);
  } else {
    add_band(parts, chunk, chunk.near, chunk.window);
  }
  return parts;
}

Attended merged_forward(const Attention& chunk) {
  Attended merged;
  for (const Part& part : parts_of(chunk)) {
    const Attended own = primitive_forward(part.primitive);
    if (!merged.out.defined() && own.out.size(2) == chunk.q.size(2)) {
      merged = own;
      continue;
    }
    if (!merged.out.defined())
      merged = {fused::empty_heads(chunk.q).zero_(),
                at::full(chunk.q.sizes().slice(0, 3), -INFINITY, own.logsumexp.options())};
    const Tensor logsumexp = part.rows_of(merged.logsumexp);
    const Tensor share = (own.logsumexp - logsumexp).sigmoid().unsqueeze(3);
    part.rows_of(merged.out).lerp_(own.out, share.to(own.out.scalar_type()));
    logsumexp.copy_(at::logaddexp(logsumexp, own.logsumexp));
  }
  if (chunk.sink_logits.defined()) fused::add_sink_logits(merged.out, merged.logsumexp, chunk.sink_logits);
  return merged;
}

// The parts are made again, this time under autograd, which takes their gradients back to the chunk's inputs.
std::vector<Tensor> merged_backward(const Attention& chunk, const Attended& merged,
                                    const Tensor& out_gradient) {
  const std::vector<Part> parts = [&] {
    const at::AutoGradMode with_gradients(true);
    return parts_of(chunk);
  }();
  std::vector<Tensor> inputs = chunk.inputs();
  const auto is_wanted = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  std::vector<Tensor> wanted;
  std::ranges::copy_if(inputs, std::back_inserter(wanted), is_wanted);
  std::vector<Tensor> totals(wanted.size());
  std::vector<Tensor> operands;
  std::vector<Tensor> shares;
  const auto add = [&](const Tensor& operand, const Tensor& share) {
    if (!operand.requires_grad()) return;
    operands.push_back(operand);
    shares.push_back(share);
  };
  if (is_wanted(chunk.sink_logits))
    add(chunk.sink_logits,
        fused::sink_logits_gradient(merged.out, merged.logsumexp, chunk.sink_logits, out_gradient));
  // Dual Chunk has three parts for each of its chunks, whose gradients together would grow with the square of
  // T.
  constexpr size_t kPartsAtOnce = 3;
  for (size_t done = 0; const Part& part : parts) {
    const Primitive& primitive = part.primitive;
    const auto [q, k, v] = primitive_backward(
        primitive, {part.rows_of(merged.out), part.rows_of(merged.logsumexp)}, part.rows_of(out_gradient));
    add(primitive.q, q);
    add(primitive.k, k);
    add(primitive.v, v);
    const bool is_last = ++done == parts.size();
    if (operands.empty() || (!is_last && done % kPartsAtOnce != 0)) continue;
    const std::vector<Tensor> found =
        torch::autograd::grad(std::exchange(operands, {}), wanted, std::exchange(shares, {}),
                              /*retain_graph=*/!is_last, /*create_graph=*/false, /*allow_unused=*/true);
    for (size_t index = 0; index < found.size(); ++index) {
      if (found[index].defined())
        totals[index] =
            totals[index].defined() ? fused::at_least_fp32(totals[index]) + found[index] : found[index];
    }
  }
  for (size_t next = 0; Tensor& input : inputs) input = is_wanted(input) ? totals[next++] : Tensor();
  return inputs;
}

int64_t queries_per_chunk(const Attention& attention) {
  if (attention.shrink_rates.defined()) return attention.shrink_span;
  return attention.slopes.defined() || attention.gate_sums.defined() ? queries_per_centre(attention)
                                                                     : attention.q.size(2);
}

}  // namespace

Tensor attend_fused(const Attention& attention, int64_t chunk_queries) {
  Tensor out = attend_by_chunks(attention, chunk_queries > 0 ? chunk_queries : queries_per_chunk(attention),
                                {merged_forward, merged_backward});
  if (!attention.relative_values.defined()) return out;
  const Tensor& table = attention.relative_values;
  const int64_t width = *attention.fused_channels();
  const int64_t far_row = first_far_distance(attention);
  const Tensor by_slot = out.narrow(3, 0, width);
  const Tensor by_distance = by_slot.gather(3, slots_by_distance(attention, width).expand(by_slot.sizes()));
  const Tensor added =
      by_distance.to(table.scalar_type()).matmul(above_far(table, width, far_row)) + table[far_row];
  return (out.slice(3, -attention.v.size(3)) + added).to(out.scalar_type());
}

}  // namespace ropewalk
