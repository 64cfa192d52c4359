#pragma once

#include "worker/engine/attempt.h"

namespace ropewalk {

// The loss protocol: the attempt's text is cut into disjoint windows of eval.length inputs, the last one
// perhaps shorter, so that every length scores the same targets once each.
Ended evaluate_loss(Attempt& attempt, const NamedTensors& weights);

}  // namespace ropewalk
