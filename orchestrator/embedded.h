#pragma once

#include <map>
#include <string>

namespace ropewalk {

// The migrations, the starter sweep and the report's page, by file name.
const std::map<std::string, std::string>& embedded_files();

}  // namespace ropewalk
