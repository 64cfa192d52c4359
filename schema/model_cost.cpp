#include "schema/model_cost.h"

#include <algorithm>

namespace ropewalk {

ModelShape::ModelShape(const Settings& settings)
    : dim(settings.integer("model.dim")),
      layers(settings.integer("model.layers")),
      heads(settings.integer("model.heads")),
      kv_heads(settings.integer("model.kv_heads")),
      ffn_dim(settings.integer("model.ffn_dim")),
      position_rows(settings.word("position.encoding") == "learned" ? settings.integer("train.length") : 0),
      is_bf16(settings.word("precision") == "bf16"),
      has_bias(settings.word("position.encoding") == "alibi") {}

int64_t ModelShape::matrix_parameters() const {
  return layers * dim * (qkv_dim() + dim + 3 * ffn_dim) + dim * kByteVocabulary;
}

int64_t ModelShape::parameters() const {
  return matrix_parameters() + dim * (kByteVocabulary + position_rows + 2 * layers + 1);
}

double ModelShape::flops_per_token(JobKind kind, int64_t length) const {
  const double forward = 2 * static_cast<double>(matrix_parameters() + layers * dim * length);
  return kind == JobKind::kEval ? forward : 3 * forward;
}

std::optional<MemoryPlan> plan_memory(const Settings& resources, JobKind kind, int64_t length, int64_t share,
                                      bool on_gpu, int memory_level) {
  // A CPU is fastest while the activations stay in its cache, and a GPU with few, large launches.
  const int64_t wanted = resources.values.at("resources.micro_batch").is_number()
                             ? resources.integer("resources.micro_batch")
                             : (on_gpu ? 65536 : 1024) / length;
  const bool trains = kind != JobKind::kEval;
  MemoryPlan plan{std::clamp<int64_t>(wanted, 1, share),
                  trains && resources.flag("resources.activation_checkpointing")};
  for (int level = 0; level < memory_level; ++level) {
    if (plan.micro_batch > 1) {
      plan.micro_batch /= 2;
    } else if (trains && !plan.recompute) {
      plan.recompute = true;
    } else {
      return std::nullopt;
    }
  }
  return plan;
}

double peak_memory_bytes(const ModelShape& shape, JobKind kind, int64_t length, const MemoryPlan& plan,
                         bool on_gpu) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double runtime = on_gpu ? 1e9 : 2.5e8;
  const double narrow = shape.is_bf16 ? 2 : 4;
  const double tokens = real(plan.micro_batch * length);
  const double stream = 4 * real(shape.dim);
  const double logits = 12 * real(kByteVocabulary);
  double block = 7 * stream + narrow * real(3 * shape.dim + 2 * shape.qkv_dim() + 4 * shape.ffn_dim);
  // A checkpoint is mapped while its weights are copied out.
  if (kind == JobKind::kEval) return runtime + 8 * real(shape.parameters()) + tokens * (block + logits);

  // Fused attention keeps no weights for the backward pass; the blocked kind keeps their causal half.
  if (shape.has_bias || (shape.is_bf16 && !on_gpu))
    block += (shape.has_bias ? 6 : narrow) * real(shape.heads * length) / 2;
  const double layers = real(shape.layers);
  const double activations = plan.recompute ? layers * stream + 2 * block : (layers + 1) * block;
  // Weights, gradients, two moments and, for bf16, a narrow copy.
  const double state = (shape.is_bf16 ? 18 : 16) * real(shape.parameters());
  return runtime + state + tokens * (activations + logits);
}

}  // namespace ropewalk
