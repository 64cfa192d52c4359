#include "orchestrator/sweep/spelling.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace ropewalk {
namespace {

// Edits as a share of the longer word, so that short candidates aren't near to everything.
double distance(std::string_view from, std::string_view to) {
  from = from.substr(0, 100);
  std::vector<int> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    int diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const int replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back() / static_cast<double>(std::max<size_t>({from.size(), to.size(), 1}));
}

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

}  // namespace

std::string nearest_spelling(const std::string& written, const std::vector<std::string>& candidates) {
  // What other tools call our settings.
  static const std::map<std::string_view, std::string> synonyms = {
      {"learning_rate", "train.lr"}, {"theta", "position.base"},        {"rope_theta", "position.base"},
      {"batch_size", "train.batch"}, {"seq_len", "train.length"},       {"hidden_size", "model.dim"},
      {"d_model", "model.dim"},      {"rope_scaling", "extend.scaling"}};
  if (const auto synonym = synonyms.find(last_part(written));
      synonym != synonyms.end() && std::ranges::count(candidates, synonym->second) != 0) {
    return synonym->second;
  }
  return std::ranges::min(candidates, {}, [&](const std::string& candidate) {
    const double whole = distance(written, candidate);
    return std::pair(last_part(written) == last_part(candidate) ? 0 : whole, whole);
  });
}

}  // namespace ropewalk
