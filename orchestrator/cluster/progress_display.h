#pragma once

#include <string>

#include "orchestrator/cluster/live_state.h"
#include "support/clock.h"

namespace ropewalk {

// Progress on stderr: live bars on a terminal, and a plain line now and then in a log.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { erase(); }

  void show(const LiveState& state);
  // A line that stays.
  void say(const std::string& line);
  void erase();

 private:
  bool is_terminal_;
  int drawn_lines_ = 0;
  Every log_timer_{10};
};

}  // namespace ropewalk
