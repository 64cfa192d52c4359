#pragma once

#include <optional>
#include <string>

#include "schema/messages.h"
#include "support/channel.h"
#include "support/clock.h"
#include "support/process.h"

namespace ropewalk {

// An engine as its worker sees it. Destroying this kills the engine.
class EngineProcess {
 public:
  EngineProcess(const std::string& device, int threads);

  Channel& channel() { return channel_; }
  // What it has printed since the last call.
  std::string read_output() { return child_.read_output(); }

  // How it ended, once it has and all its packets are received.
  std::optional<Ended> death();

  // The lease starts again. It also does so whenever the engine is found computing on a CPU or waiting for a
  // disk.
  void note_life() { alive_at_ = steady_seconds(); }
  double silent_seconds();

 private:
  EngineProcess(const std::string& device, int threads, std::pair<Descriptor, Descriptor> sockets);

  Channel channel_;
  Child child_;
  // A stuck GPU engine spins, so there CPU time shows nothing.
  bool cpu_time_is_life_;
  double alive_at_ = steady_seconds();
  int64_t cpu_ticks_ = 0;
  int64_t out_of_memory_kills_;
  Every look_timer_{0.5};
};

}  // namespace ropewalk
