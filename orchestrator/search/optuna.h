#pragma once

#include "support/json.h"
#include "support/process.h"

namespace ropewalk {

// Optuna is a Python process that proposes points and judges rungs. It stores nothing: each question has all
// that is known.
class Optuna {
 public:
  // The process ends with the thread that makes this object.
  Optuna();

  // Sends one question and waits for its answer. python/ropewalk/sampling.py describes both. Throws if the
  // process fails.
  Json ask(const Json& question);

 private:
  std::pair<Descriptor, Descriptor> sockets_;
  Child child_;
};

// Returns the path of the Python that a search would use. Throws InputError if it lacks what `sampler` needs.
std::string python_for_search(const std::string& sampler);

}  // namespace ropewalk
