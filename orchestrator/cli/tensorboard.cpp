#include "orchestrator/cli/common.h"
#include "orchestrator/inputs/cache.h"
#include "support/shell.h"

namespace ropewalk::cli {

int tensorboard(const Options& options) {
  Snapshot snapshot(existing_folder(options));
  const Json answer = ask_helper({{"step", "write_events"},
                                  {"folder", fs::absolute(options.destination)},
                                  {"scalars", snapshot.scalars().rows}});
  remark(fmt::format("Wrote {} runs. To see them: tensorboard --logdir {}", answer.at("runs").get<int64_t>(),
                     shell_line({options.destination})));
  return 0;
}

}  // namespace ropewalk::cli
