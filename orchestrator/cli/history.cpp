// `ropewalk history` and `ropewalk diff`.
#include "orchestrator/cli/common.h"
#include "orchestrator/results/version_diff.h"
#include "orchestrator/sweep/changes.h"
#include "support/render.h"

namespace ropewalk::cli {
namespace {

std::vector<KeyChange> changes_between(const Version& before, const Version& after) {
  return changed_keys({before.text, before.overrides}, {after.text, after.overrides});
}

constexpr const char* kNoKey = "no key; a comment, the file's place, what it reads, or the command";

}  // namespace

int history(const Options& options) {
  Snapshot snapshot(existing_folder(options));
  Table table{{"sweep", "version", "date", "cells", "results", "changes"}};
  for (const SweepProgress& sweep :
       options.sweep.empty() ? snapshot.sweeps() : std::vector{chosen_sweep(options, snapshot)}) {
    const std::vector<Version> versions = snapshot.versions(sweep.id);
    for (const Version& version : versions) {
      const std::string changes =
          version.number == 1 ? "first run of " + fs::path(version.path).filename().string()
                              : describe_changes(changes_between(versions[version.number - 2], version));
      table.rows.push_back({sweep.name, version.number, as_date(version.saved_at, options.is_for_reading()),
                            version.cells ? Json(*version.cells) : Json(),
                            version.results ? Json(*version.results) : Json(),
                            changes.empty() ? kNoKey : changes});
    }
  }
  print(render(table, options.format));
  return 0;
}

int diff(const Options& options) {
  const RunFolder folder = existing_folder(options);
  Snapshot before(folder);
  Snapshot after(folder);
  const SweepProgress sweep = chosen_sweep(options, before);
  const std::vector<Version> versions = before.versions(sweep.id);
  if (versions.size() == 1) fail<InputError>("'{}' has only one version", sweep.name);
  const int64_t first = options.versions.empty() ? std::ssize(versions) - 1 : options.versions[0];
  const int64_t second = options.versions.size() < 2 ? std::ssize(versions) : options.versions[1];
  before.rewind(sweep.id, first);
  after.rewind(sweep.id, second);
  const std::vector<KeyChange> changes = changes_between(versions[first - 1], versions[second - 1]);
  std::string keys = fmt::format("From version {} to {}:{}\n", first, second,
                                 changes.empty() ? fmt::format(" {}", kNoKey) : "");
  for (const KeyChange& change : changes) keys += "  " + printable(describe_changes({change})) + "\n";
  // Any other format than the plain one holds a single table.
  std::fputs((keys + "\n").c_str(), options.format == "table" ? stdout : stderr);
  Scores scores({&before, &after}, options.scores);
  const VersionDiff diff = compare_versions(scores);
  print(render(diff.table, options.format));
  remark(
      fmt::format("The values are of {}. {} results are the same in both.", scores.metric, diff.unchanged));
  return 0;
}

}  // namespace ropewalk::cli
