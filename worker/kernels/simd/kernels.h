#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The CPU kernels, on plain memory. Each call runs on one thread, over the range of work that it is given.
namespace ropewalk::simd {

// Matrix is a strided view of bf16 or fp32 values. Its strides count elements, and one of them is 1.
struct Matrix {
  const void* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  bool is_bf16 = false;

  // Returns the part that begins at this row and column.
  Matrix from(int64_t row, int64_t column) const {
    if (data == nullptr) return *this;
    const int64_t bytes = (row * row_stride + column * column_stride) * (is_bf16 ? 2 : 4);
    return {static_cast<const char*>(data) + bytes, row_stride, column_stride, is_bf16};
  }
  Matrix transposed() const { return {data, column_stride, row_stride, is_bf16}; }
  // A kernel writes its results through this.
  template <typename Value>
  Value* row(int64_t index) const {
    return static_cast<Value*>(const_cast<void*>(data)) + index * row_stride;
  }
};

// Product describes c[rows, columns] = a[rows, depth] x b[depth, columns] + addend. Its sums are fp32.
struct Product {
  // The rows of `c` and of `addend` are contiguous. `addend` is fp32, and may be `c` itself, or have no data.
  Matrix a, b, c, addend;
  int64_t rows = 0, columns = 0, depth = 0;
  // If it is set, a and b are rounded to bf16, and the processor multiplies two values in each lane.
  bool in_bf16 = false;
};

// HeadStrides holds the strides of a [B, heads, T, d] array whose last stride is 1.
struct HeadStrides {
  int64_t batch, head, position;

  int64_t at(int64_t b, int64_t h, int64_t t) const { return b * batch + h * head + t * position; }
};

// Heads is a [B, heads, T, d] array of bf16 or fp32.
struct Heads {
  void* data = nullptr;
  HeadStrides strides{};
  bool is_bf16 = false;

  // Returns one head, as [T, d].
  Matrix of(int64_t batch, int64_t head) const {
    return Matrix{data, strides.position, 1, is_bf16}.from(0, strides.at(batch, head, 0));
  }
};

// A block of attention has this many queries. The arrays that a vector of them reads, which are those by
// distance and by query, have kPadding more entries on each side.
inline constexpr int64_t kQueryBlock = 64;
inline constexpr int64_t kPadding = 2 * kQueryBlock;

// CurveArrays is a bias of the sum over units of gain x relu(weight x input + offset). The input is the
// product of a number for the distance, which never falls, and a positive one for the query.
struct CurveArrays {
  // There are at most 64.
  int64_t units = 0;
  const float *by_distance = nullptr, *by_query = nullptr;
  // These are [units], [units] and [heads, units].
  const float *weights = nullptr, *offsets = nullptr, *gains = nullptr;
};

// AttentionArrays holds the inputs and outputs of attention's forward pass.
struct AttentionArrays {
  // `size` is the head size of queries and keys.
  int64_t heads = 0, kv_heads = 0, queries = 0, keys = 0, size = 0, value_size = 0;
  float scale = 1, cap = 0;
  // Query i lies at the distance i + lead - j from key j, and sees it if that is from 0 to below `window`.
  int64_t lead = 0, window = 0;
  // This is as in Product.
  bool in_bf16 = false;
  Heads q, k, v, out;
  // `logsumexp` is [B, heads, queries].
  float* logsumexp = nullptr;
  // pack_keys writes `packed_size` floats here for each [B, kv head].
  float* packed = nullptr;
  int64_t packed_size = 0;

