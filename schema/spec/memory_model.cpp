// The estimate of an engine's peak memory. MemoryModel has a method for each thing that an engine holds.
#include <algorithm>

#include "schema/spec/cost.h"
#include "support/hardware.h"

namespace ropewalk {
namespace {

constexpr double kFloatBytes = 4;

// An allocator can't reuse every gap between the activations that come and go.
constexpr double kFragmentation = 1.3;
// This keeps the estimate above the peak, which varies a little from run to run.
constexpr double kMargin = 1.1;

double real(int64_t count) { return static_cast<double>(count); }
double bytes_of(Precision precision) { return precision == Precision::kFp32 ? 4 : 2; }

// MemoryModel adds up what an engine holds. Each of its methods returns bytes.
class MemoryModel {
 public:
  MemoryModel(const JobSpec& job, const MemoryPlan& plan, bool on_gpu)
      : job_(job),
        shape_(job.model.shape),
        plan_(plan),
        on_gpu_(on_gpu),
        length_(job.length()),
        sequence_parts_(plan.splits_sequence ? plan.members : 1),
        heads_((shape_.heads + sequence_parts_ - 1) / sequence_parts_),
        held_length_((length_ + sequence_parts_ - 1) / sequence_parts_),
        decodes_(what_it_decodes(job)),
        rows_(decodes_ == tasks::Decodes::kMicroBatch
                  ? std::clamp<int64_t>(tokens_per_pass(on_gpu) / length_, 1, plan.micro_batch)
                  : plan.micro_batch),
        tokens_(real(rows_ * held_length_)),
        parameters_(real(job.model.parameters())),
        // A trial's largest pass is the one in fp32, and a CPU without the instructions multiplies in fp32
        // too.
        operand_bytes_(job.weight_precision() &&
                               (on_gpu || (job.model.precision == Precision::kBf16 && processor_has_bf16()))
                           ? bytes_of(job.model.precision)
                           : kFloatBytes),
        terms_(job.model.attention_terms(length_)),
        fused_channels_(job.model.fused_channels()),
        scored_positions_(length_) {
    if (shape_.has_attention_sinks && fused_channels_ != 0) fused_channels_.reset();
    // No fused kernel has the shape of sinks or of dual chunks within a window.
    if (const auto* rope = std::get_if<position::Rope>(&job.model.encoding);
        rope != nullptr && rope->far_keys && shape_.layer_kinds.find('L') != std::string::npos &&
        (std::holds_alternative<AttentionSinks>(rope->far_keys->method) ||
         std::holds_alternative<DualChunk>(rope->far_keys->method)))
      fused_channels_.reset();
    if (job.model.positions.has_gaps() && std::holds_alternative<position::Alibi>(job.model.encoding))
      terms_ = std::max(terms_, AttentionTerms::kInKernel);
    if (const auto* evaluation = std::get_if<EvalSpec>(&job.work)) {
      std::visit(
          [&]<typename Task>(const Task& task) {
            scored_positions_ = task.scored_positions(evaluation->text);
            if (!Task::kObservesAttention) return;
            terms_ =
                terms_ >= AttentionTerms::kInKernel ? AttentionTerms::kBlockBias : AttentionTerms::kByPair;
            fused_channels_.reset();
          },
          evaluation->task);
    }
  }

  double peak() const {
    return peak_of(fragmentation() * pass() +
                   (job_.training() != nullptr ? optimizer() + kept_for_backward() : cache()));
  }

  // Returns the peak of a training while it makes a pass of `validation`.
  double peak_with(const MemoryModel& validation) const {
    return peak_of(optimizer() + fragmentation() * validation.pass());
  }

 private:
  double peak_of(double passing) const {
    return runtime_bytes(on_gpu_) + kMargin * ((weights() + adapters()) / parts_of(Sharding::kAll) +
                                               gathered() + std::max(loading(), passing));
  }

  // Under activation checkpointing, a CPU gives large blocks back to the system at once.
  double fragmentation() const { return plan_.recompute && !on_gpu_ ? 1 : kFragmentation; }
  bool updates_weights() const { return job_.training() != nullptr && !job_.training()->freezes_matrices(); }
  bool reads_published_files() const {
    return job_.model.published && (!job_.model.has_finetuned_matrices() || updates_weights());
  }
  double file_bytes() const {
    return reads_published_files() ? real(job_.model.published->files.size()) : kFloatBytes * parameters_;
  }
  // Returns into how many parts this kind of sharding divides what it is the first to divide.
  double parts_of(Sharding sharding) const { return plan_.sharding >= sharding ? real(plan_.members) : 1; }
  double head_values() const { return real(shape_.vocabulary * shape_.dim); }

