#pragma once

#include <map>
#include <string>
#include <vector>

#include "orchestrator/schedule/bookings.h"
#include "orchestrator/schedule/job_graph.h"
#include "orchestrator/schedule/slot_pool.h"

namespace ropewalk {

// Scheduler decides what runs where, and what a failure means. It is a pure state machine: events go in and
// commands come out, with no clock, network or database. Every job ends, whatever faults it meets and however
// long they last. After each event, carry out take_commands() in order.
class Scheduler {
 public:
  Scheduler(const std::vector<std::string>& slot_hosts, int64_t last_attempt, Sharing sharing = {})
      : slots_(slot_hosts), bookings_(sharing), last_attempt_(last_attempt) {}

  // Takes the sweep's jobs, at the start and after an edit or a retry. Attempts at jobs that are still wanted
  // go on.
  void on_jobs(std::vector<JobFacts> jobs);
  // Notes that `attempt` has saved a checkpoint, which holds the share `fraction` of its job.
  void on_checkpoint(int64_t attempt, double fraction);
  // Takes the report that every slot of an attempt makes once. One that comes after the attempt is closed
  // only frees the slot.
  void on_ended(int slot, int64_t attempt, Outcome outcome, const std::string& error,
                const std::string& weights);
  // Has the running jobs save their progress and end. Nothing more starts.
  void on_stop();

  // Starts whatever can start, and returns the commands that have gathered since the last call.
  std::vector<Command> take_commands();

  // Says whether it would start more jobs, and has none that are ready.
  bool wants_jobs() const { return !is_stopping_ && !common_failure() && jobs_.ready().empty(); }
  // Says whether nothing runs and nothing will.
  bool is_finished() const;
  // Returns the error that the first several jobs all failed with, if they did. Nothing more starts then,
  // unless a running job succeeds.
  std::optional<std::string> common_failure() const;

  const JobGraph& jobs() const { return jobs_; }
  const SlotPool& slots() const { return slots_; }

 private:
  struct Running {
    int job;
    std::vector<int> slots;
  };

  void dispatch();
  void share_busy_slots();
  bool start_held_model(int first_in_line);
  void start(int index, std::vector<int> slots);
  // Closes the attempt. Unless the outcome is a result, it also interrupts the members that are still at
  // work.
  void close(int64_t attempt, Outcome outcome);
  void set_status(int job, JobStatus status, std::string error = {});
  void note_progress(const Running& running);
  void complete(int index, Outcome outcome, const std::string& error, const std::string& weights);
  void forget_descendants(int job);
  void remake_parent(int index, int64_t attempt, const std::string& error);
  void strike(int index, int slot, const std::string& error);
  void give_up(int job, const std::string& error);
  void skip_descendants(int job);

  JobGraph jobs_;
  SlotPool slots_;
  Bookings bookings_;
  std::map<int64_t, Running> running_;
  int64_t last_attempt_;
  std::vector<Command> commands_;
  bool is_stopping_ = false;
  bool has_any_progress_ = false;
  std::vector<std::string> first_failures_;
};

}  // namespace ropewalk
