#pragma once

#include <map>
#include <string>

#include "support/files.h"

namespace ropewalk {

// The migrations, the starter sweep and the report's page, by file name.
const std::map<std::string, std::string>& embedded_files();

// What is too large to compile in, or not ours: the sample text and Plotly.
inline fs::path shared_folder() { return program_folder().parent_path() / "share/ropewalk"; }

}  // namespace ropewalk
