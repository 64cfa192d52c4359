#pragma once

#include <optional>
#include <string>
#include <thread>

#include "schema/run_folder.h"
#include "support/errors.h"

namespace ropewalk {

class FolderInUse : public InputError {
 public:
  using InputError::InputError;
};

// The right to change a run folder, without file locks. Each owner makes the next generation's folder under
// state/, which only one can do, and renames the earlier ones away. Whatever an owner publishes, it renames
// out of its own folder, so one that has been deposed can publish nothing.
class Claim {
 public:
  // Throws FolderInUse, naming the owner, if it is alive. One that may be dead is waited for, up to its
  // lease.
  Claim(const RunFolder& folder, double lease_seconds);
  Claim(const Claim&) = delete;
  ~Claim();

  // Holds all that the previous owner committed. Absent in a new folder.
  fs::path live_database() const;
  // A name for a file on its way to being published.
  fs::path scratch(const std::string& name) const { return own_ / name; }
  // Throws FolderInUse if somebody else has taken over.
  void verify() const;

 private:
  void take_generation(double lease_seconds);
  void inherit_database();

  RunFolder folder_;
  fs::path own_;
  std::jthread heart_;
};

// "process 123 on node1", if the folder has an owner that is not known to be gone. Changes nothing.
std::optional<std::string> current_owner(const RunFolder& folder);

}  // namespace ropewalk
