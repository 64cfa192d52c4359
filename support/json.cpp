#include "support/json.h"

#include <fmt/format.h>

namespace ropewalk {

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json from_text(std::string_view text) { return Json::parse(text); }

std::string to_binary(const Json& value) {
  std::string bytes;
  Json::to_msgpack(value, bytes);
  return bytes;
}

Json from_binary(std::string_view bytes) { return Json::from_msgpack(bytes); }

std::string to_label(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (!value.is_array()) return to_text(value);
  std::string joined;
  for (const Json& item : value) joined += (joined.empty() ? "" : " + ") + to_label(item);
  return joined;
}

}  // namespace ropewalk
