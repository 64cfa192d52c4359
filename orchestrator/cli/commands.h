#pragma once

#include <string>
#include <vector>

#include "orchestrator/cluster/slurm.h"
#include "orchestrator/cluster/supervisor.h"
#include "orchestrator/report/figure.h"
#include "orchestrator/results/layout.h"
#include "orchestrator/store/scores.h"

// Each command returns its exit status, or throws InputError for a status of 2.
namespace ropewalk::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;
inline constexpr int kInterrupted = 130;

// SpectrumOptions holds the flags of `ropewalk spectrum`. Numbers that are held as text are parsed later, as
// a sweep's values are.
struct SpectrumOptions {
  std::string head_dim = "128";
  std::string base = "10000";
  std::string length = "4096";
  std::string scaling = "none";
  std::string factor;
  std::string eval_length;
  std::string show;
  int64_t position = -1;
  std::vector<int64_t> distances;
};

// Options holds what the command line gave. Each command reads the fields that it offers.
struct Options {
  // `argument` is the positional argument: a sweep file, a name, a job or SQL.
  std::string argument;
  std::string out;
  std::string sweep;
  std::string format = "table";
  std::vector<std::string> overrides;
  bool all_jobs = false;
  bool estimate = false;
  bool dry_run = false;
  bool update = false;
  bool watch = false;
  bool task = false;
  bool here = false;
  bool weights = false;
  bool schema = false;
  bool allow_idle_gpus = false;
  bool submits = false;
  double gpu_memory_gb = 0;
  std::string listen;
  std::string method;
  SpectrumOptions spectrum;
  RunOptions run;
  BatchOptions batch;

  ScoreQuery scores;
  std::vector<std::string> with;
  bool pivot = false;
  bool best = false;
  bool reach = false;
  bool detail = false;
  bool selection = false;
  // `version` is 0 for the present one.
  int64_t version = 0;
  std::vector<int64_t> versions;
  std::vector<std::string> folders;
  Layout layout;
  FigureOptions figure;
  std::string width = "column";
  std::vector<std::string> prompts;
  int64_t tokens = 100;
  int64_t window = 0;
  std::string destination;
  bool adapter = false;

  // Says whether the output is for a person rather than for a program.
  bool is_for_reading() const { return format != "csv" && format != "json" && format != "split"; }
};

// Each of these carries out the subcommand of its name; `export_model` is `ropewalk export`.
int init(const Options& options);
int plan(const Options& options);
int run(const Options& options);
int search(const Options& options);
int submit(const Options& options);
int batch_job(const Options& options);
int doctor(const Options& options);
int doctor_of_host(const Options& options);
int status(const Options& options);
int logs(const Options& options);
int cancel(const Options& options);
int retry(const Options& options);
int clean(const Options& options);
int results(const Options& options);
int history(const Options& options);
int diff(const Options& options);
int figure(const Options& options);
int tensorboard(const Options& options);
int query(const Options& options);
int report(const Options& options);
int generate(const Options& options);
int export_model(const Options& options);
int serve(const Options& options);
int spectrum(const Options& options);
int settings(const Options& options);

}  // namespace ropewalk::cli
