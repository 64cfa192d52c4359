#include "orchestrator/cli/common.h"
#include "orchestrator/search/optuna.h"
#include "orchestrator/store/requests.h"
#include "orchestrator/sweep/candidates.h"
#include "support/process.h"

namespace ropewalk::cli {
namespace {

int update(const RunFolder& folder, const Plan& plan, const std::optional<Submission>& queued) {
  if (!queued)
    fail<InputError>("--update: no Slurm job is queued or running for {}; submit without it",
                     folder.root().string());
  if (queued->sweep != plan.name)
    fail<InputError>("--update: job {} runs the sweep '{}', not '{}'", queued->job, queued->sweep, plan.name);
  remark_warnings(plan);
  if (const std::string note = replacement_note(folder, plan); !note.empty()) remark("Note: " + note);
  await_request(folder, Requests(folder).ask_to_update(plan));
  if (!queued_submission(folder)) fail("job {} ended before it saw the update; submit again", queued->job);
  remark(fmt::format("Job {} has the edited sweep, and keeps its place.", queued->job));
  return 0;
}

// Refuses a gang that is too wide, where the command line fixes the number of workers.
void check_gangs_fit(const Plan& plan, const BatchOptions& batch) {
  const int gpus = requested_gpus(batch).per_node;
  if (batch.workers == 0 && gpus == 0) return;
  std::vector<Host> hosts(batch.nodes, {.hardware = {.gpus = gpus}});
  share_out_workers(hosts, batch.workers, {.widest_job = plan.widest_job()});
}

// `python` is empty unless the job searches.
std::string script_for(const RunFolder& folder, const Plan& plan, BatchOptions batch,
                       const std::string& python) {
  for (const PlannedJob& job : plan.jobs)
    batch.offloaded_bytes = std::max(batch.offloaded_bytes, job.cost.offloaded_bytes);
  std::vector<std::string> command = {program_folder() / "ropewalk", "batch-job",
                                      "--out=" + folder.root().string(), "--sweep=" + plan.name,
                                      "--launcher=" + batch.launcher};
  // The job must use the very Python that has been checked, whatever its PATH is.
  if (!python.empty()) command.insert(command.begin(), {"env", "ROPEWALK_PYTHON=" + python});
  if (batch.workers > 0) command.push_back(fmt::format("--workers={}", batch.workers));
  return batch_script({plan.name, folder.root(), log_pattern(folder.slurm_log()), command}, batch);
}

// The run's claim is given back before the job, which needs it, is submitted.
int64_t store_unless_running(const RunFolder& folder, const Plan& plan) {
  const RunClaim claim(folder);
  return store_plan(folder, plan);
}

}  // namespace

int submit(const Options& options) {
  Sweep sweep = read_sweep(options.argument, options.overrides, Mode::kAsWritten);
  const RunFolder folder = folder_for(options, sweep.name);
  if (!options.dry_run) prepare_folder(folder);
  add_stored_trials(sweep, folder);
  const std::string python = sweep.is_search ? python_for_search(sampler_of(sweep)) : "";
  Hardware on_gpus{.gpus = requested_gpus(options.batch).per_node,
                   .gpu_memory_bytes = options.gpu_memory_gb * 1e9};
  const std::string old_gpu = on_gpus.gpus > 0 ? possible_old_gpu(options.batch) : "";
  on_gpus.has_bf16 = old_gpu.empty();
  const Plan plan = make_plan(sweep, target_for(folder, on_gpus.gpus > 0 ? on_gpus : detect_hardware()));
  if (!old_gpu.empty() && plan.uses_auto_precision && !folder.exists()) {
    remark(
        fmt::format("Note: precision: auto is fp32, since the job may get a {}, which has no bf16. Ask for a "
                    "newer type of GPU, or set precision: fp16.",
                    old_gpu));
  }
  const std::string script = script_for(folder, plan, options.batch, python);
  check_gangs_fit(plan, options.batch);
  if (const std::string warning = memory_warning(plan, on_gpus); !warning.empty())
    fail<InputError>("{}", warning);
  check_gpus_can_be_used(options);
  if (options.dry_run) {
    print(script);
    return 0;
  }

  const std::optional<Submission> queued = queued_submission(folder);
  if (options.update) return update(folder, plan, queued);
  if (queued)
    fail<InputError>("Slurm job {} is already queued or running for {}; use --update, or cancel it",
                     queued->job, folder.root().string());
  check_slurm_accepts(script);
  const int64_t id = store_unless_running(folder, plan);
  if (!Snapshot(folder).sweep(id).has_work()) {
    remark("Every job has its result. Nothing is submitted.");
    return 0;
  }
  write_file(folder.batch_script(), script);
  const Submission submission = submit_batch_script(folder, plan.name);
  print(fmt::format("Submitted batch job {}\n", submission.job));
  remark("Follow it with: " + command_line("status --watch", folder));
  return 0;
}

}  // namespace ropewalk::cli
