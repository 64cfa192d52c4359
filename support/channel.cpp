#include "support/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cmath>

#include "support/errors.h"

namespace ropewalk {

void Channel::send(const Packet& packet) {
  outgoing_ += encode(packet);
  write_some();
}

std::optional<Packet> Channel::receive() {
  write_some();
  read_some();
  std::string_view rest = incoming_;
  std::optional<Packet> packet = decode(rest);
  incoming_.erase(0, incoming_.size() - rest.size());
  return packet;
}

void Channel::wait(double timeout_seconds) {
  pollfd watched{socket_.number(), static_cast<short>(has_unsent() ? POLLIN | POLLOUT : POLLIN), 0};
  double whole = 0;
  const double fraction = std::modf(timeout_seconds, &whole);
  const timespec timeout{static_cast<time_t>(whole), static_cast<long>(fraction * 1e9)};
  ppoll(&watched, 1, &timeout, nullptr);
  write_some();
}

void Channel::write_some() {
  while (has_unsent()) {
    const ssize_t size =
        ::send(socket_.number(), &outgoing_[sent_], outgoing_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0) break;  // The reading side reports a peer that has gone.
    sent_ += size;
  }
  outgoing_.clear();
  sent_ = 0;
}

void Channel::read_some() {
  std::array<char, 65536> buffer;
  while (!closed_) {
    const ssize_t size = recv(socket_.number(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    closed_ = size <= 0;
    if (!closed_) incoming_.append(buffer.data(), size);
  }
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_with_errno("can't make a socket");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace ropewalk
