#include <unistd.h>

#include "orchestrator/cli/common.h"
#include "orchestrator/metrics/exporter.h"

namespace ropewalk::cli {

int serve(const Options& options) {
  const fs::path root = options.out.empty() ? "runs" : options.out;
  const Exporter exporter(root, options.listen.empty() ? kDefaultListenAddress : options.listen);
  remark(fmt::format("Serving {}{} at {}", root.string(),
                     fs::exists(root) ? "" : ", which doesn't exist yet,", exporter.url()));
  for (;;) pause();
}

}  // namespace ropewalk::cli
