// Opens SQLite files without locks, migrates their format, and runs statements, a user's included.
#include "orchestrator/store/database.h"

#include <SQLiteCpp/Backup.h>
#include <SQLiteCpp/SQLiteCpp.h>
#include <linux/magic.h>
#include <sqlite3.h>
#include <sys/vfs.h>

#include "orchestrator/embedded.h"
#include "support/secrets.h"

namespace ropewalk {
namespace {

constexpr int kApplicationId = 0x526f7065;  // "Rope"

std::vector<std::string> migrations() {
  std::vector<std::string> scripts;
  for (const auto& [name, text] : embedded_files()) {
    if (name.ends_with(".sql")) scripts.push_back(text);
  }
  return scripts;
}

int checked_version(SQLite::Database& connection, const fs::path& path) try {
  const int version = connection.execAndGet("PRAGMA user_version");
  const int tables = connection.execAndGet("SELECT count(*) FROM sqlite_master");
  if (tables > 0 && connection.execAndGet("PRAGMA application_id").getInt() != kApplicationId) {
    fail<InputError>("{} is not a Ropewalk database", path.string());
  }
  if (version > std::ssize(migrations())) {
    fail<InputError>("{} was written by a newer Ropewalk (format {}; this one reads up to {})", path.string(),
                     version, migrations().size());
  }
  return version;
} catch (const SQLite::Exception& error) {
  fail<DamagedDatabase>("can't read {}: {}", path.string(), error.what());
}

void bind_all(SQLite::Statement& statement, const Database::Parameters& parameters) {
  int index = 0;
  for (const Json& value : parameters) {
    ++index;
    if (value.is_null()) {
      statement.bind(index);
    } else if (value.is_number_float()) {
      statement.bind(index, value.get<double>());
    } else if (value.is_number()) {
      statement.bind(index, value.get<int64_t>());
    } else {
      statement.bind(index, value.is_string() ? value.get_ref<const std::string&>() : to_text(value));
    }
  }
}

Table rows_of(SQLite::Statement& statement) {
  Table table;
  const int columns = statement.getColumnCount();
  for (int index = 0; index < columns; ++index) table.columns.emplace_back(statement.getColumnName(index));
  while (statement.executeStep()) {
    std::vector<Json>& row = table.rows.emplace_back(columns);
    for (int index = 0; index < columns; ++index) {
      const SQLite::Column value = statement.getColumn(index);
      const int type = value.getType();
      if (type == SQLITE_INTEGER) {
        row[index] = value.getInt64();
      } else if (type == SQLITE_FLOAT) {
        row[index] = value.getDouble();
      } else if (type != SQLITE_NULL) {
        row[index] = value.getString();
      }
    }
  }
  return table;
}

// SQLite would run the first of several statements and ignore the rest.
void check_single_read(sqlite3* connection, const char* sql) {
  int count = 0;
  while (*sql != '\0') {
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(connection, sql, -1, &statement, &sql) != SQLITE_OK)
      throw SQLite::Exception(connection);
    if (statement == nullptr) continue;
    const bool only_reads = sqlite3_stmt_readonly(statement) != 0 && sqlite3_column_count(statement) > 0;
    sqlite3_finalize(statement);
    if (!only_reads) fail<InputError>("a query can only read: it can't write or attach");
    ++count;
  }
  if (count != 1) fail<InputError>("give one SQL statement, not {}", count);
}

// Implements the SQL function without_secrets, which a migration calls.
void call_without_secrets(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  const std::string safe = without_secrets(reinterpret_cast<const char*>(sqlite3_value_text(arguments[0])));
  sqlite3_result_text(context, safe.data(), static_cast<int>(safe.size()), SQLITE_TRANSIENT);
}

std::unique_ptr<SQLite::Database> connect(const fs::path& path, bool only_reads) {
  auto connection = std::make_unique<SQLite::Database>(
      path.string(),
      SQLITE_OPEN_NOMUTEX | (only_reads ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE),
      0, "unix-none");
  // Exclusive mode is what lets a write-ahead log work without shared memory.
  connection->exec("PRAGMA locking_mode = EXCLUSIVE");
  return connection;
}

std::unique_ptr<SQLite::Database> copy_to_memory(SQLite::Database& connection) {
  auto copy = std::make_unique<SQLite::Database>(":memory:", SQLITE_OPEN_READWRITE);
  SQLite::Backup(*copy, connection).executeStep();
  return copy;
}

// Elsewhere a file stays readable while it is open. On NFS it goes stale as soon as another host replaces it,
// so a snapshot is read whole and at once, and again if that very read was overtaken.
std::unique_ptr<SQLite::Database> connect_to_snapshot(const fs::path& path) {
  constexpr int kMostTries = 5;
  struct statfs about{};
  if (statfs(path.c_str(), &about) != 0 || about.f_type != NFS_SUPER_MAGIC) return connect(path, true);
  for (int tries = 1; tries < kMostTries; ++tries) {
    try {
      return copy_to_memory(*connect(path, true));
    } catch (const SQLite::Exception&) {
      continue;
    }
  }
  // What is wrong with the file shows as it would anywhere else.
  return connect(path, true);
}

}  // namespace

