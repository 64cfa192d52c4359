#include "orchestrator/schedule/scheduler.h"

#include <gmock/gmock.h>

namespace ropewalk {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using enum Outcome;

// Carries out a scheduler's commands on paper.
class Bench {
 public:
  Bench(const std::vector<std::string>& hosts, std::vector<JobFacts> jobs, Sharing sharing = {})
      : scheduler(hosts, 0, sharing) {
    scheduler.on_jobs(std::move(jobs));
    absorb();
  }

  void end(const std::string& job, Outcome outcome, const std::string& weights = "w",
           const std::string& error = "boom") {
    const command::Start start = running.at(job);
    scheduler.on_ended(start.slots[0], start.attempt, outcome, error, weights);
    for (const int slot : start.slots) scheduler.on_ended(slot, start.attempt, kAborted, "", "");
    absorb();
  }

  void absorb() {
    for (const Command& command : scheduler.take_commands()) {
      if (const auto* start = std::get_if<command::Start>(&command)) running[start->job] = *start;
      if (const auto* close = std::get_if<command::Close>(&command)) running.erase(close->job);
      if (const auto* interrupt = std::get_if<command::Interrupt>(&command)) interrupts.push_back(*interrupt);
    }
  }

  std::vector<std::string> names() const {
    std::vector<std::string> found;
    found.reserve(running.size());
    for (const auto& [job, start] : running) found.push_back(job);
    return found;
  }
  JobStatus status(const std::string& job) const {
    return scheduler.jobs()[scheduler.jobs().find(job)].status;
  }

