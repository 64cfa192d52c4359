#include <regex>

#include "orchestrator/cli/common.h"
#include "orchestrator/report/render.h"
#include "orchestrator/store/store.h"

namespace ropewalk::cli {

int clean(const Options& options) {
  const RunFolder folder = existing_folder(options);
  const Snapshot must_exist(folder);
  // While we hold the claim, no job writes here.
  Store store(folder);
  const Store::FilesInUse in_use = store.files_in_use(/*keep_finished_models=*/!options.weights);
  static const std::regex ours(R"(([0-9a-f]{16})(\.resume)?\.safetensors(\.[0-9a-f]{16}\.tmp)?)");
  double bytes = 0;
  int files = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.checkpoints())) {
    const std::string name = entry.path().filename();
    std::smatch match;
    if (!std::regex_match(name, match, ours)) continue;
    if (!match[3].matched && (match[2].matched ? in_use.resume_points : in_use.weights).contains(match[1]))
      continue;
    bytes += static_cast<double>(entry.file_size());
    ++files;
    if (options.dry_run) {
      print(entry.path().string() + "\n");
    } else {
      fs::remove(entry);
    }
  }
  remark(fmt::format("{} {} in {} files. Every result stays.", options.dry_run ? "Would free" : "Freed",
                     with_prefix(bytes, "B"), files));
  return 0;
}

}  // namespace ropewalk::cli
