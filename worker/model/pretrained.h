#pragma once

#include "schema/corpus.h"
#include "schema/model_shape.h"
#include "worker/model/parameters.h"

namespace ropewalk {

// A published checkpoint's safetensors files, under the decoder's names. Matrices are kept at the job's
// precision.
NamedTensors load_pretrained(const Corpus& files, const ModelShape& shape, at::Device device);

}  // namespace ropewalk
