#include "worker/kernels/simd/kernels.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <cmath>

#include "worker/attention/attention.h"
#include "worker/kernels/fused.h"

namespace ropewalk {
namespace {

using at::Tensor;
using Inputs = std::vector<Tensor>;
using Operation = std::function<Tensor(const Inputs&)>;

class Kernel : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { simd::use_instruction_set(GetParam(), /*forces_bf16=*/true); }
  void TearDown() override { simd::use_instruction_set(""); }

  Tensor draw(at::IntArrayRef sizes, at::ScalarType type = at::kFloat) {
    return at::randn(sizes, random).to(type);
  }

  // The result and every gradient, against `plain` in float64, where no kernel is used.
  void compare(const Inputs& inputs, const Operation& fast, const Operation& plain) {
    Inputs own;
    Inputs exact;
    for (const Tensor& input : inputs) {
      own.push_back(input.detach().requires_grad_());
      exact.push_back(input.to(at::kDouble).detach().requires_grad_());
    }
    const Tensor actual = fast(own);
    const Tensor expected = plain(exact);
    const Tensor upstream = draw(actual.sizes(), actual.scalar_type());
    actual.backward(upstream);
    expected.backward(upstream.to(at::kDouble));
    const double tolerance = actual.scalar_type() == at::kBFloat16 ? 1e-2 : 5e-5;
    const auto check = [&](const Tensor& one, const Tensor& other, size_t which) {
      EXPECT_LE((one - other).abs().max().item<double>(), tolerance * (other.abs().max().item<double>() + 1))
          << (which == 0 ? "result" : "gradient " + std::to_string(which)) << " for " << inputs[0].sizes();
    };
    check(actual, expected, 0);
    for (size_t index = 0; index < inputs.size(); ++index)
      check(own[index].grad(), exact[index].grad(), index + 1);
  }

  at::Generator random = at::detail::createCPUGenerator(3);
};

INSTANTIATE_TEST_SUITE_P(OnEach, Kernel, testing::ValuesIn(simd::instruction_sets()),
                         [](const auto& one) { return one.param; });

TEST_P(Kernel, Linear) {
  for (const auto& [rows, inputs, outputs] : {std::tuple(1, 1, 1),
                                              {7, 3, 5},
                                              {8, 17, 33},
                                              {16, 130, 770},
                                              {53, 128, 64},
                                              {530, 521, 37},
                                              {29, 130, 770},
                                              {40, 1, 40},
                                              {40, 40, 1},
                                              {21, 1100, 300},
                                              {1100, 34, 140}}) {
    for (const auto& [x_type, weight_type] :
         {std::pair(at::kFloat, at::kFloat), {at::kBFloat16, at::kFloat}, {at::kBFloat16, at::kBFloat16}}) {
      const Tensor bias = rows % 2 == 0 ? draw({outputs}) : draw({rows, outputs});
      compare(
          {draw({rows, inputs}, x_type), draw({outputs, inputs}, weight_type), bias},
          [type = x_type](const Inputs& in) {
            return fused::own_linear(in[0], in[1], in[2], type, type == at::kBFloat16);
          },
          [](const Inputs& in) { return at::linear(in[0], in[1]) + in[2]; });
    }
    // A weight in bf16 is widened without any loss.
    const Tensor weight = draw({outputs, inputs}, at::kBFloat16);
    compare(
        {draw({rows, inputs})}, [&](const Inputs& in) { return fused::linear(in[0], weight, {}); },
        [&](const Inputs& in) { return at::linear(in[0], weight.to(at::kDouble)); });
  }
}

// Small whole numbers are exact in bf16, so their products show any sum that is rounded too early.
TEST_P(Kernel, AWeightsGradientIsSummedInFp32OverPasses) {
  const Tensor x = at::randint(-8, 8, {700, 45}, random).to(at::kBFloat16);
  const Tensor upstream = at::randint(-8, 8, {700, 70}, random).to(at::kBFloat16);
  const Tensor weight = draw({70, 45}).requires_grad_();
  for (int pass = 0; pass < 3; ++pass) fused::linear(x, weight, {}).backward(upstream);
  EXPECT_TRUE(weight.grad().to(at::kDouble).equal(3 * upstream.to(at::kDouble).t().mm(x.to(at::kDouble))));
}

TEST_P(Kernel, AStepOfDecoding) {
  const auto error = [](const Tensor& one, const Tensor& exact) {
    return (one - exact).abs().max().item<double>();
  };
  for (const auto& [keys, size] : {std::pair(1, 1), {70, 6}, {131, 64}, {1500, 48}}) {
    const Tensor q = draw({1, 6, 1, size});
    const Tensor cache = draw({2, 1, 2, keys + 5, size}).narrow(3, 2, keys);
    const Tensor exact =
        attend_in_blocks({q.to(at::kDouble), cache[0].to(at::kDouble), cache[1].to(at::kDouble), 0.3});
    EXPECT_LT(error(fused::one_query_attention(q, cache[0], cache[1], 0.3), exact), 1e-5) << keys;
  }
}

TEST_P(Kernel, RowOperations) {
  for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
    for (const int64_t size : {1, 6, 16, 37, 130}) {
      const auto norm = [](at::ScalarType to) {
        return
            [to](const Inputs& in) { return fused::add_and_normalize(in[0], {}, {in[1], {}, 1e-2}, to).y; };
      };
      compare({draw({2, 67, size}), draw({size})}, norm(type), norm(at::kDouble));
      const auto with_update = [](at::ScalarType to) {
        return [to](const Inputs& in) {
          const auto [sum, y] = fused::add_and_normalize(in[0], in[1], {in[2], {}, 1e-2}, to);
          return y + sum.to(to);
        };
      };
      compare({draw({2, 67, size}), draw({2, 67, size}, type), draw({size})}, with_update(type),
              with_update(at::kDouble));
      const auto swiglu = [](const Inputs& in) { return fused::gated(in[0], fused::Activation::kSilu); };
      compare({draw({3, 5, 2 * size}, type) * 20}, swiglu, swiglu);
      const Tensor angles = draw({9, size});
      const auto rotate = [&](const Inputs& in) {
        return fused::rotate(in[0].transpose(1, 2), angles.cos(), angles.sin(), false);
      };
      for (const int64_t unturned : {0, 3})
        compare({draw({2, 9, 3, 2 * size + unturned}, type)}, rotate, rotate);
    }
  }
  for (const int64_t size : {2, 19, 256, 5003}) {
    const Tensor targets = at::randint(size, {11}, random);
    const auto loss = [&](const Inputs& in) { return fused::cross_entropy(in[0], targets); };
    compare({draw({11, size}) * 8}, loss, loss);
  }
}

