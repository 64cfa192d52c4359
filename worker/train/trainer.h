#pragma once

#include "worker/engine/attempt.h"

namespace ropewalk {

// Trains a new model, or goes on from the attempt's resume point, and saves its weights.
Ended train(Attempt& attempt);

}  // namespace ropewalk
