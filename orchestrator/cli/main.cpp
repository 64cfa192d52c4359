// The `ropewalk` program: declares every subcommand and its options, runs the chosen one, and turns an
// exception into an exit status.
#include <CLI/CLI.hpp>

#include <csignal>

#include "orchestrator/cli/common.h"
#include "orchestrator/cli/completion.h"
#include "orchestrator/cluster/launcher.h"
#include "orchestrator/metrics/exporter.h"
#include "support/build_info.h"
#include "support/secrets.h"

namespace ropewalk::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version",
                          fmt::format("ropewalk {}{}", kVersion, ROPEWALK_CUDA ? " (CUDA)" : ""));
    app_.require_subcommand(0, 1);
    app_.footer(
        "To start:\n  ropewalk init\n  ropewalk run sweep.yaml\n\n"
        "Exit status: 0 every job has a result, 1 some job failed, 2 bad input, 130 interrupted.");
    add_starting_commands();
    add_managing_commands();
    add_reading_commands();
    add_history_commands();
    add_model_commands();
    add_reference_commands();
    add_internal_commands();
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kBadInput;
    }
    if (chosen_) return chosen_(options_);
    std::fputs(app_.help().c_str(), stderr);
    return kBadInput;
  }

 private:
  using Action = std::function<int(const Options&)>;

  CLI::App& add(const std::string& name, const std::string& description, const Action& action,
                const std::string& example = "") {
    CLI::App& command = *app_.add_subcommand(name, description);
    command.callback([this, action] { chosen_ = action; });
    command.footer(example.empty() ? "" : "Example:\n  ropewalk " + name + " " + example);
    return command;
  }

  static CLI::Option* add_repeatable(CLI::App& command, const std::string& name,
                                     std::vector<std::string>& values, const std::string& help) {
    // Values are taken one at a time, so that CLI11 doesn't split one that looks like [a,b].
    return command
        .add_option_function<std::string>(
            name, [&values](const std::string& value) { values.push_back(value); }, help)
        ->trigger_on_parse();
  }

  void add_out(CLI::App& command) {
    command.add_option("--out", options_.out, "The run folder (default: under runs/)")->type_name("DIR");
  }

  void add_format(CLI::App& command) {
    command.add_option("--format", options_.format, "How to print")
        ->transform(CLI::IsMember({"table", "csv", "json", "split", "markdown", "latex"}, CLI::ignore_case));
  }

  void add_sweep_file(CLI::App& command) {
    command.add_option("SWEEP", options_.argument, "The sweep file, or - for the standard input")->required();
    add_repeatable(command, "--set", options_.overrides, "Override a key; the value is YAML")
        ->type_name("KEY=VALUE");
    add_out(command);
  }

  static void add_workers(CLI::App& command, int& workers, std::string& launcher) {
    command.add_option("--workers", workers, "Workers in all (default: one per GPU, else per core)")
        ->check(CLI::Range(1, 65536));
    command.add_option("--launcher", launcher, "What starts the ranks under Slurm (default: mpirun)")
        ->check(CLI::IsMember({"mpirun", "srun"}));
  }

  void add_run_options(CLI::App& command) {
    add_workers(command, options_.run.workers, options_.run.launcher);
    command.add_option("--hostfile", options_.run.hostfile, "Hosts to run on, as lines of HOST [slots=N]")
        ->type_name("FILE");
    add_format(command);
  }

  void add_gpu_memory(CLI::App& command) {
    command
        .add_option("--gpu-memory", options_.gpu_memory_gb, "Check that each job fits a GPU of this many GB")
        ->check(CLI::PositiveNumber);
  }

  std::vector<CLI::Option*> add_batch_options(CLI::App& command) {
    BatchOptions& batch = options_.batch;
    return {command.add_option("--nodes", batch.nodes, "Nodes")->check(CLI::Range(1, 65536)),
            command.add_option("--gpus-per-node", batch.gpus_per_node, "GPUs on each node")
                ->type_name("[TYPE:]COUNT"),
            command.add_option("--time", batch.time,
                               "Slurm's time limit. Before it, a sweep saves its progress and requeues"),
            command.add_option("--partition", batch.partition, "Slurm's partition"),
            command.add_option("--account", batch.account, "Slurm's account"),
            command.add_flag("--site-memory", batch.leaves_memory_to_site,
                             "Ask for no memory, and take the site's default"),
            command.add_flag("--allow-idle-gpus", options_.allow_idle_gpus,
                             "Ask for GPUs although this build has no CUDA, as on a test bed"),
            command.add_flag("--dry-run", options_.dry_run, "Print the batch script and change nothing"),
            command.add_option("SBATCH_FLAGS", batch.sbatch_flags, "Other flags for sbatch, after --")};
  }

  void add_starting_commands() {
    CLI::App& starting = add("init", "Write a starter sweep that runs as it is", init, "--method cope");
    starting.add_option("NAME", options_.argument, "Writes NAME.yaml (default: sweep, or the method's name)");
    starting
        .add_option(
            "--method", options_.method,
            "Also write NAME.py, a position method in PyTorch, and compare it with RoPE and ALiBi. "
            "cope, dape, stick_breaking and learned_rope are examples, and any other name gets a template")
        ->type_name("NAME");

    CLI::App& planning =
        add("plan", "Check a sweep, and show its jobs and cost", plan, "sweep.yaml --set train.steps=100");
    add_sweep_file(planning);
    add_format(planning);
    add_gpu_memory(planning);
    planning.add_flag("--jobs", options_.all_jobs, "List every job, however many");
    planning.add_flag("--estimate", options_.estimate,
                      "Give costs and memory without reading any weights or text");

    for (CLI::App* running :
         {&add("run", "Run a sweep, or resume it", run, "sweep.yaml --set 'train.seed=[0, 1, 2]'"),
          &add("search", "Search a sweep's ranges for the best settings, or resume that", search,
               "sweep.yaml --set search.trials=50")}) {
      add_sweep_file(*running);
      add_run_options(*running);
      running->add_flag("--weights", options_.weights, "Also make again the models whose weights are gone");
      running->add_option("--listen", options_.listen, "Serve Prometheus metrics while running")
          ->type_name("HOST:PORT");
    }

    CLI::App& submitting = add("submit", "Hand a sweep to Slurm", submit,
                               "sweep.yaml --nodes 2 --gpus-per-node 8 --time 1-0 -- --qos=long");
    BatchOptions& batch = options_.batch;
    add_sweep_file(submitting);
    add_workers(submitting, batch.workers, batch.launcher);
    add_gpu_memory(submitting);
    add_batch_options(submitting);
    submitting.add_flag("--update", options_.update,
                        "Hand an edited sweep to the job that is queued or running");

    CLI::App& checking = add("doctor", "Check this host, or those of an allocation, and say what to change",
                             doctor, "--submit --nodes 2 --gpus-per-node 8");
    checking.add_option("--hostfile", options_.run.hostfile, "Check these hosts")->type_name("FILE");
    CLI::Option* submits = checking.add_flag("--submit", options_.submits,
                                             "Check in a Slurm job, which the options below describe");
    for (CLI::Option* option : add_batch_options(checking)) option->needs(submits);
  }

  void add_managing_commands() {
    CLI::App& watching = add("status", "Show progress, the ETA and failures", status, "--watch");
    watching.add_option("DIR", options_.folders,
                        "Run folders, or folders of them, to sum up (default: all under runs/)");
    add_out(watching);
    add_format(watching);
    watching.add_flag("--watch", options_.watch, "Keep showing it until the run ends");
    watching.add_flag("--jobs", options_.all_jobs, "List every job");

    CLI::App& logging = add("logs", "Print a job's log, or the run's", logs, "3fa9");
    add_out(logging);
    logging.add_option("JOB", options_.argument, "A job's name, or its first few characters");
    logging.add_flag("--task", options_.task, "Print the job as ropewalk-engine takes it");

    add_out(add("cancel", "Save progress and stop", cancel, "--out runs/bases"));

    CLI::App& retrying = add("retry", "Run failed jobs again", retry, "--out runs/bases");
    add_out(retrying);
    add_run_options(retrying);
    add_sweep_name(retrying);
    retrying.add_flag("--here", options_.here, "Run here, although the sweep was submitted to Slurm");

    CLI::App& cleaning =
        add("clean", "Free disk: remove what interrupted jobs left behind", clean, "--weights --dry-run");
    add_out(cleaning);
    cleaning.add_flag("--weights", options_.weights,
                      "Also finished models that no job waits for, and the progress of replaced jobs");
    cleaning.add_flag("--dry-run", options_.dry_run, "Only list them");
  }

  void add_sweep_name(CLI::App& command) {
    command.add_option("--sweep", options_.sweep, "Which of the folder's sweeps");
  }

  // These return the option.
  CLI::Option* add_where(CLI::App& command) {
    return add_repeatable(command, "--where", options_.scores.where,
                          "Keep rows: KEY=VALUE[,VALUE], KEY>=NUMBER or SQL")
        ->type_name("FILTER");
  }
  CLI::Option* add_metric(CLI::App& command) {
    return command.add_option("--metric", options_.scores.metric, "What to show (default: loss)")
        ->check(CLI::IsMember(tasks_by_metric()));
  }

  void add_sources(CLI::App& command) {
    add_out(command);
    add_sweep_name(command);
    command
        .add_option("--version", options_.version,
                    "An earlier version of the sweep, as `history` numbers them")
        ->check(CLI::PositiveNumber);
    add_repeatable(command, "--with", options_.with, "Set another run folder beside this one")
        ->type_name("DIR");
  }

  void add_figure_command() {
    CLI::App& drawing =
        add("figure", "Draw a figure for a paper", figure, "loss loss.pdf --where 'length>=128'");
    FigureOptions& given = options_.figure;
    drawing
        .add_option(
            "KIND", given.kind,
            "A metric by length, the loss by position, accuracy by depth, learning curves, or two axes")
        ->required()
        ->transform(CLI::IsMember({"loss", "positions", "needle", "training", "heatmap"}, CLI::ignore_case));
    drawing.add_option("FILE", options_.destination, "Ends in .pdf, .svg or .png")->required();
    add_sources(drawing);
    add_where(drawing);
    add_metric(drawing);
    add_repeatable(drawing, "--baseline", options_.scores.baseline, "Always draw these cells")
        ->type_name("FILTER");
    drawing.add_option("--top", given.top, "Cells to draw")->check(CLI::Range(1, 100))->capture_default_str();
    drawing.add_option("--length", given.length, "The length to rank at, or to show (default: the longest)")
        ->check(CLI::PositiveNumber);
    drawing.add_option("--width", options_.width, "column, page, or a number of inches")
        ->capture_default_str();
    drawing.add_option("--x", given.x, "A heat map's columns: an axis, or length");
    drawing.add_option("--y", given.y, "Its rows");
  }

  void add_history_commands() {
    CLI::App& listing =
        add("history", "List a sweep's versions, and the keys that changed", history, "--out runs/bases");
    CLI::App& comparing =
        add("diff", "Show how the keys and the results of two versions differ", diff, "1 3 --metric needle");
    comparing
        .add_option("VERSION", options_.versions,
                    "Two versions, or one to set against the last (default: the last two)")
        ->expected(0, 2);
    add_where(comparing);
    add_metric(comparing);
    for (CLI::App* command : {&listing, &comparing}) {
      add_out(*command);
      add_sweep_name(*command);
      add_format(*command);
    }
  }

  void add_reading_commands() {
    CLI::App& reading = add("results", "Show means and 95% intervals", results,
                            "--pivot --where encoding=rope --baseline scaling=none");
    add_sources(reading);
    add_format(reading);
    CLI::Option* where = add_where(reading);
    reading.add_option("--columns", options_.layout.columns, "The columns to keep, in order")->delimiter(',');
    reading
        .add_option("--digits", options_.layout.digits, "Digits after the point, in the formats for reading")
        ->check(CLI::Range(0, 15));
    CLI::Option* baseline = add_repeatable(reading, "--baseline", options_.scores.baseline,
                                           "Add paired differences from this cell")
                                ->type_name("FILTER");
    CLI::Option* metric = add_metric(reading);
    CLI::Option* pivot = reading.add_flag("--pivot", options_.pivot, "A column for each length");
    CLI::Option* best = reading
                            .add_flag("--best", options_.best,
                                      "The best cell at each length, and whether its lead exceeds the noise")
                            ->excludes(pivot, baseline);
    CLI::Option* detail =
        reading.add_flag("--detail", options_.detail, "A task by depth, or entropy by layer")
            ->excludes(baseline, best);
    CLI::Option* reach =
        reading
            .add_flag("--reach", options_.reach,
                      "Each cell's nominal length, and those that its loss and retrieval hold to")
            ->excludes(pivot, baseline, best, detail, metric);
    reading
        .add_flag("--selection", options_.selection, "Each candidate of `select` or `search`, with its score")
        ->excludes(pivot, baseline, best, detail, metric, reach, where);
    add_figure_command();

    CLI::App& querying =
        add("query", "Run read-only SQL", query, "'SELECT cell, length, loss FROM summary ORDER BY loss'");
    querying.add_option("SQL", options_.argument, "One statement")->required();
    add_out(querying);
    add_format(querying);

    add_out(add("report", "Write report.html in the run folder", report, "--out runs/bases"));

    CLI::App& writing =
        add("tensorboard", "Write the curves as event files, for TensorBoard or W&B", tensorboard, "events/");
    writing.add_option("DIR", options_.destination, "Where to write them")->required();
    add_out(writing);

    CLI::App& serving =
        add("serve", "Export metrics for Prometheus", serve, "--out runs --listen 127.0.0.1:9877");
    serving.add_option("--out", options_.out, "A run folder, or a folder of them (default: runs)")
        ->type_name("DIR");
    serving
        .add_option("--listen", options_.listen,
                    fmt::format("Where to listen (default: {})", kDefaultListenAddress))
        ->type_name("HOST:PORT");
  }

  void add_model_commands() {
    constexpr const char* kJobHelp =
        "A job that made or evaluated the model, or the first few characters of its name";
    CLI::App& writing =
        add("generate", "Show what a model writes", generate, "3fa9 --prompt 'ROMEO:' --tokens 200");
    writing.add_option("JOB", options_.argument, kJobHelp)->required();
    add_repeatable(writing, "--prompt", options_.prompts,
                   "Text to go on from. Several are decoded as one batch")
        ->type_name("TEXT")
        ->required();
    writing.add_option("--tokens", options_.tokens, "Tokens to write")
        ->check(CLI::Range(1, 1 << 24))
        ->capture_default_str();
    writing.add_option("--window", options_.window, "Keep only this many keys, in a sliding cache")
        ->check(CLI::Range(1, 1 << 24));
    add_out(writing);
    add_format(writing);

    CLI::App& exporting =
        add("export", "Write a model as a Hugging Face checkpoint", export_model, "3fa9 winner/");
    exporting.add_option("JOB", options_.argument, kJobHelp)->required();
    exporting.add_option("DIR", options_.destination, "A new or empty folder")->required();
    exporting.add_flag("--adapter", options_.adapter,
                       "Write what LoRA has trained as an adapter for PEFT, and don't merge it");
    add_out(exporting);
  }

  void add_reference_commands() {
    CLI::App& showing = add("spectrum", "Show what a scaling does to each of RoPE's pairs", spectrum,
                            "--head-dim 128 --base 1e4 --length 4096 --scaling yarn --factor 16");
    SpectrumOptions& given = options_.spectrum;
    showing.add_option("--head-dim", given.head_dim, "Head size")->capture_default_str();
    showing.add_option("--base", given.base, "RoPE base")->capture_default_str();
    showing.add_option("--length", given.length, "Trained length")->capture_default_str();
    showing.add_option("--scaling", given.scaling, "As extend.scaling")->capture_default_str();
    showing.add_option("--factor", given.factor, "Scale factor");
    showing.add_option("--eval-length", given.eval_length,
                       "Length in use (default: the trained one times the factor, or 4)");
    showing.add_option("--position", given.position, "Where to show the bf16 error (default: the last)")
        ->check(CLI::NonNegativeNumber);
    showing.add_option("--distances", given.distances, "Where to show the decay")->delimiter(',');
    showing.add_option("--show", given.show, "Only this table")
        ->check(CLI::IsMember({"pairs", "summary", "decay"}));
    add_repeatable(showing, "--set", options_.overrides,
                   "An option of the scaling, such as extend.beta_fast=16")
        ->type_name("KEY=VALUE");
    add_format(showing);

    CLI::App& listing = add("settings", "List the keys of a sweep file", settings, "--format markdown");
    add_format(listing);
    listing.add_flag("--schema", options_.schema, "Print the JSON Schema, for editors");

    const auto completing = [this](const Options& options) {
      print(completion_script(options.argument, vocabulary()));
      return 0;
    };
    add("completion", "Print a shell's completion script", completing, "bash >> ~/.bashrc")
        .add_option("SHELL", options_.argument)
        ->required()
        ->check(CLI::IsMember({"bash", "zsh", "fish"}));
  }

  Vocabulary vocabulary() const {
    Vocabulary commands;
    for (const CLI::App* command :
         app_.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); })) {
      auto& options = commands[command->get_name()];
      for (const CLI::Option* option :
           command->get_options([](const CLI::Option* one) { return one->nonpositional(); })) {
        // CLI11 shows an option's choices only in its type name, as TEXT:{a,b}.
        const std::string type = option->get_type_name();
        const size_t open = type.find('{');
        options[option->get_name()] =
            open == std::string::npos
                ? std::vector<std::string>()
                : CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
      }
      if (!options.contains("--set")) continue;
      for (const Setting& setting : all_settings()) {
        if (!setting.is_internal()) options["--set"].push_back(setting.key + "=");
      }
    }
    return commands;
  }

  // Ropewalk starts these itself. An empty group hides them.
  void add_internal_commands() {
    CLI::App& batch = *add("batch-job", "Supervise a submitted sweep", batch_job).group("");
    add_out(batch);
    add_run_options(batch);
    batch.add_option("--sweep", options_.sweep);

    const auto locating = [](const Options& options) {
      const std::string name = read_sweep(options.argument, options.overrides, Mode::kSearch).name;
      print(to_text({{"name", name}, {"folder", folder_for(options, name).root()}}));
      return 0;
    };
    add_sweep_file(
        *add("locate", "Name a sweep and its run folder, for the Python package", locating).group(""));

    add("doctor-of-host", "Check this host alone", doctor_of_host).group("");

    const auto probing = [](const Options& options) {
      print(probe_answer(options.argument));
      return 0;
    };
    add("probe", "Describe this host", probing).group("")->add_option("PATH", options_.argument)->required();
  }

  CLI::App app_{"Ropewalk: how far past its training length does a transformer keep working?", "ropewalk"};
  Options options_;
  Action chosen_;
};

}  // namespace
}  // namespace ropewalk::cli

int main(int argc, char** argv) try {
  // Ctrl-C exits at once, until a run takes the signal over in order to save its progress first.
  std::signal(SIGINT, [](int) { std::_Exit(ropewalk::cli::kInterrupted); });
  return ropewalk::cli::CommandLine().execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ropewalk: %s\n", ropewalk::without_secrets(error.what()).c_str());
  return dynamic_cast<const ropewalk::InputError*>(&error) != nullptr ? ropewalk::cli::kBadInput
                                                                      : ropewalk::cli::kFailed;
}
