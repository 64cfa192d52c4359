#pragma once

#include <string>
#include <vector>

#include "support/json.h"

namespace ropewalk {

// Values are null, numbers or text.
struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Json>> rows;
};

}  // namespace ropewalk