  // `bias` is null, or a table by head and distance. `bias_stride` is 0 if the heads share it.
  const float* bias = nullptr;
  int64_t bias_stride = 0;
  // `gate_sums` is null, or is [B, heads, keys] and never rises. A logit gains the query's less the key's.
  const double* gate_sums = nullptr;
  CurveArrays curve;
  // `longest_keys` is the largest norm of a key in each [B, kv head]. `bias_ceiling` is laid out like `bias`,
  // and holds its maximum from each distance on. These show which keys are too far away to count. If the
  // first is null, all keys are visited.
  const float *longest_keys = nullptr, *bias_ceiling = nullptr;
};

// AttentionGradients holds the gradients of attention's backward pass, which reads `out` and writes the rest.
struct AttentionGradients {
  Heads out, q, k, v;
  // Each [B, head] first sums its own gradients of keys and values, in `head_size` floats of these.
  float* by_head = nullptr;
  int64_t head_size = 0;
  // The others are null where no gradient is needed, and must be zeroed. Each [B, head] has a row of
  // `stride`, which is padded.
  int64_t stride = 0;
  float *bias = nullptr, *gate_sums = nullptr, *curve_by_distance = nullptr, *curve_by_query = nullptr;
  // This is [B, heads, units, 2]. Over the logits at which a unit is active, it sums their gradients, and
  // those times the input.
  float* curve_sums = nullptr;
};

// OneQuery is the attention of one position, for the `heads` that share one key head. `q` is scaled already,
// and it and `out` are [heads, size]. `k` and `v` are [keys, size].
struct OneQuery {
  int64_t heads, keys, size;
  const float *q, *k, *v;
  float* out;
};

// NormArrays holds the operands of RMSNorm over rows of `size`. Here and below, `void` arrays hold bf16 or
// fp32, as `is_bf16` says. Arithmetic is always fp32.
struct NormArrays {
  bool is_bf16;
  int64_t size;
  const float *x, *weight;
  float* inverse_roots;
  float epsilon;
  // If `update` is set, what is normalized is x + update, which is written to `sum`.
  const void* update = nullptr;
  float* sum = nullptr;
};

// NormGradients holds those of RMSNorm. The kernel adds to `weight`. Where there was an update, `sum` is
// added to what reaches `x` through the norm, and `update` gets a copy of that. Otherwise both are null.
struct NormGradients {
  const void* y;
  const float* sum;
  float* x;
  void* update;
  float* weight;
};

// RotationArrays holds the operands of RoPE's rotation of `x`, which is [B, heads, T, d].
struct RotationArrays {
  bool is_bf16;
  int64_t heads, length, size, pairs;
  const void* x;
  HeadStrides strides;
  // [T, pairs]
  const float *cos, *sin;
  // `direction` is 1 to rotate, and -1 to rotate back.
  float direction;
  // [B, T, heads, d]
  void* out;
};

// Kernels is the table of kernels for one instruction set. Unless noted, [first, last) is a range of rows.
struct Kernels {
  // Products are made of tiles that are `tile_columns` wide.
  int64_t tile_columns;
  void (*multiply)(const Product&);
  // Attention begins with pack_keys() for each key head, and its backward pass ends with sum_heads() for
  // each.
  int64_t (*packed_size)(const AttentionArrays&, bool is_backward);
  void (*pack_keys)(const AttentionArrays&, bool is_backward, int64_t batch, int64_t kv_head);
  // Computes attention for one block of queries of one head.
  void (*attend)(const AttentionArrays&, int64_t batch, int64_t head, int64_t first_query);
  void (*attend_backward)(const AttentionArrays&, const AttentionGradients&, int64_t batch, int64_t head);
  void (*sum_heads)(const AttentionArrays&, const AttentionGradients&, int64_t batch, int64_t kv_head);
  void (*rms_norm)(const NormArrays&, void* y, int64_t first, int64_t last);
  void (*rms_norm_backward)(const NormArrays&, const NormGradients&, int64_t first, int64_t last);
  // Computes SwiGLU. A row of `x` is `size` gates, then `size` values.
  void (*swiglu)(bool is_bf16, int64_t size, const void* x, void* y, int64_t first, int64_t last);
  void (*swiglu_backward)(bool is_bf16, int64_t size, const void* x, const void* y_gradient, void* x_gradient,
                          int64_t first, int64_t last);
  // Rotates half-split pairs. The range [first, last) is over the B x T tokens.
  void (*rotate)(const RotationArrays&, int64_t first, int64_t last);
  float (*sum_of_squares)(const float* x, int64_t size);
  float (*log_sum_exp)(const float* x, int64_t size);
  // Writes gain * exp(x - shift) to `out`.
  void (*scaled_exp)(const float* x, int64_t size, float shift, float gain, float* out);
  // Does what `multiply` does, where the rows of a and the columns of b are contiguous. It is faster for few
  // rows.
  void (*multiply_few_rows)(const Product&);
  void (*attend_one_query)(const OneQuery&);
  bool has_bf16_products;
};

// Returns the kernels for the widest instructions that this processor has.
const Kernels& kernels();

// Says whether those multiply bf16 faster than fp32, so that `in_bf16` is of use.
bool multiplies_bf16();

// Returns the instruction sets that this processor can run, widest first. It is for tests.
std::vector<std::string> instruction_sets();
// Makes kernels() use the instruction set `name`. With `forces_bf16`, it multiplies bf16 even if it has to
// imitate the instruction. It is for tests.
void use_instruction_set(const std::string& name, bool forces_bf16 = false);

}  // namespace ropewalk::simd
