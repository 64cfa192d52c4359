// Places ready jobs on slots, and decides after each outcome whether a job is done, tried again or given up.
#include "orchestrator/schedule/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "orchestrator/schedule/orphans.h"

namespace ropewalk {
namespace {

constexpr int kStrikesToFail = 3;
// Where no slot has yet shown that it works, a job may be the victim of a whole bad host.
constexpr int kStrikesOnUnprovenSlots = 10;
constexpr size_t kFailuresToStop = 5;
// This is more than it takes to halve the largest micro-batch down to 1. An engine that lives long enough
// gives up sooner.
constexpr int kMostMemoryLevels = 24;
constexpr int kMostTimesRemade = 8;

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// Jobs that fail alike may still differ in a size, a step or a job's name.
std::string without_numbers(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isxdigit(letter) != 0; });
  return text;
}

}  // namespace

void Scheduler::on_jobs(std::vector<JobFacts> jobs) {
  JobGraph graph(std::move(jobs));
  std::vector<int64_t> unwanted;
  for (const auto& [attempt, running] : running_) {
    if (graph.find(jobs_[running.job].id) < 0) unwanted.push_back(attempt);
  }
  for (const int64_t attempt : unwanted) close(attempt, Outcome::kAborted);
  for (auto& [attempt, running] : running_) running.job = graph.find(jobs_[running.job].id);
  for (int index = 0; index < jobs_.size(); ++index) {
    // A failed job that is retried begins with a clean record.
    if (const int same = graph.find(jobs_[index].id); same >= 0 && jobs_[index].status != JobStatus::kFailed)
      static_cast<JobGraph::Record&>(graph[same]) = jobs_[index];
  }
  jobs_ = std::move(graph);
  has_any_progress_ |= jobs_.count(JobStatus::kDone) > 0;
  first_failures_.clear();
}

void Scheduler::on_checkpoint(int64_t attempt, double fraction) {
  const auto found = running_.find(attempt);
  // A job that can't resume saves the same beginning again and again, which is no progress.
  if (found == running_.end() || fraction <= jobs_[found->second.job].saved_fraction) return;
  jobs_[found->second.job].saved_fraction = fraction;
  note_progress(found->second);
}

void Scheduler::on_ended(int slot, int64_t attempt, Outcome outcome, const std::string& error,
                         const std::string& weights) {
  if (!bookings_.has(slot, attempt)) return;
  const auto [had_neighbours, is_engine_sound] = bookings_.remove(slot, attempt, !is_result(outcome));
  if (!bookings_.is_busy(slot)) slots_.vacate(slot, is_engine_sound);
  const auto found = running_.find(attempt);
  if (found == running_.end() || (is_result(outcome) && slot != found->second.slots[0])) return;

  const int index = found->second.job;
  JobGraph::Job& job = jobs_[index];
  if (is_result(outcome)) note_progress(found->second);
  const bool is_crash =
      outcome == Outcome::kError || outcome == Outcome::kCrashed || outcome == Outcome::kStalled;
  const bool is_fault = is_crash || outcome == Outcome::kOutOfMemory;
  job.runs_alone |= is_fault;
  // The fault may have been a neighbour's, so it counts against nobody until it happens to a job that is
  // alone.
  if (is_fault && had_neighbours) return close(attempt, outcome);
  job.has_crashed |= is_crash;
  if (outcome == Outcome::kOutOfMemory) ++job.memory_level;
  close(attempt, outcome);
  switch (outcome) {
    case Outcome::kDone:
    case Outcome::kDiverged:
      return complete(index, outcome, error, weights);
    case Outcome::kStopped:
    case Outcome::kAborted:
      return;
    case Outcome::kOutOfMemory:
      if (job.memory_level > kMostMemoryLevels) give_up(index, error);
      return;
    case Outcome::kWeightsLost:
      return job.parent < 0 ? strike(index, slot, error) : remake_parent(index, attempt, error);
    case Outcome::kStalled:
      ++job.stalls;
      [[fallthrough]];
    case Outcome::kError:
    case Outcome::kCrashed:
      return strike(index, slot, error);
  }
}

