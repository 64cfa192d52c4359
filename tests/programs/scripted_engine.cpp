// Stands in for ropewalk-engine (through ROPEWALK_ENGINE) where only the orchestration is of interest. It
// answers at once with made-up results. It crashes on jobs of the seed CRASH_SEED, and on every job as rank
// CRASH_RANK.

#include <unistd.h>

#include <cmath>
#include <random>

#include "schema/messages.h"
#include "schema/run_folder.h"
#include "schema/spec/declarations.h"
#include "support/channel.h"
#include "support/process.h"

namespace ropewalk {
namespace {

LossResult made_up_loss(const Task& task) {
  const Settings settings = read_settings(task.settings);
  const int64_t length = settings.integer("eval.length");
  const double reach = settings.number("train.length") * settings.find<double>("extend.factor").value_or(1);
  std::mt19937_64 random(std::stoull(task.job, nullptr, 16));
  std::normal_distribution noise(0.0, 0.02);
  const double mean = 1.5 + 0.02 * std::log(reach * settings.find<double>("position.base").value_or(1e3)) +
                      0.4 * std::log(std::max(static_cast<double>(length) / reach, 1.0)) + noise(random);
  LossResult loss{.beyond_sum = mean, .beyond_tokens = 1, .bytes = settings.integer("eval.tokens")};
  for (int64_t left = loss.bytes; left > 0; left -= length) {
    loss.window_tokens.push_back(std::min(left, length));
    loss.window_sums.push_back((mean + noise(random)) * static_cast<double>(loss.window_tokens.back()));
  }
  for (int64_t at = 0; at < length; at += position_bin_width(at))
    loss.position_losses.push_back(mean + noise(random));
  return loss;
}

std::vector<Measure> made_up_accuracies(const Task& task) {
  const int64_t samples = task.settings.at("eval.samples");
  const double accuracy = static_cast<double>(std::stoull(task.job, nullptr, 16) % 5) / 4;
  std::vector<Measure> measures;
  for (const double depth : task.settings.at("eval.depths"))
    measures.push_back({depth, accuracy, samples, 1 - accuracy, true});
  measures.push_back({-1, accuracy, samples * std::ssize(measures), 1 - accuracy, true});
  return measures;
}

void answer(Channel& channel, const Task& task) {
  const std::optional<std::string> bad_rank = environment_variable("CRASH_RANK");
  if (environment_variable("CRASH_SEED") == std::to_string(task.settings.value("train.seed", 0)) ||
      (bad_rank && bad_rank == environment_variable("OMPI_COMM_WORLD_RANK"))) {
    std::fputs("the last words of the engine\n", stderr);
    std::_Exit(3);
  }
  channel.send(Packet::of(Started{task.attempt, "scripted"}));
  const bool trains = task.kind != JobKind::kEval;
  if (trains) append_to_log(RunFolder(task.folder).weights(task.job), "");
  if (task.kind == JobKind::kTrial) {
    return channel.send(Packet::of(Ended{.attempt = task.attempt,
                                         .outcome = Outcome::kDone,
                                         .weights = "weights",
                                         .inherited = {{"precision", "bf16"}}}));
  }
  if (!trains && task.settings.contains("eval.depths")) {
    Ended ended{task.attempt, Outcome::kDone};
    ended.measures = made_up_accuracies(task);
    return channel.send(Packet::of(ended));
  }
  if (trains)
    channel.send(
        Packet::of(Progress{.attempt = task.attempt, .steps = {{1, 5.5, 1e-3, 1}, {2, 2.0, 1e-3, 1}}}));
  channel.send(Packet::of(
      Ended{task.attempt, Outcome::kDone, "", "weights", trains ? LossResult{} : made_up_loss(task)}));
}

}  // namespace
}  // namespace ropewalk

int main() try {
  using namespace ropewalk;
  for (Channel channel{Descriptor(STDIN_FILENO)}; !channel.closed(); channel.wait(60)) {
    while (const std::optional<Packet> packet = channel.receive()) {
      if (const auto task = packet->as<Task>()) answer(channel, *task);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
