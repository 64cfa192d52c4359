#include "orchestrator/cli/common.h"
#include "orchestrator/report/html_report.h"

namespace ropewalk::cli {

int report(const Options& options) {
  const RunFolder folder = existing_folder(options);
  write_report(folder);
  print(folder.report().string() + "\n");
  return 0;
}

}  // namespace ropewalk::cli
