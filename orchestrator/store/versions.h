// The earlier versions of a sweep: how one is kept when it is replaced, and how it is seen again.
#pragma once

#include <optional>

#include "orchestrator/plan/plan.h"
#include "orchestrator/store/database.h"

namespace ropewalk {

// Version is a sweep as it was run at some time.
struct Version {
  // `number` counts from 1 within its sweep.
  int64_t number = 0;
  double saved_at = 0;
  std::string path;
  std::string text;
  std::vector<std::string> overrides;
  // These two count what it shows. They are empty for one that was replaced before versions kept their rows.
  std::optional<int64_t> cells, results;
};
ROPEWALK_ROW(Version, number, saved_at, path, text, overrides, cells, results)

// Returns the sweep's versions, oldest first.
std::vector<Version> read_versions(Database& database, int64_t sweep);

// Records `plan` as the sweep's next version, and keeps the rows of the present one, unless nothing of that
// would be lost. Call it within a transaction, before those rows are replaced.
void add_version(Database& database, int64_t sweep, const Plan& plan);

// Changes a copy of a database, so that it has only this sweep, as it was at version `number`. Throws
// InputError if there is no such version.
void rewind_to(Database& copy, int64_t sweep, int64_t number);

}  // namespace ropewalk
