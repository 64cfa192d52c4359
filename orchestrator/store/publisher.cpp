#include "orchestrator/store/publisher.h"

#include <algorithm>

#include "orchestrator/report/statistics.h"
#include "orchestrator/store/database.h"

namespace ropewalk {
namespace {

void summarize(Database& database) {
  const Table table = database.select(R"(
      SELECT sweep, cell, length, factor, train_job, loss
      FROM sweep_rows LEFT JOIN losses USING (job) ORDER BY sweep, cell, length)");
  database.run("BEGIN");
  database.run("DELETE FROM summaries");
  for (auto first = table.rows.begin(), last = first; first != table.rows.end(); first = last) {
    const std::vector<Json>& key = *first;
    std::vector<double> losses;
    for (; last != table.rows.end() && std::equal(key.begin(), key.begin() + 3, last->begin()); ++last) {
      if (!last->back().is_null()) losses.push_back(last->back());
    }
    database.run(
        "INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {key[0], key[1], key[2], key[3], last - first == 1 ? key[4] : Json(),
         losses.empty() ? Json() : Json(mean_of(losses)),
         losses.size() < 2 ? Json() : Json(student_half_width(losses)), losses.size(), last - first});
  }
  database.run("COMMIT");
}

}  // namespace

void publish_snapshot(const fs::path& live, const fs::path& scratch, const fs::path& destination) {
  fs::remove(scratch);
  fs::copy_file(live, scratch);
  {
    Database copy(scratch, Database::Mode::kScratch);
    summarize(copy);
  }
  // The next snapshot would replace whatever a client wrote here.
  using enum fs::perms;
  fs::permissions(scratch, owner_write | group_write | others_write, fs::perm_options::remove);
  rename_durably(scratch, destination);
}

}  // namespace ropewalk
