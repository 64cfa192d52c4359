#pragma once

#include "support/files.h"

namespace ropewalk {

// Makes a read-only snapshot of `live`, with its summaries, and renames it to `destination`. `live` must be
// checkpointed and stay so meanwhile. It needs no connection to it, so it can run on a thread of its own.
void publish_snapshot(const fs::path& live, const fs::path& scratch, const fs::path& destination);

}  // namespace ropewalk