std::optional<int64_t> events_in(const fs::path& path, Check check) try {
  const std::unique_ptr<SQLite::Database> connection = connect(path, check == Check::kQuick);
  if (checked_version(*connection, path) == 0) return 0;
  if (check == Check::kEveryPage && connection->execAndGet("PRAGMA quick_check(1)").getString() != "ok")
    return std::nullopt;
  return connection
      ->execAndGet(
          "SELECT count(*) + count(outcome) + (SELECT count(*) FROM sweep_versions) FROM attempt_records")
      .getInt64();
} catch (const DamagedDatabase&) {
  return std::nullopt;
} catch (const SQLite::Exception& error) {
  // A full disk or a failing network says nothing about the file.
  if (error.getErrorCode() != SQLITE_CORRUPT && error.getErrorCode() != SQLITE_ERROR) throw;
  return std::nullopt;
}

Database::Database(const fs::path& path, Mode mode)
    : connection_(mode == Mode::kSnapshot ? connect_to_snapshot(path) : connect(path, false)) {
  const int version = checked_version(*connection_, path);
  if (version == 0 && mode == Mode::kSnapshot)
    fail<DamagedDatabase>("can't read {}: it is empty", path.string());
  connection_->exec("PRAGMA cache_size = -131072; PRAGMA temp_store = MEMORY");
  if (mode == Mode::kLive) {
    connection_->exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 0");
  } else if (mode == Mode::kScratch) {
    connection_->exec("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF");
  } else if (version < std::ssize(migrations())) {
    connection_ = copy_to_memory(*connection_);
  }
  migrate(version);
  was_migrated_ = version < std::ssize(migrations());
}

Database::Database(Database&&) noexcept = default;
Database::~Database() = default;

void Database::migrate(int from_version) {
  const std::vector<std::string> scripts = migrations();
  connection_->createFunction("without_secrets", 1, true, nullptr, call_without_secrets);
  for (size_t version = from_version; version < scripts.size(); ++version) {
    connection_->exec(fmt::format("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                                  scripts[version], kApplicationId, version + 1));
  }
}

SQLite::Statement& Database::prepared(const std::string& sql) {
  std::unique_ptr<SQLite::Statement>& statement = statements_[sql];
  if (!statement) statement = std::make_unique<SQLite::Statement>(*connection_, sql);
  statement->tryReset();
  return *statement;
}

int Database::run(const std::string& sql, const Parameters& parameters) {
  SQLite::Statement& statement = prepared(sql);
  bind_all(statement, parameters);
  return statement.exec();
}

Table Database::select(const std::string& sql, const Parameters& parameters) {
  SQLite::Statement& statement = prepared(sql);
  bind_all(statement, parameters);
  return rows_of(statement);
}

Json Database::select_one(const std::string& sql, const Parameters& parameters) {
  Table table = select(sql, parameters);
  return table.rows.empty() ? Json() : std::move(table.rows[0][0]);
}

Table Database::select_untrusted(const std::string& sql, const Parameters& parameters) try {
  sqlite3_limit(connection_->getHandle(), SQLITE_LIMIT_ATTACHED, 0);
  check_single_read(connection_->getHandle(), sql.c_str());
  return select(sql, parameters);
} catch (const SQLite::Exception& error) {
  fail<InputError>("SQL: {}", error.what());
}

void Database::detach() {
  statements_.clear();
  connection_ = copy_to_memory(*connection_);
}

void Database::checkpoint() {
  if (select_one("PRAGMA wal_checkpoint(TRUNCATE)") != 0) fail("the database's log can't be folded in");
}

}  // namespace ropewalk
