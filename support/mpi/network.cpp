#include "support/mpi/network.h"

#include <algorithm>
#include <set>

#include "support/clock.h"
#include "support/errors.h"
#include "support/hardware.h"

namespace ropewalk {

Network::Network() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  if (size == 1) fail("this process is alone in its MPI world: under srun, Slurm needs its PMIx plugin");
  constexpr size_t kWidth = 256;
  std::string own = host_name();
  own.resize(kWidth);
  std::string all(kWidth * size, '\0');
  MPI_Allgather(own.data(), kWidth, MPI_CHAR, all.data(), kWidth, MPI_CHAR, MPI_COMM_WORLD);
  for (int rank = 0; rank < size; ++rank) hosts_.emplace_back(&all[rank * kWidth]);
}

bool Network::Transfer::is_complete() {
  int complete = 0;
  MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  return complete != 0;
}

void Network::send(int to, const Packet& packet) {
  Transfer& transfer = sending_.emplace_back(Transfer{to, encode(packet)});
  MPI_Isend(transfer.bytes.data(), static_cast<int>(transfer.bytes.size()), MPI_BYTE, to, 0, MPI_COMM_WORLD,
            &transfer.request);
}

std::optional<Network::Delivery> Network::receive() {
  sending_.remove_if([](Transfer& transfer) { return transfer.is_complete(); });
  // A probe that finds nothing may still have moved a message in, so it takes two to be sure.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) {
      ++misses;
      continue;
    }
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Transfer& transfer = receiving_.emplace_back(Transfer{status.MPI_SOURCE, std::string(size, '\0')});
    MPI_Imrecv(transfer.bytes.data(), size, MPI_BYTE, &message, &transfer.request);
  }
  std::set<int> held_up;
  for (auto transfer = receiving_.begin(); transfer != receiving_.end(); ++transfer) {
    if (held_up.contains(transfer->peer) || !transfer->is_complete()) {
      held_up.insert(transfer->peer);
      continue;
    }
    std::string_view bytes = transfer->bytes;
    std::optional<Packet> packet = decode(bytes);
    if (!packet) fail("rank {} sent a truncated message", transfer->peer);
    Delivery delivery{transfer->peer, std::move(*packet)};
    receiving_.erase(transfer);
    return delivery;
  }
  return std::nullopt;
}

double Network::pause_seconds(double limit_seconds) const {
  // A large message moves only while both sides poll.
  if (!sending_.empty() || !receiving_.empty()) limit_seconds = std::min(limit_seconds, 2e-4);
  return std::min((steady_seconds() - active_at_) / 8, limit_seconds);
}

void Network::note_activity() { active_at_ = steady_seconds(); }

void Network::finalize() {
  while (!sending_.empty()) {
    receive();
    sleep_seconds(0.001);
  }
  MPI_Finalize();
}

}  // namespace ropewalk
