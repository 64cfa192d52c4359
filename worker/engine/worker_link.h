#pragma once

#include <optional>

#include "support/channel.h"

namespace ropewalk {

// The engine's line to its worker. An engine that runs one task alone has none, and prints what it would
// send.
class WorkerLink {
 public:
  WorkerLink() = default;
  explicit WorkerLink(Descriptor socket) : channel_(Channel(std::move(socket))) {}

  // Returns once the packet is written.
  void send(const Packet& packet);
  // Blocks until a packet of this type comes, noting any orders on the way. Exits if the worker has gone.
  Packet await(const std::string& type);

  struct Orders {
    bool checkpoint = false;
    bool stop = false;
  };
  // Those since the last call. SIGUSR1 counts as an order to checkpoint. Never blocks.
  Orders take_orders();

 private:
  void note(const Packet& packet);

  std::optional<Channel> channel_;
  Orders orders_;
};

}  // namespace ropewalk