void Scheduler::on_stop() {
  if (std::exchange(is_stopping_, true)) return;
  for (const auto& [attempt, running] : running_)
    commands_.emplace_back(command::Interrupt{running.slots[0], attempt, true});
}

std::vector<Command> Scheduler::take_commands() {
  if (!is_stopping_ && !common_failure()) {
    dispatch();
    share_busy_slots();
  }
  return std::exchange(commands_, {});
}

bool Scheduler::is_finished() const {
  return bookings_.empty() && (is_stopping_ || common_failure() || jobs_.ready().empty());
}

std::optional<std::string> Scheduler::common_failure() const {
  if (has_any_progress_ || first_failures_.size() < kFailuresToStop) return std::nullopt;
  const std::string pattern = without_numbers(first_failures_[0]);
  const auto is_alike = [&](const std::string& error) { return without_numbers(error) == pattern; };
  return std::ranges::all_of(first_failures_, is_alike) ? std::optional(first_failures_[0]) : std::nullopt;
}

void Scheduler::dispatch() {
  using Entry = std::pair<double, int>;
  // `passed` has, for each width, the last job that was passed over. Once a gang can't be placed, no other of
  // its width can.
  std::map<int, Entry> passed;
  constexpr Entry kAll(1, 0);
  bool has_reserved = false;
  while (!slots_.available().empty()) {
    std::optional<Entry> next;
    for (const auto& [width, queue] : jobs_.ready()) {
      const auto head = passed.contains(width) ? queue.upper_bound(passed[width]) : queue.begin();
      if (head != queue.end() && (!next || *head < *next)) next = *head;
    }
    if (!next) break;
    if (start_held_model(next->second)) continue;
    const JobGraph::Job& job = jobs_[next->second];
    // After a host is lost a gang shrinks. Its batch stays the same.
    const int width = std::min(job.workers, slots_.usable());
    const std::set<int> avoided = slots_.can_avoid(job.failed_on, width) ? job.failed_on : std::set<int>();
    if (auto slots = slots_.place(width, jobs_.model_of(next->second), avoided)) {
      start(next->second, std::move(*slots));
      continue;
    }
    passed[job.workers] = avoided.empty() ? kAll : *next;
    // The first gang in line keeps the slots it needs as they come free, so that small jobs can't starve it.
    if (width > 1 && !std::exchange(has_reserved, true)) slots_.reserve(width, avoided);
  }
  slots_.release_reserved();
}

// Jobs join busy slots strictly in their order. So when one needs a slot to itself, the slots drain until it
// has one.
void Scheduler::share_busy_slots() {
  while (!jobs_.ready().empty()) {
    const int next =
        std::ranges::min(jobs_.ready() | std::views::values |
                         std::views::transform([](const JobGraph::Queue& queue) { return *queue.begin(); }))
            .second;
    const std::optional<int> slot = bookings_.slot_to_join(jobs_[next]);
    if (!slot) return;
    start(next, {*slot});
  }
}

// Among single evaluations, order matters less than not loading a model again.
bool Scheduler::start_held_model(int first_in_line) {
  const auto is_plain = [&](int job) {
    return jobs_[job].children.empty() && jobs_[job].workers == 1 && jobs_[job].failed_on.empty();
  };
  if (!is_plain(first_in_line)) return false;
  for (const int slot : slots_.available()) {
    if (const int job = jobs_.first_ready_with(slots_.held(slot)); job >= 0 && is_plain(job)) {
      start(job, {slot});
      return true;
    }
  }
  return false;
}

void Scheduler::start(int index, std::vector<int> slots) {
  const JobGraph::Job& job = jobs_[index];
  const JobGraph::Job* parent = job.parent < 0 ? nullptr : &jobs_[job.parent];
  const int64_t attempt = ++last_attempt_;
  for (const int slot : slots) {
    slots_.occupy(slot, jobs_.model_of(index));
    bookings_.add(slot, attempt, job);
  }
  commands_.emplace_back(command::Start{job.id, attempt, slots, parent != nullptr ? parent->weights : "",
                                        job.memory_level, job.stalls, job.has_crashed});
  running_[attempt] = {index, std::move(slots)};
  set_status(index, JobStatus::kRunning);
}

