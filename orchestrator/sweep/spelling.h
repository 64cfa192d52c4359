#pragma once

#include <string>
#include <vector>

namespace ropewalk {

// The candidate with the fewest edits from `written`. Of a dotted candidate, the last part alone may match.
std::string nearest_spelling(const std::string& written, const std::vector<std::string>& candidates);

}  // namespace ropewalk
