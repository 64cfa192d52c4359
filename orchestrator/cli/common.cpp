// What the commands share: choosing and preparing a run folder, storing a plan, and printing.
#include "orchestrator/cli/common.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "orchestrator/report/html_report.h"
#include "orchestrator/results/comparison.h"
#include "orchestrator/store/requests.h"
#include "support/build_info.h"
#include "support/clock.h"
#include "support/process.h"
#include "support/render.h"
#include "support/secrets.h"
#include "support/shell.h"

namespace ropewalk::cli {

RunFolder folder_for(const Options& options, const std::string& sweep_name) {
  std::string safe = sweep_name;
  std::ranges::replace_if(
      safe,
      [](unsigned char byte) { return byte < 0x80 && std::isalnum(byte) == 0 && byte != '-' && byte != '.'; },
      '_');
  if (safe.starts_with('.') || safe.starts_with('-')) safe[0] = '_';
  RunFolder folder(options.out.empty() ? fs::path("runs") / safe : fs::path(options.out));
  if (fs::exists(folder.root()) && !fs::is_directory(folder.root()))
    fail<InputError>("{} is not a folder", folder.root().string());
  return folder;
}

RunFolder existing_folder(const Options& options) {
  if (fs::is_regular_file(options.out))
    fail<InputError>("--out names a run folder, and {} is a file", options.out);
  if (!options.out.empty()) return RunFolder(options.out);
  std::set<std::string> found;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator("runs", absent)) {
    if (RunFolder(path).exists()) found.insert(path);
  }
  if (found.size() == 1) return RunFolder(*found.begin());
  if (found.empty() && RunFolder(".").exists()) return RunFolder(".");
  if (found.empty()) fail<InputError>("there is no run folder under runs/; name one with --out");
  fail<InputError>("choose a run folder with --out: {}", fmt::join(found, ", "));
}

SweepProgress chosen_sweep(const Options& options, Snapshot& snapshot) {
  const std::vector<SweepProgress> sweeps = snapshot.sweeps();
  std::vector<std::string> names;
  for (const SweepProgress& sweep : sweeps) {
    if (sweep.name == options.sweep || (options.sweep.empty() && sweeps.size() == 1)) return sweep;
    names.push_back(sweep.name);
  }
  fail<InputError>("choose one of this folder's sweeps with --sweep: {}", fmt::join(names, ", "));
}

void add_stored_trials(Sweep& sweep, const RunFolder& folder) {
  if (!sweep.is_search) return;
  // A search is planned again from its stored text, which has no secrets.
  const std::string written = fmt::format("{} {}", sweep.text, fmt::join(sweep.overrides, " "));
  if (without_secrets(written) != written)
    fail<InputError>("a search can't read a URL with a password or a query: download that file first");
  if (folder.exists()) sweep.trials = Snapshot(folder).trials(sweep.name);
}

ChosenResults::ChosenResults(const Options& options) : sweep_(options.sweep) {
  snapshots_.emplace_back(existing_folder(options));
  if (options.version > 0 || !sweep_.empty()) {
    const int64_t sweep = chosen_sweep(options, first()).id;
    if (options.version > 0) first().rewind(sweep, options.version);
  }
  for (const std::string& other : options.with) snapshots_.emplace_back(RunFolder(other));
}

Scores ChosenResults::read(ScoreQuery query) {
  std::vector<Snapshot*> folders;
  for (Snapshot& snapshot : snapshots_) folders.push_back(&snapshot);
  query.sweep = sweep_;
  return {folders, query};
}

void prepare_folder(const RunFolder& folder) {
  check_report_is_ours(folder);
  if (!has_live_database(folder)) {
    for (const fs::path& path : {folder.progress(), folder.run_log(), folder.slurm_log(), folder.submission(),
                                 folder.batch_script()}) {
      if (fs::exists(path) && !folder.exists())
        fail<InputError>("{} is not Ropewalk's, and would be overwritten: move it, or use another folder",
                         path.string());
    }
    return;
  }
  if (current_owner(folder) || (folder.exists() && events_in(folder.results(), Check::kQuick) > 0)) return;
  const RunClaim claim(folder);
  Store(folder).publish();
}

