// kernel-timer product PRECISION | attention KIND
// Prints the seconds that one call takes on one thread, at best. benchmarks/kernels.py has the same work for
// the peer.

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include "support/clock.h"
#include "worker/attention/attention.h"
#include "worker/kernels/fused.h"
#include "worker/runtime/device.h"

namespace {

double best_of(int calls, const std::function<void()>& work) {
  double best = INFINITY;
  for (int call = 0; call < calls; ++call) {
    const double began = ropewalk::steady_seconds();
    work();
    best = std::min(best, ropewalk::steady_seconds() - began);
  }
  return best;
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  using namespace ropewalk;
  open_device("cpu", 1);
  const at::NoGradGuard no_grad;
  if (std::string_view(argv[1]) == "product") {
    const at::Tensor x =
        at::randn({1024, 128}).to(std::string_view(argv[2]) == "bf16" ? at::kBFloat16 : at::kFloat);
    const at::Tensor weight = at::randn({704, 128});
    fmt::print("{}\n", best_of(100, [&] { fused::linear(x, weight, {}); }));
    return 0;
  }
  const std::string kind = argv[2];
  const at::Tensor all = at::randn({3, 1, 8, 8192, 64});
  Attention attention{all[0], all[1], all[2], 0.125, 0, kind == "window" ? 1024 : 0};
  if (kind == "alibi")
    attention.bias = at::arange(1, 9, at::kFloat).neg().exp2().outer(at::arange(8192, at::kFloat)).neg();
  if (kind == "t5") attention.bias = at::randn({8, 8192});
  fmt::print("{}\n", best_of(2, [&] { attend(attention); }));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
