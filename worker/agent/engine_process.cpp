#include "worker/agent/engine_process.h"

#include <sys/wait.h>

#include "support/cgroup.h"

namespace ropewalk {
namespace {

ChildOptions engine_command(const std::string& device, int threads, int socket) {
  const std::string program =
      environment_variable("ROPEWALK_ENGINE").value_or(program_folder() / "ropewalk-engine");
  // The engine asks for huge pages. Activations don't fit the processor's cache, and on small pages they
  // don't fit its TLB either.
  const std::string tunables =
      "glibc.malloc.hugetlb=1:" + environment_variable("GLIBC_TUNABLES").value_or("");
  // By default an idle OpenMP thread spins for up to 200 ms, which on a busy machine keeps the one that it
  // waits for from running. The first variable is LLVM's and Intel's, and the second is GCC's.
  return {.arguments = {program, "--serve", device, std::to_string(threads)},
          .environment = {{"OMP_NUM_THREADS", std::to_string(threads)},
                          {"GLIBC_TUNABLES", tunables},
                          {"KMP_BLOCKTIME", environment_variable("KMP_BLOCKTIME").value_or("1")},
                          {"GOMP_SPINCOUNT", environment_variable("GOMP_SPINCOUNT").value_or("30000")}},
          .input = socket};
}

}  // namespace

EngineProcess::EngineProcess(const std::string& device, int threads)
    : EngineProcess(device, threads, socket_pair()) {}

EngineProcess::EngineProcess(const std::string& device, int threads,
                             std::pair<Descriptor, Descriptor> sockets)
    : channel_(std::move(sockets.first)),
      child_(engine_command(device, threads, sockets.second.number())),
      is_on_cpu_(device == "cpu"),
      out_of_memory_kills_(ControlGroups().out_of_memory_kills()) {}

std::optional<Ended> EngineProcess::death() {
  if (!channel_.closed()) return std::nullopt;
  const std::optional<int> status = child_.status();
  if (!status) return std::nullopt;
  // Anybody can send SIGKILL. Only the kernel's own count shows that memory was the reason.
  if (WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL &&
      ControlGroups().out_of_memory_kills() > out_of_memory_kills_) {
    if (is_on_cpu_)
      return Ended{.outcome = Outcome::kOutOfMemory,
                   .error = "the kernel killed the engine for want of memory"};
    // A smaller micro-batch would save only the GPU's memory.
    return Ended{.outcome = Outcome::kCrashed,
                 .error =
                     "the kernel killed the engine for want of the host's memory, not the GPU's. Under "
                     "Slurm, ask for more with -- --mem=SIZE"};
  }
  return Ended{.outcome = Outcome::kCrashed, .error = "the engine " + describe_exit(*status)};
}

double EngineProcess::busy_at() {
  if (look_timer_.due()) {
    const int64_t kills = ControlGroups().out_of_memory_kills();
    const ProcessState now = process_state(child_.id()).value_or(ProcessState{});
    const bool has_computed = std::exchange(cpu_ticks_, now.cpu_ticks) != now.cpu_ticks;
    if ((is_on_cpu_ && has_computed) || now.state == 'D') busy_at_ = steady_seconds();
    // A kill that our engine has outlived was somebody else's.
    if (!now.is_dying) out_of_memory_kills_ = kills;
  }
  return busy_at_;
}

}  // namespace ropewalk
