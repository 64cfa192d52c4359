#pragma once

#include <string>
#include <string_view>

#include "schema/run_folder.h"

namespace ropewalk {

// The coordinator's output reaches the supervisor through the launcher, mixed with MPI's own. Lines with the
// first prefix are for the user. One with the second also says that another launch would be of no use.
inline constexpr std::string_view kNewsPrefix = "ropewalk: ";
inline constexpr std::string_view kFatalPrefix = "ropewalk stops: ";

// MPI rank 0: connects the scheduler to the workers and the database, until the sweep is finished or stopped
// or a worker is lost. Returns the exit status.
int coordinate(const RunFolder& folder, int64_t sweep, const std::string& launch, double lease_seconds);

}  // namespace ropewalk
