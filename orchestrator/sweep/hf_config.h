#pragma once

#include <optional>
#include <string>

#include "schema/model_shape.h"

namespace ropewalk {

// A config.json, as settings of the one decoder.
struct CheckpointConfig {
  // The `model.` and `position.` settings that a sweep would have had.
  Settings settings;
  Architecture architecture;
  // Empty if the config gives none.
  std::optional<int64_t> trained_length;
  std::string length_source;
};

// Reads the spellings of transformers 4 and 5. Throws InputError, naming the key, for anything that would
// change the model's numbers and that we don't implement.
CheckpointConfig read_checkpoint_config(const Json& config);

// The RoPE part alone.
struct PublishedRope {
  double base = 0;
  double rotary_fraction = 1;
  double rotary_kept = 1;
  // As Architecture::global_scaling.
  Json scaling = Json::object();
  std::optional<int64_t> original_length;
};
// `parameters` is in the spelling of transformers 5, with rope_theta in it.
PublishedRope read_rope_parameters(Json parameters, int64_t max_positions);

}  // namespace ropewalk
