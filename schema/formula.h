#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "schema/settings.h"

namespace mu {
class Parser;
}

namespace ropewalk {

// A user's arithmetic, as for `encoding: custom` and `scaling: custom`.
class Formula {
 public:
  // Reads SECTION.formula and SECTION.parameters. Throws InputError for bad syntax, an unknown name, or a
  // parameter that isn't used.
  Formula(const Settings& settings, const std::string& section, const std::vector<std::string>& variables);
  Formula(const Formula&) = delete;
  ~Formula();

  // One value for each variable, in their order.
  double operator()(std::initializer_list<double> values);

 private:
  std::vector<double> values_;
  std::unique_ptr<mu::Parser> parser_;
};

// The bias of `encoding: custom`, head after head, for distances below `length`. Throws InputError unless
// each value is finite, or minus infinity for a key other than the query's own.
std::vector<double> custom_bias(const Settings& settings, int64_t length);

// Without needless spaces, and with ^ for **.
std::string canonical_formula(const std::string& text);
bool formula_uses(const std::string& text, const std::string& name);

}  // namespace ropewalk
