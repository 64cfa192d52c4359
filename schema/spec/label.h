// The one way to say which cell is meant, in job labels, tables, the report and metrics.
#pragma once

#include <set>

#include "schema/settings.h"

namespace ropewalk {

// Returns a label such as "rope base 10000 lr=0.01 yarn x4 tuned 100". It always names the encoding or the
// checkpoint and how it is extended, and of the other settings those among `axes`, which are dotted keys.
// Settings of a later stage than `last` are left out, so kTrain gives the label of the model alone.
std::string cell_label(const Lookup& cell, const std::vector<std::string>& axes, Stage last = Stage::kEval);

// Returns the part of that label which follows the model's.
std::string extension_label(const Lookup& cell, const std::vector<std::string>& axes);

// Returns a lookup in which `keys` are unset, so that a label leaves them out.
Lookup without_keys(Lookup cell, std::set<std::string, std::less<>> keys);
// Returns the settings behind the names of what `select` or `search` tunes, which may be of a stage or a
// parameter.
std::set<std::string, std::less<>> keys_of_tuned(const Json& tuned);

// Returns a lookup in nested JSON, as the column `config` holds it. `config` must outlive the lookup.
Lookup config_lookup(const Json& config);

}  // namespace ropewalk
