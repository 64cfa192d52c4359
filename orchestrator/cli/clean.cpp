#include <regex>

#include "orchestrator/cli/common.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

// While we hold the run's claim, no job writes here. A full disk has no room for one, but no run can start on
// it either.
void claim_unless_full(const RunFolder& folder, std::optional<RunClaim>& claim) {
  try {
    claim.emplace(folder);
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOSPC && error.code().value() != EDQUOT) throw;
  }
  for (const std::optional<std::string>& holder :
       {current_owner(folder), claim ? std::nullopt : lease_holder(folder.run_claims())}) {
    if (holder) fail<FolderInUse>("{} is in use by {}", folder.root().string(), *holder);
  }
}

double bytes_in(const fs::directory_entry& entry) {
  if (!entry.is_directory()) return static_cast<double>(entry.file_size());
  double bytes = 0;
  for (const fs::directory_entry& inner : fs::directory_iterator(entry)) bytes += bytes_in(inner);
  return bytes;
}

struct Total {
  double bytes = 0;
  int files = 0;
};

}  // namespace

int clean(const Options& options) {
  const RunFolder folder = existing_folder(options);
  const Snapshot must_be_ours(folder);
  std::optional<RunClaim> claim;
  claim_unless_full(folder, claim);
  // Only the snapshot is read, since the live database would have to be copied. It may be behind, so a file
  // is removed only for what it does say of the file's job.
  Snapshot snapshot(folder);
  const Statuses statuses = snapshot.statuses();
  const std::set<std::string> in_use = snapshot.weights_in_use();
  const std::set<std::string> current = snapshot.current_jobs();

  const bool has_work = std::ranges::any_of(snapshot.sweeps(), &SweepProgress::has_work);

  static const std::regex ours(
      R"(([0-9a-f]{16})(?:(\.shards|\.resume\.safetensors)|\.safetensors|\.trunk)(\.[0-9a-f]{16}\.tmp)?)");
  Total freed;
  Total kept;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.checkpoints(), absent)) {
    const std::string name = entry.path().filename();
    std::smatch match;
    if (!std::regex_match(name, match, ours)) continue;
    const std::string job = match[1];
    const bool is_resume_point = match[2].matched;
    const bool is_known = statuses.contains(job);
    const bool has_ended =
        is_known && (statuses.at(job) == JobStatus::kDone || statuses.at(job) == JobStatus::kDiverged);
    const bool is_litter = match[3].matched || (is_resume_point && has_ended);
    // These are work that would have to be done again, so they go only when the user asks.
    const bool is_trunk = name.ends_with(".trunk");
    const bool is_unneeded = is_trunk          ? !has_work
                             : is_resume_point ? is_known && !current.contains(job)
                                               : has_ended && !in_use.contains(job);
    if (!is_litter && !is_unneeded) continue;
    Total& total = is_litter || options.weights ? freed : kept;
    total = {total.bytes + bytes_in(entry), total.files + 1};
    if (&total == &kept) continue;
    if (options.dry_run) {
      print(entry.path().string() + "\n");
    } else {
      fs::remove_all(entry);
    }
  }
  remark(fmt::format("{} {} in {} files. Every result stays.", options.dry_run ? "Would free" : "Freed",
                     with_prefix(freed.bytes, "B"), freed.files));
  if (kept.files > 0)
    remark(fmt::format("--weights would also remove {} models, of {}.", kept.files,
                       with_prefix(kept.bytes, "B")));
  return 0;
}

}  // namespace ropewalk::cli
