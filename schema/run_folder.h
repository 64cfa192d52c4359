#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "support/files.h"

namespace ropewalk {

// RunFolder knows the name of every file in a run folder.
class RunFolder {
 public:
  explicit RunFolder(const fs::path& root) : root_(fs::weakly_canonical(fs::absolute(root))) {}

  const fs::path& root() const { return root_; }
  bool exists() const { return fs::exists(results()); }

  // Returns the path of the published, read-only snapshot of the database.
  fs::path results() const { return root_ / "results.db"; }
  fs::path report() const { return root_ / "report.html"; }
  fs::path progress() const { return root_ / "progress.json"; }

  // Returns the folder that holds the owner's folder, in which the live database lies.
  fs::path state() const { return root_ / "state"; }
  fs::path run_claims() const { return state() / "runs"; }
  fs::path requests() const { return state() / "requests"; }
  fs::path corpora() const { return state() / "corpora"; }
  fs::path corpus(const std::string& key) const { return corpora() / key; }
  // Returns the folder of the captured modules, each of which is a file named by its digest.
  fs::path programs() const { return state() / "programs"; }
  fs::path submission() const { return state() / "submission.json"; }
  fs::path batch_script() const { return state() / "job.sbatch"; }

  fs::path checkpoints() const { return root_ / "checkpoints"; }
  fs::path weights(const std::string& job) const { return checkpoints() / (job + ".safetensors"); }
  fs::path resume_point(const std::string& job) const {
    return checkpoints() / (job + ".resume.safetensors");
  }

  // A trunk's state after `step` is stored as a resume point, under this name in place of a job's. Each trunk
  // has a folder, so that no job need list all checkpoints.
  static std::string trunk_point(const std::string& trunk, int64_t step) {
    return trunk + ".trunk/" + std::to_string(step);
  }
  fs::path trunk_points(const std::string& trunk) const {
    return resume_point(trunk_point(trunk, 0)).parent_path();
  }
  // Returns the latest step, up to `last`, after which the trunk's state is stored, or 0 for none.
  int64_t latest_trunk_step(const std::string& trunk, int64_t last) const {
    int64_t latest = 0;
    std::error_code absent;
    for (const fs::path& path : fs::directory_iterator(trunk_points(trunk), absent)) {
      const int64_t step = std::strtoll(path.filename().c_str(), nullptr, 10);
      if (step <= last && path == resume_point(trunk_point(trunk, step))) latest = std::max(latest, step);
    }
    return latest;
  }

  // Returns the folder in which each member of a gang keeps its own part of a resume point.
  fs::path resume_shards(const std::string& job) const { return checkpoints() / (job + ".shards"); }

  fs::path logs() const { return root_ / "logs"; }
  fs::path job_log(const std::string& job) const { return logs() / (job + ".log"); }
  fs::path run_log() const { return logs() / "run.log"; }
  fs::path slurm_log() const { return logs() / "slurm.log"; }

 private:
  fs::path root_;
};

}  // namespace ropewalk
