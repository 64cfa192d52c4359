#pragma once

#include "schema/run_folder.h"

namespace ropewalk {

// Writes the folder's report.html, which holds its data and Plotly, and needs no network.
void write_report(const RunFolder& folder);

}  // namespace ropewalk
