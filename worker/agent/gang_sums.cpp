#include "worker/agent/gang_sums.h"

#include <cstring>

#include "support/errors.h"

namespace ropewalk {
namespace {

template <typename Number>
void add_into(std::string& total, const std::string& share) {
  for (size_t at = 0; at + sizeof(Number) <= total.size(); at += sizeof(Number)) {
    Number sum = 0;
    Number term = 0;
    std::memcpy(&sum, &total[at], sizeof sum);
    std::memcpy(&term, &share[at], sizeof term);
    sum += term;
    std::memcpy(&total[at], &sum, sizeof sum);
  }
}

}  // namespace

void GangSums::add(const Sum& sum, int rank, std::string payload) {
  if (sum.attempt <= forgotten_) return;
  // A member waits for each total before it sends more, so an attempt has one sum in flight.
  Pending& pending = by_attempt_.try_emplace(sum.attempt, Pending{sum}).first->second;
  if (pending.sum.sequence != sum.sequence ||
      (!pending.shares.empty() && pending.shares.begin()->second.size() != payload.size())) {
    fail("the members of a gang are out of step");
  }
  pending.shares[rank] = std::move(payload);
}

std::optional<std::pair<Sum, std::string>> GangSums::take_total(int64_t attempt,
                                                                const std::vector<int>& gang) {
  const auto found = by_attempt_.find(attempt);
  if (found == by_attempt_.end() || found->second.shares.size() < gang.size()) return std::nullopt;
  Pending pending = std::move(by_attempt_.extract(found).mapped());
  std::string total = std::move(pending.shares.at(gang[0]));
  for (size_t member = 1; member < gang.size(); ++member) {
    (pending.sum.is_double ? add_into<double> : add_into<float>)(total, pending.shares.at(gang[member]));
  }
  return std::pair(pending.sum, std::move(total));
}

void GangSums::forget_through(int64_t attempt) {
  forgotten_ = attempt;
  by_attempt_.erase(by_attempt_.begin(), by_attempt_.upper_bound(attempt));
}

}  // namespace ropewalk
