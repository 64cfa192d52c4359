#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schema/messages.h"

namespace ropewalk {

// The leader's side of a CPU gang's sums. Shares may come in any order, even before the leader has its task.
class GangSums {
 public:
  void add(const Sum& sum, int rank, std::string payload);

  // The attempt's next total, once every member's share is here. It is added up in the order of the gang, so
  // its rounding doesn't depend on who was fastest.
  std::optional<std::pair<Sum, std::string>> take_total(int64_t attempt, const std::vector<int>& gang);

  // Drops what is left of this attempt and of all before it.
  void forget_through(int64_t attempt);

 private:
  struct Pending {
    Sum sum;
    std::map<int, std::string> shares;
  };
  std::map<int64_t, Pending> by_attempt_;
  int64_t forgotten_ = 0;
};

}  // namespace ropewalk
