#pragma once

#include <string>

#include "support/table.h"

namespace ropewalk {

// Returns `table` as text in `format`, which is table, csv, json, split (JSON as pandas has it), markdown or
// latex. CSV and JSON keep every digit; the others are for reading. Text is escaped, so that it stays text in
// all of them.
std::string render(const Table& table, const std::string& format);

// Returns a loss or a setting as the readable formats show it.
std::string readable(const Json& value);
// Returns `value` with a metric prefix, as in "1.5M tokens" or "20.3 GB".
std::string with_prefix(double value, const std::string& unit = "");
// Returns a duration such as "45s", "3m 20s" or "2d 4h".
std::string as_duration(double seconds);
// Returns the local time, to the minute for reading and otherwise as in ISO 8601.
std::string as_date(double unix_seconds, bool for_reading);
// Returns `text` with control characters replaced by spaces, so that it can't move a terminal's cursor.
std::string printable(std::string text);

}  // namespace ropewalk
