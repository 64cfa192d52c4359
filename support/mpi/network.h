#pragma once

#include <mpi.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "support/packet.h"

namespace ropewalk {

// Packets between MPI ranks. After construction nothing blocks, so a dead or stopped rank can't hang
// another. Packets from one rank arrive in order. Make one per process and use it from one thread.
class Network {
 public:
  Network();
  Network(const Network&) = delete;

  int rank() const { return rank_; }
  // The host of each rank.
  const std::vector<std::string>& hosts() const { return hosts_; }

  void send(int to, const Packet& packet);
  struct Delivery {
    int from;
    Packet packet;
  };
  std::optional<Delivery> receive();

  // How long to sleep before the next receive(). A blocking MPI receive would burn a core, so callers poll:
  // fast just after traffic, and ever more slowly, up to the limit, while there is none.
  double pause_seconds(double limit_seconds = 0.01) const;
  void note_activity();

  // An orderly end, which waits for all other ranks. Without it the launcher ends them.
  void finalize();

 private:
  struct Transfer {
    int peer;
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_complete();
  };

  int rank_ = 0;
  std::vector<std::string> hosts_;
  std::list<Transfer> sending_;
  std::list<Transfer> receiving_;
  double active_at_ = 0;
};

}  // namespace ropewalk