  // Ropewalk's own checkpoints are fp32, and stay so.
  double weights() const {
    if (!reads_published_files()) return kFloatBytes * parameters_;
    const double stored = file_bytes() < 3 * parameters_ ? 2 : 4;
    const double held = job_.weight_precision() ? bytes_of(*job_.weight_precision()) : stored;
    const double matrices = real(shape_.block_matrix_parameters());
    return held * matrices +
           (keeps_narrow_head(held == stored, on_gpu_, /*is_bf16=*/false) ? held : kFloatBytes) *
               (parameters_ - matrices);
  }

  double adapters() const {
    return job_.model.lora ? kFloatBytes * real(job_.model.lora->trained_parameters(shape_)) : 0;
  }

  // One tensor at a time is read and converted.
  double loading() const { return on_gpu_ ? 0 : kFloatBytes * head_values(); }

  // Sharded weights are whole for one block at a time, or for the head, and so are their gradients.
  double gathered() const {
    if (plan_.sharding != Sharding::kAll) return 0;
    const double largest = std::max(real(shape_.block_matrix_parameters() / shape_.layers), head_values());
    return kFragmentation * largest * (updates_weights() ? 2 * kFloatBytes : weights() / parameters_);
  }

  // Returns how many key heads a worker attends to.
  int64_t kv_heads() const {
    return shape_.kv_heads % sequence_parts_ == 0 ? shape_.kv_heads / sequence_parts_
           : sequence_parts_ % shape_.kv_heads == 0 && shape_.heads % sequence_parts_ == 0 ? 1
                                                                                           : heads_;
  }

  double cache() const {
    if (decodes_ == tasks::Decodes::kNothing) return 0;
    const double held = real(decodes_ == tasks::Decodes::kMicroBatch ? plan_.micro_batch : 1) *
                        cache_bytes_per_sequence(job_, on_gpu_) * real(kv_heads()) / real(shape_.kv_heads);
    // In a CPU's heap, each layer's cache settles in the gaps that its activations leave.
    return held + (on_gpu_ ? 0 : block_activations(true));
  }

  // These are the gradients and AdamW's two moments. A fit has none.
  double optimizer() const {
    // The gradients of the head and of the embedding are each made whole before they are added to their
    // place.
    const bool trains_head = updates_weights() || (job_.model.lora && job_.model.lora->trains_embeddings);
    const double copies = 1 / parts_of(Sharding::kAll) + 2 / parts_of(Sharding::kOptimizer);
    return kFloatBytes * (copies * real(job_.trained_parameters()) + (trains_head ? 2 * head_values() : 0));
  }

  // A matrix that is cast for its product is kept for the backward pass.
  double cast_matrices_of_a_block() const {
    const bool is_held_as_used =
        job_.model.precision == Precision::kFp32 ||
        (!updates_weights() && reads_published_files() && operand_bytes_ < kFloatBytes);
    return is_held_as_used ? 0
                           : operand_bytes_ * real(shape_.block_matrix_parameters()) / real(shape_.layers);
  }

  // This is what one block computes for all tokens. A fit's frozen matrices need none of their inputs kept.
  double block_activations(bool with_matrix_inputs) const {
    const bool keeps_feed_forward = job_.training() != nullptr && !plan_.recompute;
    const double tile =
        keeps_feed_forward ? tokens_ : std::min(tokens_, real(positions_per_feed_forward_tile(on_gpu_)));
    // Under a split, a worker attends with its own heads at all positions.
    // Far keys have queries and keys of their own, and an output that is merged.
    const bool has_far_copies =
        kind() == AttentionKind::kFused && *fused_channels_ == 0 && terms_ != AttentionTerms::kByDistance;
    const double attention = (has_far_copies ? 2 : 1) * (on_gpu_ ? operand_bytes_ : kFloatBytes) *
                             real(2 * (heads_ + kv_heads()) * shape_.head_dim) * real(rows_ * length_);
    const int64_t outputs =
        (plan_.splits_sequence && with_matrix_inputs ? 1 : 0) + (shape_.has_attention_gate ? 2 : 0);
    // Each of a token's experts has its own copy of the input, and its own output.
    const int64_t feed_forward = std::max<int64_t>(shape_.active_experts, 1) *
                                     (shape_.up_dim() + (with_matrix_inputs ? shape_.ffn_dim : 0)) +
                                 4 * shape_.active_experts * shape_.dim;
    // Each block's last update is kept too, since only the next block adds it.
    const double stream = 2 * kFloatBytes + operand_bytes_ * (with_matrix_inputs ? 3 : 1);
    return tokens_ *
               (stream * real(shape_.dim) + operand_bytes_ * real(outputs * shape_.heads * shape_.head_dim)) +
           attention + tile * operand_bytes_ * real(feed_forward);
  }

