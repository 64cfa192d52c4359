#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/log_sigmoid.h>

#include <random>

#include "tests/worker/gpu_ways.h"
#include "worker/attention/attention.h"

namespace ropewalk {
namespace {

class FusedAttention : public GpuWays {
 protected:
  static constexpr std::array kMethods = {"plain",       "alibi",         "fox",      "t5",    "shaw",
                                          "shaw's keys", "xpos",          "far keys", "sinks", "far sinks",
                                          "dual chunk",  "learned logit", "far logit"};

  int64_t pick(const std::vector<int64_t>& options) { return options[random_() % options.size()]; }

  // Its `bias` is the table up to the first far distance, and its `gate_sums` are the gates' logits.
  Attention sample(const std::string& method, at::ScalarType type, int64_t queries, int64_t keys,
                   int64_t size, const std::vector<int64_t>& kv_head_counts = {1, 2, 4}) {
    const at::ScalarType wide = c10::promoteTypes(type, at::kFloat);
    const int64_t kv_heads = pick(kv_head_counts);
    const int64_t near = pick({1, 5, 16});
    const auto of_queries = [&] { return draw({2, 4, queries, size}, type, true); };
    const auto of_keys = [&] { return draw({2, kv_heads, keys, size}, type, true); };
    const at::TensorOptions exact = at::TensorOptions(device).dtype(at::kDouble);
    Attention attention{of_queries(), of_keys(), of_keys(), 1 / std::sqrt(size)};
    if (method == "alibi") attention.slopes = at::arange(-1, -9, -2, exact).exp2();
    if (method == "fox") attention.gate_sums = draw({2, 4, keys}, at::kDouble, true);
    if (method == "t5") attention.bias = draw({4, near + 1}, wide, true);
    if (method.starts_with("shaw")) attention.relative_keys = draw({near + 1, size}, wide, true);
    if (method == "shaw") attention.relative_values = draw({near + 1, size}, wide, true);
    if (method == "xpos") attention.shrink_rates = at::arange(1, size + 1, exact) / (-25.0 * size);
    if (method == "xpos") attention.shrink_span = 64;
    if (method.starts_with("far"))
      std::tie(attention.far_q, attention.far_k) = std::pair(of_queries(), of_keys());
    if (method.ends_with("sinks")) attention.sinks = pick({0, 1, 4, 30});
    if (method == "t5" || attention.far_q.defined() || attention.sinks) attention.near = near;
    if (method.ends_with("logit")) attention.sink_logits = draw({4}, wide, true);
    if (method == "dual chunk")
      std::tie(attention.dual_chunk, attention.previous_q, attention.far_q) =
          std::tuple(near + 3, of_queries(), of_queries());
    return attention;
  }

  static Attention completed(const Attention& sample, const std::vector<at::Tensor>& inputs) {
    Attention attention = sample.with_inputs(inputs);
    const at::Tensor distances = at::arange(attention.k.size(2), attention.q.options().dtype(at::kLong));
    for (at::Tensor* constant : {&attention.slopes, &attention.shrink_rates}) {
      if (constant->defined()) *constant = constant->to(attention.q.device());
    }
    if (attention.bias.defined())
      attention.bias = attention.bias.index_select(1, distances.clamp_max(attention.near));
    if (attention.slopes.defined()) attention.bias = attention.slopes.outer(-distances);
    if (attention.gate_sums.defined()) attention.gate_sums = at::log_sigmoid(attention.gate_sums).cumsum(2);
    return attention;
  }

  // Of the output and of every gradient, from plain blocks in float64.
  static double error(const Attention& sample, const std::function<at::Tensor(const Attention&)>& way) {
    using Inputs = std::vector<at::Tensor>;
    return error_of(
        {sample.inputs(), [&](const Inputs& in) { return Inputs{way(completed(sample, in))}; },
         exactly([&](const Inputs& in) { return Inputs{attend_in_blocks(completed(sample, in))}; })});
  }

