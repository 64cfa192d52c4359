#include "orchestrator/search/optuna.h"

#include <sys/socket.h>

#include <array>

#include "orchestrator/inputs/cache.h"
#include "support/channel.h"

namespace ropewalk {
namespace {

ChildOptions serving(const Descriptor& socket) {
  ChildOptions options = helper_command({"--serve"});
  options.input = socket.number();
  // The workers have the cores.
  options.environment["OMP_NUM_THREADS"] = "1";
  return options;
}

}  // namespace

Optuna::Optuna() : sockets_(socket_pair()), child_(serving(sockets_.second)) {
  sockets_.second = Descriptor();
}

Json Optuna::ask(const Json& question) {
  const int socket = sockets_.first.number();
  const auto checked = [&](ssize_t size) {
    if (size < 0 && errno == EINTR) return ssize_t{0};
    if (size > 0) return size;
    child_.end(SIGTERM, 1);
    fail<InputError>("the search's Python has ended: {}", helper_failure(child_.read_output()));
  };
  const std::string line = to_text(question) + "\n";
  for (size_t sent = 0; sent < line.size();)
    sent += checked(send(socket, line.data() + sent, line.size() - sent, MSG_NOSIGNAL));
  std::string answer;
  for (std::array<char, 4096> buffer{}; !answer.ends_with('\n');)
    answer.append(buffer.data(), checked(recv(socket, buffer.data(), buffer.size(), 0)));
  // A pipe that is full of warnings would block it.
  child_.read_output();
  return from_text(answer);
}

std::string python_for_search(const std::string& sampler) try {
  return ask_helper({{"step", "check_sampler"}, {"sampler", sampler}}).at("python");
} catch (const InputError& error) {
  fail<InputError>("a search needs Python with Optuna, on the host that runs it: {}", error.what());
}

}  // namespace ropewalk