  AttentionKind kind() const {
    return attention_kind(terms_, fused_channels_, shape_.attention_cap > 0, shape_.head_dim, on_gpu_);
  }
  bool is_blocked() const { return kind() == AttentionKind::kBlocked; }

  double floats_per_pair() const {
    int64_t floats =
        std::visit([]<typename Kind>(const Kind&) { return Kind::kFloatsPerPair; }, job_.model.encoding);
    for (const ModuleSpec& module : job_.model.modules) floats += rows_ * module.floats_per_pair;
    return real(floats);
  }

  int64_t block_queries() const {
    return std::min(length_, queries_per_block(terms_, rows_ * heads_, length_, 0, on_gpu_));
  }

  double kept_for_backward() const {
    double block =
        fragmentation() * block_activations(!job_.training()->fits_scaling()) + cast_matrices_of_a_block();
    if (is_blocked() && !recomputes_blocks(on_gpu_, plan_.recompute)) {
      // Blocked attention keeps the causal half of its weights, and under a soft cap its logits too.
      const double per_pair = real(rows_ * heads_) * (shape_.attention_cap > 0 ? 2 : 1) + floats_per_pair();
      block += kFloatBytes * per_pair * real(length_) * real(length_ + block_queries()) / 2;
    }
    const double layers = real(shape_.layers);
    if (!plan_.recompute) return layers * block;
    const double inputs = (plan_.offloads ? 2 : layers) * tokens_ * kFloatBytes * real(shape_.dim);
    // A GPU keeps the cast copies of all the matrices that it trains, through the step.
    return inputs + block +
           (on_gpu_ && updates_weights() && plan_.sharding != Sharding::kAll
                ? layers * cast_matrices_of_a_block()
                : 0);
  }

  // This is what comes and goes within a pass: one block's tensors, and one block of logits.
  double pass() const {
    double block = block_activations(true);
    if (is_blocked())
      block +=
          kFloatBytes * (4 * real(rows_ * heads_) + 2 * floats_per_pair()) * real(block_queries() * length_);
    // Fused attention makes wider copies of q, k, v and the output, and of their gradients.
    if (kind() == AttentionKind::kFused && *fused_channels_ > 0) {
      block += (job_.training() != nullptr ? 8 : 4) * operand_bytes_ * real(rows_ * length_) *
               real(heads_ * (shape_.head_dim + std::min(*fused_channels_, length_)));
    }
    const int64_t positions = std::min(plan_.micro_batch * std::min(scored_positions_, held_length_),
                                       positions_per_logit_block(shape_.vocabulary, on_gpu_));
    // A GPU's loss kernel adds only the gradient, in 16 bits.
    const double copies =
        on_gpu_ ? 1.5 : (shape_.logit_cap > 0 ? 3 : 1) + (job_.training() != nullptr ? 2 : 0);
    // The tiles of the feed-forward layer's output are joined.
    if (job_.training() == nullptr && tokens_ > real(positions_per_feed_forward_tile(on_gpu_)))
      block += tokens_ * operand_bytes_ * real(shape_.dim);
    return block + copies * kFloatBytes * real(positions * shape_.vocabulary);
  }

  const JobSpec& job_;
  const ModelShape& shape_;
  MemoryPlan plan_;
  bool on_gpu_;
  int64_t length_;
  // A sequence has this many parts. A worker has at most `heads_` query heads, and `held_length_` positions.
  int64_t sequence_parts_;
  int64_t heads_;
  int64_t held_length_;
  tasks::Decodes decodes_;
  // A pass has `rows_` whole sequences. Decoding reads a micro-batch's prompts in several passes.
  int64_t rows_;
  double tokens_;
  double parameters_;
  double operand_bytes_;
  AttentionTerms terms_;
  std::optional<int64_t> fused_channels_;
  int64_t scored_positions_;
};

}  // namespace

double peak_memory_bytes(const JobSpec& job, const MemoryPlan& plan, bool on_gpu) {
  const MemoryModel own(job, plan, on_gpu);
  if (job.training() == nullptr || !job.training()->validation ||
      job.training()->validation->evaluations.empty())
    return own.peak();
  const JobSpec validating{job.model, job.training()->validation->evaluations.back(), job.resources};
  MemoryPlan one_sequence = plan;
  one_sequence.micro_batch = 1;
  return std::max(own.peak(), own.peak_with(MemoryModel(validating, one_sequence, on_gpu)));
}

}  // namespace ropewalk