  void check_compositions();

 private:
  std::mt19937 random_{0};
};

TEST_F(FusedAttention, EachCompositionEqualsTheReference) { check_compositions(); }

TEST_F(FusedAttention, SoDoesEachOfTheCpusTiles) {
  if (!device.is_cpu()) GTEST_SKIP() << "the inputs are drawn on the GPU";
  const JobThreadScope as_cpu({});
  check_compositions();
}

void FusedAttention::check_compositions() {
  // A GPU has no fused kernel for float64.
  const std::array types = {device.is_cpu() ? at::kDouble : at::kFloat, at::kFloat, at::kBFloat16, at::kHalf};
  for (const std::string method : kMethods) {
    for (int round = 0; round < 40; ++round) {
      const at::ScalarType type = types.at(round % 2 == 0 ? 0 : round / 2 % 4);
      const int64_t keys = pick({3, 17, 70, 193});
      const int64_t queries = round % 3 == 0 ? std::min(pick({1, 2, 40}), keys) : keys;
      Attention attention = sample(method, type, queries, keys, pick({6, 8, 32}));
      attention.window = pick({0, 0, 3, 16, 50});
      attention.first_key = queries < keys ? pick({0, 2, 1000}) : 0;
      if (!attention.fused_channels()) continue;
      const int64_t chunk = attention.near > 0 || attention.relative_keys.defined() ? 0 : pick({0, 16, 50});
      EXPECT_LT(error(attention, [&](const Attention& own) { return attend_fused(own, chunk); }),
                tolerance_of(type))
          << method << " " << type << ": " << queries << " queries, " << keys << " keys from "
          << attention.first_key << ", window " << attention.window << ", near " << attention.near
          << ", chunk " << chunk;
    }
  }
}

TEST_F(FusedAttention, BlocksThatAreComputedAgainHaveTheSameGradients) {
  for (const std::string method : kMethods) {
    Attention attention = sample(method, at::kDouble, 37, 37, 6);
    attention.cap = 2;
    attention.window = pick({0, 9});
    EXPECT_LT(error(attention, [](const Attention& own) { return attend_in_blocks(own, 8); }), 1e-12)
        << method;
  }
}

// Here a steep head's sums reach thousands. A gate's gradient is a sum of up to half a section of numbers
// that were rounded to bf16, which leaves it about 3% off under gates as steep as these.
TEST_F(FusedAttention, SumsStayExactInLongSequences) {
  for (const std::string method : {"alibi", "fox"}) {
    for (const auto& [type, tolerance] :
         {std::pair(at::kFloat, 5e-4), {at::kBFloat16, method == "fox" ? 5e-2 : 1e-2}}) {
      EXPECT_LT(
          error(sample(method, type, 3000, 3000, 8), [](const Attention& own) { return attend_fused(own); }),
          tolerance)
          << method << " " << type;
    }
  }
  // With a key for each head, these are five sections of one chunk.
  const auto whole = [](const Attention& own) { return attend_fused(own); };
  EXPECT_LT(error(sample("fox", at::kBFloat16, 4200, 4200, 8, {4}), whole), 5e-2);
  const Attention last = sample("alibi", at::kHalf, 3, 1 << 17, 8);
  EXPECT_LT(error(last, [](const Attention& own) { return attend_fused(own); }), tolerance_of(at::kHalf));
}

TEST_F(FusedAttention, EachKindPassesItsOwnCheck) {
  for (const std::string method : kMethods) {
    for (const auto& [type, queries, window] :
         {std::tuple(at::kBFloat16, 40, 0), {at::kFloat, 40, 1}, {at::kHalf, 1, 0}}) {
      Attention attention = sample(method, type, queries, 40, 16);
      attention.window = attention.dual_chunk > 0 ? 0 : window;
      EXPECT_TRUE(takes_fused_attention(completed(attention, attention.inputs()))) << method << " " << type;
    }
  }
}

}  // namespace
}  // namespace ropewalk
