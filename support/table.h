#pragma once

#include <string>
#include <vector>

#include "support/json.h"

namespace ropewalk {

// Table is rows of values under named columns. Each value is null, a number or text. In a table for reading,
// it may also be a Measured.
struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Json>> rows;
};

// Measured is a result as people read it.
struct Measured {
  double value = 0;
  // This is negative where there is no interval.
  double half_width = -1;
  bool is_best = false;
  std::string note;
  // This counts the digits after the point. If it is negative, there are four where the number needs them.
  int digits = -1;
};
ROPEWALK_JSON(Measured, value, half_width, is_best, note, digits)

}  // namespace ropewalk