Target target_for(const RunFolder& folder, const Hardware& hardware) {
  std::string precision = folder.exists() ? Snapshot(folder).auto_precision() : "";
  const bool has_bf16 = hardware.has_bf16 || environment_variable("ROPEWALK_EMULATE_BF16") == "1";
  if (precision.empty()) precision = has_bf16 ? "bf16" : "fp32";
  // Until `submit` is told otherwise, it plans for the commonest GPU of a cluster.
  const double gpu_bytes = hardware.gpu_memory_bytes > 0 ? hardware.gpu_memory_bytes : 80e9;
  return {precision, hardware.gpus > 0, hardware.gpus > 0 ? gpu_bytes : hardware.memory_bytes};
}

std::string memory_warning(const Plan& plan, const Hardware& hardware) {
  const double available = hardware.gpus > 0 ? hardware.gpu_memory_bytes : hardware.memory_bytes;
  const auto count = std::ranges::count_if(
      plan.jobs, [&](const PlannedJob& job) { return job.cost.least_memory_bytes > available; });
  if (count == 0 || available == 0) return "";
  const PlannedJob& largest = *std::ranges::max_element(
      plan.jobs, {}, [](const PlannedJob& job) { return job.cost.least_memory_bytes; });
  return fmt::format(
      "{} of the jobs won't fit in {} of memory, even one sequence at a time: '{}' needs about {}", count,
      with_prefix(available, "B"), largest.label, with_prefix(largest.cost.least_memory_bytes, "B"));
}

void check_gpus_can_be_used(const Options& options) {
  if (requested_gpus(options.batch).per_node == 0 || ROPEWALK_CUDA || options.allow_idle_gpus) return;
  fail<InputError>(
      "this Ropewalk is built without CUDA, and would leave the GPUs idle. Build it with `./dev --cuda "
      "build` or, on a test bed, pass --allow-idle-gpus");
}

std::string replacement_note(const RunFolder& folder, const Plan& plan) {
  const std::optional<Version> before =
      folder.exists() ? Snapshot(folder).last_version(plan.name) : std::nullopt;
  if (!before || fs::weakly_canonical(before->path) == fs::weakly_canonical(plan.path)) return "";
  return fmt::format(
      "this replaces the sweep '{}' of {} in this folder. Its results stay, for `results --version {}`; to "
      "keep both in sight, give one another name",
      plan.name, before->path, before->number);
}

int64_t store_plan(const RunFolder& folder, const Plan& plan) {
  if (const std::string note = replacement_note(folder, plan); !note.empty()) remark("Note: " + note);
  Store store(folder);
  remark_warnings(plan);
  // An older update that nobody carried out must not undo this one later.
  Requests(folder).apply_changes(store);
  const int64_t sweep = store.add_plan(plan);
  store.publish();
  return sweep;
}

void await_request(const RunFolder& folder, const fs::path& request) {
  // Opening the file makes NFS ask its server.
  for (; std::ifstream(request); sleep_seconds(0.1)) {
    if (current_owner(folder)) continue;
    try {
      Store store(folder);
      Requests(folder).apply_changes(store);
    } catch (const FolderInUse&) {
      continue;
    }
  }
}

std::string command_line(const std::string& command, const RunFolder& folder) {
  const fs::path relative = fs::proximate(folder.root());
  return fmt::format("ropewalk {} --out {}", command,
                     shell_line({relative.string().starts_with("..") ? folder.root() : relative}));
}

void remark_warnings(const Plan& plan) {
  for (const auto& [warning, cells] : plan.warnings) remark("Note: " + warning);
}

void remark_warnings(Scores& scores) {
  for (const std::string& warning : describe_warnings(scores)) remark("Note: " + warning);
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail_with_errno("can't write the output");
}

void remark(const std::string& text) { std::fputs((printable(text) + "\n").c_str(), stderr); }

}  // namespace ropewalk::cli
