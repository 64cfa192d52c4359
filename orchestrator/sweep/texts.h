#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "orchestrator/sweep/cell.h"
#include "schema/corpus.h"

namespace ropewalk {

// Finds the text that each cell trains and is evaluated on. Nothing is hashed until compute_digests(), so a
// mistake anywhere in the sweep is found at once, however large the corpus.
class Texts {
 public:
  explicit Texts(fs::path sweep_folder) : sweep_folder_(std::move(sweep_folder)) {}

  struct Use {
    // Indices into `spans`.
    int train = 0;
    int eval = 0;
  };
  // Refuses text that is missing, too short, or both trained and evaluated on.
  Use use(const Cell& cell);

  // Digests of large spans are kept in the user's cache folder, by the size and times of their files.
  void compute_digests();

  std::map<std::string, Corpus> corpora;
  std::vector<TextSpan> spans;

 private:
  const TextSpan& whole(const Choice& paths);
  int intern(const TextSpan& span);

  fs::path sweep_folder_;
  std::map<std::string, TextSpan> wholes_;
  std::map<std::tuple<std::string, int64_t, int64_t>, int> indices_;
  std::set<std::pair<std::string, std::string>> disjoint_;
};

}  // namespace ropewalk
