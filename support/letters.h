#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace ropewalk {

inline std::string lower_case(const std::string& text) {
  std::string lower = text;
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

inline std::string upper_case(const std::string& text) {
  std::string upper = text;
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return upper;
}

// Returns `text` without the white space at its ends.
inline std::string trimmed(std::string text) {
  constexpr const char* kWhiteSpace = " \t\n\r\f\v";
  text.erase(text.find_last_not_of(kWhiteSpace) + 1);
  return text.erase(0, text.find_first_not_of(kWhiteSpace));
}

}  // namespace ropewalk
