// Preloaded into a launch that stays on one machine. Open MPI 5.0's mpirun listens on every interface and has
// no setting against it (open-mpi/ompi#14441), so this turns each bind to "any address" into one to loopback.

#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" int bind(int socket, const sockaddr* address, socklen_t size) noexcept {
  sockaddr_in version4{};
  sockaddr_in6 version6{};
  if (address != nullptr && address->sa_family == AF_INET && size == sizeof version4) {
    std::memcpy(&version4, address, size);
    if (version4.sin_addr.s_addr == htonl(INADDR_ANY)) version4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address = reinterpret_cast<const sockaddr*>(&version4);
  } else if (address != nullptr && address->sa_family == AF_INET6 && size == sizeof version6) {
    std::memcpy(&version6, address, size);
    if (IN6_IS_ADDR_UNSPECIFIED(&version6.sin6_addr)) version6.sin6_addr = in6addr_loopback;
    address = reinterpret_cast<const sockaddr*>(&version6);
  }
  return static_cast<int>(syscall(SYS_bind, socket, address, size));
}
