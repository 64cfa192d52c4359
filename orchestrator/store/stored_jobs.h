#pragma once

#include "orchestrator/store/database.h"
#include "orchestrator/store/forecast.h"
#include "schema/messages.h"

// These are the questions about jobs that both the live database and a snapshot answer.
namespace ropewalk {

// StoredTask is a job as an engine takes it, with the label and the tokens that its plan gave it.
struct StoredTask {
  Task task;
  std::string label;
  double tokens = 0;
};

// Returns the status of every job that the folder has ever had.
Statuses read_statuses(Database& database);

// Returns every trial that the sweep of this name has had.
std::vector<Trial> read_trials(Database& database, const std::string& sweep);

// Adds what `job` hands on to the flat `settings`, if it is a fit or a trial that is done.
void add_inherited(Database& database, const std::string& job, Json& settings);

// Returns the task of a job that needn't belong to any sweep. It holds only what says which model it is.
Task read_model_task(Database& database, const RunFolder& folder, const std::string& job);

// Returns the task of a job of `sweep`. It holds everything but what belongs to one attempt.
StoredTask read_task(Database& database, const RunFolder& folder, int64_t sweep, const std::string& job);

}  // namespace ropewalk
