#pragma once

#include <string>

#include "orchestrator/table.h"

namespace ropewalk {

// `format` is table, csv, json, markdown or latex. CSV and JSON keep every digit; the others are for reading.
// Text stays text in all of them.
std::string render(const Table& table, const std::string& format);

// A loss or a setting as the readable formats show it.
std::string readable(const Json& value);
// 1.5M tokens, 20.3 GB.
std::string with_prefix(double value, const std::string& unit = "");
// 45s, 3m 20s, 2d 4h.
std::string as_duration(double seconds);
// With control characters replaced, so that it can't move a terminal's cursor.
std::string printable(std::string text);

}  // namespace ropewalk