TEST_P(Kernel, AttentionWithWindowBiasAndCap) {
  for (int round = 0; round < 60; ++round) {
    const auto pick = [&](std::vector<int64_t> options) {
      return options[at::randint(std::ssize(options), {}, random).item<int64_t>()];
    };
    const int64_t length = pick({1, 2, 15, 33, 64, 97, 130, 257, 300});
    const int64_t size = pick({1, 5, 8, 32, 35, 64});
    const int64_t kv_heads = pick({1, 2, 4});
    const int64_t window = pick({0, 0, 1, 7, 100});
    const auto cap = static_cast<double>(pick({0, 0, 2, 50}));
    SCOPED_TRACE(testing::Message() << "window " << window << ", cap " << cap << ", round " << round);
    const at::ScalarType type = round % 3 == 0 ? at::kBFloat16 : at::kFloat;
    Inputs inputs = {draw({2, length, 4, size}, type).transpose(1, 2),
                     draw({2, kv_heads, length, size}, type), draw({2, kv_heads, length, size}, type)};
    if (round % 2 == 0) inputs.push_back(draw({4, length + 3}));
    const auto attention = [&](const Inputs& in) {
      return Attention{
          in[0], in[1], in[2], 1 / std::sqrt(size), cap, window, in.size() > 3 ? in[3] : Tensor()};
    };
    const auto plain = [&](const Inputs& in) { return attend_in_blocks(attention(in)); };
    compare(inputs, [&](const Inputs& in) { return attend_in_tiles(attention(in)); }, plain);
  }
}

