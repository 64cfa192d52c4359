#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace ropewalk {

struct ChildOptions {
  std::vector<std::string> arguments;
  // Changes to our environment; no value removes the variable.
  std::map<std::string, std::optional<std::string>> environment;
  // Becomes the child's standard input. The default is /dev/null.
  int input = -1;
  // What the child gets when we die.
  int orphan_signal = SIGKILL;
};

// A child process that can't outlive us. It has a process group of its own, so Ctrl-C reaches only us.
class Child {
 public:
  explicit Child(const ChildOptions& options);
  Child(const Child&) = delete;
  ~Child();

  pid_t id() const { return id_; }
  // What it has written to stdout and stderr since the last call. Never blocks.
  std::string read_output();
  // Its wait status, once it has ended. Never blocks.
  std::optional<int> status();
  // Sends `signal`, and SIGKILL after the grace. Returns once the child has ended.
  void end(int signal, double grace_seconds);

 private:
  pid_t id_ = -1;
  Descriptor output_;
  std::optional<int> status_;
};

struct CommandResult {
  bool succeeded = false;
  std::string output;
};

// Runs a command to its end. One that outlasts the timeout is ended, and has not succeeded.
CommandResult run_command(const ChildOptions& options, double timeout_seconds);

// "exited with status 3" or "was killed by signal 9 (Killed)".
std::string describe_exit(int wait_status);

// The kernel kills this process when its parent dies.
void die_with_parent();

// The fields of /proc/ID/stat that we use. Empty if there is no such process.
struct ProcessState {
  char state = '?';
  int64_t cpu_ticks = 0;
  int64_t start_ticks = 0;
  // It has been killed or is exiting. A large process takes seconds to go.
  bool is_dying = true;
};
std::optional<ProcessState> process_state(pid_t id);

// From now on `signal` is only counted, and take_signal says once whether it has come.
void catch_signal(int signal);
bool take_signal(int signal);

std::optional<std::string> environment_variable(const char* name);

}  // namespace ropewalk
