#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "orchestrator/store/rows.h"
#include "support/errors.h"
#include "support/files.h"

namespace SQLite {
class Database;
class Statement;
}  // namespace SQLite

namespace ropewalk {

// DamagedDatabase says that a file which should be our database is empty, or that SQLite can't read it.
class DamagedDatabase : public InputError {
 public:
  using InputError::InputError;
};

enum class Check : uint8_t { kQuick, kEveryPage };

// Counts what has happened in a database of any format: attempts begun and ended, and versions of sweeps.
// Those are never deleted, so of two copies the one that is ahead has more. Returns nothing if the file is
// damaged. For Check::kEveryPage, the file must be ours to write.
std::optional<int64_t> events_in(const fs::path& path, Check check);

// Database is one SQLite connection. It takes no file lock, since cluster file systems break them: whoever
// writes a file is the only one to have it open, and a file that others read never changes.
class Database {
 public:
  enum class Mode : uint8_t {
    kLive,      // Durable commits, in a write-ahead log that is folded in only by checkpoint().
    kScratch,   // A copy that nobody sees until it is closed and synced.
    kSnapshot,  // Read-only.
  };
  // Opens the file and brings an older format up to date, which for a snapshot happens in memory. Throws
  // InputError, and changes nothing, if the file isn't ours or is from a newer release.
  Database(const fs::path& path, Mode mode);
  Database(Database&&) noexcept;
  ~Database();

  bool was_migrated() const { return was_migrated_; }

  using Parameters = std::vector<Json>;
  // Runs a statement and returns the number of rows changed. Each statement is prepared only once.
  int run(const std::string& sql, const Parameters& parameters = {});
  Table select(const std::string& sql, const Parameters& parameters = {});
  // Returns the rows as structs, for which there must be a ROPEWALK_ROW.
  template <typename Row>
  std::vector<Row> select_rows(const std::string& sql, const Parameters& parameters = {}) {
    return rows_as<Row>(select(sql, parameters));
  }
  // Returns the first column of the first row, or null.
  Json select_one(const std::string& sql, const Parameters& parameters = {});
  // Runs one statement from a user. Throws InputError if it is faulty, or would write or attach anything.
  Table select_untrusted(const std::string& sql, const Parameters& parameters = {});

  // Goes on with a copy in memory, which can be changed.
  void detach();

  // Folds the log in. Afterwards the main file alone is the whole database, and stays unchanged until the
  // next call.
  void checkpoint();

 private:
  SQLite::Statement& prepared(const std::string& sql);
  void migrate(int from_version);

  std::unique_ptr<SQLite::Database> connection_;
  std::map<std::string, std::unique_ptr<SQLite::Statement>> statements_;
  bool was_migrated_ = false;
};

}  // namespace ropewalk
