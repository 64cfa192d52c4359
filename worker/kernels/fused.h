#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/cuda/kernels.h"

// The decoder's operations, with their gradients. Each is one of our kernels for a CPU or a GPU where there
// is one. Otherwise, and always in float64, it is the plain LibTorch that the kernels are tested against.
namespace ropewalk::fused {

// Says whether our CPU kernels can take `x`.
bool has_kernels(const at::Tensor& x);

// Multiplies `x` [..., inputs] by the transpose of `weight` [outputs, inputs], which is first rounded to the
// type of `x`. It adds `bias`, which may be undefined, and for a matrix `x` may have a row for each of its
// rows.
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);

// Computes linear() for a `weight` in fp32 that is being trained. `narrow` is its copy in the type of `x`.
// A GPU adds the weight's gradient straight to `weight.grad()`, and never rounds it.
at::Tensor narrow_linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& narrow,
                         const at::Tensor& bias);

// Computes linear() with a result in fp32, about as exactly as fp32 would, whatever the types of `x` and
// `weight`. A GPU does it as up to three products in `type`, of the operands' high and low halves. For speed
// it leaves out the low halves of a weight that is being trained, and of its inputs. So does a CPU that
// multiplies bf16.
at::Tensor unrounded_linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                            at::ScalarType type);
// Computes the product of unrounded_linear() as a GPU does. The tests also run it on a CPU.
at::Tensor linear_by_halves(const at::Tensor& x, const at::Tensor& weight, at::ScalarType type);

// Computes linear() with our CPU kernel, from operands in fp32 or bf16 that are rounded only `in_bf16`. The
// result has `type`. A weight's gradient is added straight to `weight.grad()`, if that is there.
at::Tensor own_linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                      at::ScalarType type, bool in_bf16);

// Adds a x b to the fp32 matrix `total`, with sums that are never rounded to the operands' type.
void add_product(at::Tensor& total, const at::Tensor& a, const at::Tensor& b);
// Returns such a product by itself.
at::Tensor fp32_product(const at::Tensor& a, const at::Tensor& b);

// Returns the rows of `table` for `tokens`, in fp32.
at::Tensor embed(const at::Tensor& table, const at::Tensor& tokens);

// Returns the sum of the squares of the contiguous `x`.
at::Tensor sum_of_squares(const at::Tensor& x);

// Norm is LayerNorm if it `is_centred`, and otherwise RMSNorm. Only LayerNorm can have a bias.
struct Norm {
  at::Tensor weight, bias;
  double epsilon = 0;
  bool is_centred = false;
};
struct Normalized {
  at::Tensor sum, y;
};
// Returns x + update, where `update` may be undefined, and that sum normalized over its last dimension and
// rounded to `type`.
Normalized add_and_normalize(const at::Tensor& x, const at::Tensor& update, const Norm& norm,
                             at::ScalarType type);

using cuda::Activation;
at::Tensor activate(const at::Tensor& x, Activation activation);
// Splits the last dimension of `x` in two, and returns the activation of the first half times the second
// half.
at::Tensor gated(const at::Tensor& x, Activation activation);

// Rotates the first pairs of each head of `x` [B, heads, T, d] by the tables `cos` and `sin` [T, pairs]. Slot
// 2i pairs with 2i + 1 if `is_adjacent`, and otherwise slot i pairs with i + pairs.
at::Tensor rotate(const at::Tensor& x, const at::Tensor& cos, const at::Tensor& sin, bool is_adjacent);

// Computes the attention of one query, q [1, heads, 1, d], to all of k and v, which are [1, kv heads, T, d]
// in fp32 with contiguous heads. It works on a CPU alone, and has no gradient.
at::Tensor one_query_attention(const at::Tensor& q, const at::Tensor& k, const at::Tensor& v, double scale);

// Changes attention's `out` [B, heads, T, d] and `logsumexp` [B, heads, T] in place, as if each head had one
// more logit, with no value. Given those, a backward kernel yields the right gradients as it is.
void add_sink_logits(const at::Tensor& out, const at::Tensor& logsumexp, const at::Tensor& sink_logits);
// Returns the gradient of those logits, from the changed results.
at::Tensor sink_logits_gradient(const at::Tensor& out, const at::Tensor& logsumexp,
                                const at::Tensor& sink_logits, const at::Tensor& out_gradient);

// Returns the loss, in nats, of each row of `logits` [rows, vocabulary] against its entry in `targets`.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets);

// Head turns the last norm's output into logits.
struct Head {
  // `bias` may be undefined, and so may `narrow`, which is as in narrow_linear().
  at::Tensor weight, narrow, bias;
  // A soft cap of 0 is none.
  double cap = 0;
  at::ScalarType type = at::kFloat;
};
// Returns the logits of `x` [..., D], which are never rounded. Pythia's are near 1,000, where bf16 has steps
// of 4.
at::Tensor logits(const at::Tensor& x, const Head& head);
// Returns the loss of each row of `x` [rows, D]. It holds the logits of only `tile_rows` rows at a time.
at::Tensor head_losses(const at::Tensor& x, const Head& head, const at::Tensor& targets, int64_t tile_rows);
// Returns the sum of those losses times `gains`. It takes each tile's gradients at once, and keeps no logits.
at::Tensor weighted_head_loss(const at::Tensor& x, const Head& head, const at::Tensor& targets,
                              const at::Tensor& gains, int64_t tile_rows);

}  // namespace ropewalk::fused