void Scheduler::close(int64_t attempt, Outcome outcome) {
  const Running running = std::move(running_.extract(attempt).mapped());
  commands_.emplace_back(command::Close{jobs_[running.job].id, attempt, outcome});
  if (is_result(outcome)) return;
  for (const int slot : running.slots) {
    if (bookings_.has(slot, attempt)) commands_.emplace_back(command::Interrupt{slot, attempt, false});
  }
  set_status(running.job, JobStatus::kPending);
}

void Scheduler::set_status(int job, JobStatus status, std::string error) {
  jobs_.set_status(job, status);
  commands_.emplace_back(
      command::SetStatus{jobs_[job].id, status, std::move(error), jobs_[job].memory_level});
}

void Scheduler::note_progress(const Running& running) {
  has_any_progress_ = true;
  jobs_[running.job].strikes = 0;
  jobs_[running.job].failed_on.clear();
  for (const int slot : running.slots) slots_.note_success(slot);
}

void Scheduler::complete(int index, Outcome outcome, const std::string& error, const std::string& weights) {
  JobGraph::Job& job = jobs_[index];
  if (!job.weights.empty() && job.weights != weights) forget_descendants(index);
  job.weights = weights;
  job.completed_after = last_attempt_;
  job.saved_fraction = 0;
  set_status(index, outcome == Outcome::kDone ? JobStatus::kDone : JobStatus::kDiverged, error);
  skip_descendants(index);
}

// Makes the job's descendants pending again, since they were computed from weights that no longer exist.
void Scheduler::forget_descendants(int job) {
  const std::vector<int> descendants = jobs_.descendants(job);
  const std::set<int> stale(descendants.begin(), descendants.end());
  std::vector<int64_t> attempts;
  for (const auto& [attempt, running] : running_) {
    if (stale.contains(running.job)) attempts.push_back(attempt);
  }
  for (const int64_t attempt : attempts) close(attempt, Outcome::kAborted);
  for (const int descendant : descendants) {
    const JobStatus status = jobs_[descendant].status;
    if (status != JobStatus::kUnsupported && status != JobStatus::kPending)
      set_status(descendant, JobStatus::kPending);
  }
}

void Scheduler::remake_parent(int index, int64_t attempt, const std::string& error) {
  JobGraph::Job& job = jobs_[index];
  JobGraph::Job& parent = jobs_[job.parent];
  // An attempt from before the parent was last recomputed says nothing about the new file.
  if (parent.status != JobStatus::kDone || attempt <= parent.completed_after) return;
  if (++job.strikes >= kStrikesToFail || ++parent.times_remade > kMostTimesRemade)
    return give_up(index, error);
  set_status(job.parent, JobStatus::kPending);
}

void Scheduler::strike(int index, int slot, const std::string& error) {
  JobGraph::Job& job = jobs_[index];
  ++job.strikes;
  job.failed_on.insert(slot);
  slots_.note_failure(slot, job.id);
  const bool has_nowhere_else = !slots_.can_avoid(job.failed_on, std::min(job.workers, slots_.usable()));
  const bool slots_are_cleared = has_nowhere_else || std::ranges::any_of(job.failed_on, [&](int tried) {
                                   return slots_.has_succeeded(tried) && !slots_.is_set_aside(tried);
                                 });
  if (job.strikes >= (slots_are_cleared ? kStrikesToFail : kStrikesOnUnprovenSlots)) give_up(index, error);
}

void Scheduler::give_up(int job, const std::string& error) {
  set_status(job, JobStatus::kFailed, error);
  skip_descendants(job);
  slots_.excuse(jobs_[job].id);
  // The largest jobs go first, and their not fitting says nothing about the others.
  if (first_failures_.size() < kFailuresToStop && jobs_[job].memory_level == 0)
    first_failures_.push_back(first_line(error));
}

void Scheduler::skip_descendants(int job) {
  const char* reason = skip_reason(jobs_[job].status);
  if (reason == nullptr) return;
  for (const int descendant : jobs_.descendants(job)) {
    if (jobs_[descendant].status == JobStatus::kPending) set_status(descendant, JobStatus::kSkipped, reason);
  }
}

}  // namespace ropewalk