TEST_P(Kernel, AttentionWithGatesOrACurve) {
  for (const auto& [queries, keys, window] :
       {std::tuple(1, 1, 0), {33, 33, 0}, {70, 131, 0}, {200, 200, 45}, {500, 500, 0}}) {
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      const Inputs heads = {draw({2, 4, queries, 8}, type), draw({2, 2, keys, 8}, type),
                            draw({2, 2, keys, 12}, type)};
      const auto check = [&](Inputs terms, const std::function<void(Attention&, const Inputs&)>& add) {
        terms.insert(terms.begin(), heads.begin(), heads.end());
        const auto attention = [&, reach = window](const Inputs& in) {
          Attention own{in[0], in[1], in[2], 0.3, 0, reach};
          add(own, in);
          return own;
        };
        compare(
            terms, [&](const Inputs& in) { return attend_in_tiles(attention(in)); },
            [&](const Inputs& in) { return attend_in_blocks(attention(in), 1000); });
      };
      check({draw({2, 4, keys})}, [](Attention& own, const Inputs& in) {
        own.gate_sums = at::log_sigmoid(in[3]).cumsum(2, at::kDouble);
      });
      // The gradients of a curve's units are sums that all but cancel, in which the rounding of the output
      // shows.
      if (type == at::kBFloat16) continue;
      check({at::arange(keys, at::kFloat).log1p(), draw({queries}).sigmoid(), draw({9}), draw({9}),
             draw({4, 9})},
            [](Attention& own, const Inputs& in) {
              own.curve = [in](const AttentionBlock&) {
                return fused::Curve{in[3], in[4], in[5], in[6], in[7]};
              };
              own.block_bias = [in](const AttentionBlock& block) {
                const Tensor input = in[3].take(block.distances()) * in[4].unsqueeze(1);
                return (input.unsqueeze(2) * in[5] + in[6]).relu().matmul(in[7].t()).permute({2, 0, 1});
              };
            });
    }
  }
}

// Far keys are skipped only where a bound shows that they can't count.
TEST_P(Kernel, AttentionFindsAFarKeyThatOutweighsItsBias) {
  const Tensor bias = at::arange(700, at::kFloat).outer(at::arange(1, 3, at::kFloat) * -0.1).t().contiguous();
  const Tensor q = draw({1, 2, 700, 8});
  const Tensor k = draw({1, 1, 700, 8});
  const auto attention = [](const Inputs& in) { return Attention{in[0], in[1], in[2], 1, 0, 0, in[3]}; };
  const auto check = [&] {
    compare(
        {q, k, draw(k.sizes()), bias}, [&](const Inputs& in) { return attend_in_tiles(attention(in)); },
        [&](const Inputs& in) { return attend_in_blocks(attention(in)); });
  };
  check();
  bias.select(1, 650).fill_(3);
  check();
  bias.select(1, 650).fill_(-65);
  k[0][0][2].copy_(q[0][0][690] * 80 / q[0][0][690].square().sum());
  check();
}

// Each far key's weight is below fp32's rounding of the near one's, and together they still count.
TEST_P(Kernel, AttentionKeepsManyFaintKeys) {
  constexpr int64_t kLength = 3000;
  const Tensor zeros = draw({1, 1, kLength, 1}).zero_();
  const Tensor bias = draw({1, kLength}).fill_(-17);
  bias[0][0].fill_(0);
  // Any mean of ones is 1.
  EXPECT_LT((attend_in_tiles({zeros, zeros, zeros + 1, 1, 0, 0, bias}) - 1).abs().max().item<double>(), 1e-5);
}

TEST_P(Kernel, ANanIsNeverLost) {
  const Tensor x = draw({1, 1, 40, 8});
  const Tensor spoilt = x.clone();
  spoilt[0][0][3][2].fill_(NAN);
  EXPECT_TRUE(attend_in_tiles({x, spoilt, x}).slice(2, 3).isnan().all().item<bool>());
  const Tensor one = draw({1}).fill_(1);
  const fused::Curve curve{draw({40}).fill_(NAN), draw({40}).fill_(1), one, one, one.unsqueeze(0)};
  EXPECT_TRUE(fused::tiled_attention({.q = x, .k = x, .v = x, .curve = curve}).isnan().all().item<bool>());
  EXPECT_TRUE(fused::gated(spoilt, fused::Activation::kSilu).isnan().any().item<bool>());
  EXPECT_TRUE(fused::cross_entropy(spoilt[0][0], at::randint(1, {40})).isnan().any().item<bool>());
}

}  // namespace
}  // namespace ropewalk