  Scheduler scheduler;
  std::map<std::string, command::Start> running;
  std::vector<command::Interrupt> interrupts;
};

std::vector<JobFacts> plain_jobs(int count) {
  std::vector<JobFacts> jobs;
  jobs.reserve(count);
  for (int index = 0; index < count; ++index) jobs.push_back({"job" + std::to_string(index), -1, 1});
  return jobs;
}

// Beside others, a job of 2 GB takes 2.1 GB of the 20 that are left.
constexpr Sharing kGpu{32, 21e9, 1e9};

TEST(Trunks, ALongerTrainingWaitsForAShorterOneHoweverThatEnds) {
  for (const Outcome outcome : {kDone, kDiverged}) {
    std::vector<JobFacts> jobs = plain_jobs(2);
    jobs[0].predecessor = 1;
    Bench bench({"a", "a"}, jobs);
    EXPECT_THAT(bench.names(), ElementsAre("job1"));
    bench.end("job1", outcome);
    EXPECT_THAT(bench.names(), ElementsAre("job0"));
  }
}

TEST(Edits, AJobKeepsItsStrikes) {
  Bench bench({"a"}, plain_jobs(1));
  for (int strike = 0; strike < 3; ++strike) {
    std::vector<JobFacts> jobs = plain_jobs(1);
    jobs[0].status = JobStatus::kRunning;
    bench.scheduler.on_jobs(jobs);
    bench.end("job0", kCrashed);
  }
  EXPECT_EQ(bench.status("job0"), JobStatus::kFailed);
}

TEST(Sharing, SpreadsAsManyJobsAsFitOverTheSlots) {
  std::vector<JobFacts> jobs = plain_jobs(40);
  for (JobFacts& job : jobs) job.memory_bytes = 2e9;
  Bench bench({"a", "a"}, jobs, kGpu);
  EXPECT_EQ(bench.running.size(), 18);
  EXPECT_EQ(std::ranges::count_if(bench.running, [](const auto& one) { return one.second.slots[0] == 0; }),
            9);
  bench.end("job0", kDone);
  EXPECT_EQ(bench.running.size(), 18);
  EXPECT_EQ(Bench({"a"}, plain_jobs(40), kGpu).running.size(), 32);
  EXPECT_EQ(Bench({"a"}, plain_jobs(40)).running.size(), 1);
}

TEST(Sharing, FollowsTheJobsThatAreReadyAndStarvesNoLargeOne) {
  Bench bench({"a"},
              {{.id = "first", .flops = 9},
               {.id = "second", .flops = 8},
               {.id = "large", .parent = 0, .flops = 5, .memory_bytes = 15e9},
               {.id = "small", .parent = 0, .flops = 1},
               {.id = "smaller", .parent = 0}},
              kGpu);
  EXPECT_THAT(bench.names(), ElementsAre("first", "second"));
  bench.end("first", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("second"));
  bench.end("second", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("large"));
  bench.end("large", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("small", "smaller"));
}

TEST(Sharing, BlamesAJobOnlyForAFaultThatItHasAlone) {
  Bench bench({"a"}, plain_jobs(2), kGpu);
  bench.end("job0", kCrashed);
  EXPECT_THAT(bench.names(), ElementsAre("job1"));
  bench.end("job1", kOutOfMemory);
  for (const bool has_crashed : {false, true, true}) {
    ASSERT_THAT(bench.names(), ElementsAre("job0"));
    EXPECT_EQ(bench.running.at("job0").has_crashed, has_crashed);
    bench.end("job0", kCrashed);
  }
  EXPECT_EQ(bench.status("job0"), JobStatus::kFailed);
  EXPECT_FALSE(bench.running.at("job1").has_crashed);
  EXPECT_EQ(bench.running.at("job1").memory_level, 0);
}

TEST(Scheduler, StartsTheLongestPathFirst) {
  const Bench bench({"a"}, {{"long", -1, 5}, {"short", -1, 2}, {"long child", 1, 4}});
  EXPECT_THAT(bench.names(), ElementsAre("short"));
}

TEST(Scheduler, PrefersTheWorkerThatHoldsTheModel) {
  Bench bench({"a"}, {{"x", -1, 1, 1, JobStatus::kDone},
                      {"y", -1, 1, 1, JobStatus::kDone},
                      {"x1", 0, 9},
                      {"y1", 1, 8},
                      {"x2", 0, 1}});
  bench.end("x1", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("x2"));
}

TEST(Scheduler, FinishesOnePublishedModelBeforeItLoadsAnother) {
  Bench bench({"a"}, {{.id = "x1", .flops = 9, .checkpoint = "x"},
                      {.id = "y1", .flops = 8, .checkpoint = "y"},
                      {.id = "x2", .flops = 1, .checkpoint = "x"}});
  bench.end("x1", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("x2"));
  bench.end("x2", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("y1"));
}

TEST(Scheduler, KeepsAGangOnOneHostAndDoesNotStarveIt) {
  std::vector<JobFacts> jobs = {{"model", -1, 1}, {"gang", 0, 100, 2}};
  for (const JobFacts& job : plain_jobs(20)) jobs.push_back(job);
  Bench bench({"a", "a", "b", "b"}, jobs);
  EXPECT_THAT(bench.running["model"].slots, ElementsAre(0));
  bench.end("model", kDone);
  EXPECT_THAT(bench.names(), ElementsAre("job0", "job1", "job2"));
  bench.end("job0", kDone);
  EXPECT_THAT(bench.running["gang"].slots, UnorderedElementsAre(0, 1));
}

TEST(Scheduler, ShrinksAGangToTheSlotsThatAreLeft) {
  Bench bench({"a", "b"}, {{"gang", -1, 1, 4}});
  EXPECT_THAT(bench.running["gang"].slots, ElementsAre(0, 1));
}

TEST(Scheduler, AbortsTheRestOfAGangAndIgnoresTheirLateWord) {
  Bench bench({"a", "a"}, {{"gang", -1, 1, 2}});
  bench.scheduler.on_ended(1, 1, kCrashed, "", "");
  bench.absorb();
  ASSERT_EQ(bench.interrupts.size(), 1);
  EXPECT_EQ(bench.interrupts[0].slot, 0);
  EXPECT_THAT(bench.names(), IsEmpty());
  bench.scheduler.on_ended(0, 1, kDone, "", "w");
  bench.absorb();
  EXPECT_EQ(bench.running["gang"].attempt, 2);
}

TEST(Scheduler, FailsAJobThatCrashesThriceWithoutProgress) {
  Bench bench({"a"}, {{"model", -1, 9}, {"child", 0, 1}, {"other", -1, 1}});
  for (int round = 0; round < 5; ++round) {
    bench.scheduler.on_checkpoint(bench.running.at("model").attempt, 0.1 * (round + 1));
    bench.end("model", kCrashed);
  }
  bench.end("model", kStalled);
  EXPECT_EQ(bench.running.at("model").stalls, 1);
  bench.end("model", kCrashed);
  EXPECT_EQ(bench.status("model"), JobStatus::kFailed);
  EXPECT_EQ(bench.status("child"), JobStatus::kSkipped);
  EXPECT_THAT(bench.names(), ElementsAre("other"));
}

TEST(Scheduler, OnlyRunningOutOfMemoryRaisesTheMemoryLevel) {
  Bench bench({"a"}, plain_jobs(1));
  bench.end("job0", kCrashed);
  for (int level = 0; level < 6; ++level) {
    EXPECT_EQ(bench.running.at("job0").memory_level, level);
    bench.end("job0", kOutOfMemory);
  }
}

TEST(Scheduler, GivesUpOnAJobThatNeverFits) {
  Bench bench({"a"}, plain_jobs(1));
  for (int round = 0; round < 100 && !bench.running.empty(); ++round) bench.end("job0", kOutOfMemory);
  EXPECT_EQ(bench.status("job0"), JobStatus::kFailed);
}

TEST(Scheduler, SetsABadSlotAsideAndLosesNoJobToIt) {
  Bench bench({"a", "a"}, plain_jobs(10));
  while (!bench.running.empty()) {
    const auto on_bad_slot =
        std::ranges::find_if(bench.running, [](const auto& entry) { return entry.second.slots[0] == 1; });
    const bool fails = on_bad_slot != bench.running.end();
    bench.end(std::string(fails ? on_bad_slot->first : bench.names()[0]), fails ? kError : kDone);
  }
  EXPECT_TRUE(bench.scheduler.slots().is_set_aside(1));
  EXPECT_EQ(bench.scheduler.jobs().count(JobStatus::kDone), 10);
}

TEST(Scheduler, StopsEarlyWhenTheFirstJobsAllFailAlike) {
  Bench bench({"a", "a", "a"}, plain_jobs(100));
  for (int round = 0; !bench.running.empty(); ++round)
    bench.end(bench.names()[0], kError, "", "no room for " + std::to_string(round));
  EXPECT_TRUE(bench.scheduler.is_finished());
  EXPECT_TRUE(bench.scheduler.common_failure());
  EXPECT_GT(bench.scheduler.jobs().count(JobStatus::kPending), 90);
}

TEST(Scheduler, RecomputesLostWeightsAndRerunsChildrenOnlyIfTheyDiffer) {
  for (const std::string weights : {"old", "new"}) {
    Bench bench(
        {"a"},
        {{"model", -1, 1, 1, JobStatus::kDone, "old"}, {"done", 0, 9, 1, JobStatus::kDone}, {"fresh", 0, 1}});
    bench.end("fresh", kWeightsLost);
    bench.end("model", kDone, weights);
    EXPECT_THAT(bench.names(), ElementsAre(weights == "old" ? "fresh" : "done"));
    EXPECT_EQ(bench.running.begin()->second.parent_weights, weights);
  }
}

TEST(Scheduler, SkipsTheDescendantsOfADivergedModel) {
  Bench bench({"a"}, {{"model", -1, 1}, {"child", 0, 1}, {"meaningless", 0, 0, 1, JobStatus::kUnsupported}});
  bench.end("model", kDiverged, "");
  EXPECT_EQ(bench.status("child"), JobStatus::kSkipped);
  EXPECT_EQ(bench.status("meaningless"), JobStatus::kUnsupported);
  EXPECT_TRUE(bench.scheduler.is_finished());
}

TEST(Scheduler, AnEditKeepsWhatIsStillWanted) {
  Bench bench({"a", "a"}, plain_jobs(2));
  bench.scheduler.on_jobs({{"new", -1, 1}, {"job1", -1, 1, 1, JobStatus::kRunning}});
  bench.scheduler.on_ended(0, 1, kAborted, "", "");
  bench.absorb();
  EXPECT_THAT(bench.names(), ElementsAre("job1", "new"));
  EXPECT_EQ(bench.running["job1"].attempt, 2);
  bench.end("job1", kDone);
  EXPECT_EQ(bench.status("job1"), JobStatus::kDone);
}

TEST(Scheduler, AStopSavesAndIsNoFailure) {
  Bench bench({"a"}, plain_jobs(2));
  bench.scheduler.on_stop();
  bench.absorb();
  EXPECT_TRUE(bench.interrupts.at(0).save);
  EXPECT_FALSE(bench.scheduler.is_finished());
  bench.end("job0", kStopped);
  EXPECT_TRUE(bench.scheduler.is_finished());
  EXPECT_EQ(bench.scheduler.jobs().count(JobStatus::kPending), 2);
}

}  // namespace
}  // namespace ropewalk
