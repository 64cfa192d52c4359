#include "worker/model/pretrained.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <list>

#include "schema/huggingface/tensor_rules.h"
#include "schema/model/execution.h"
#include "worker/tensors/checkpoint.h"

namespace ropewalk {

namespace {

using Change = TensorRule::Change;

// PublishedFiles keeps a checkpoint's files mapped for as long as any of its tensors may still be read.
struct PublishedFiles {
  std::list<MappedFile> mapped;
  std::map<std::string, StoredTensor> tensors;
  ModelShape shape;
};

// Each byte of `blocks` [..., groups, 16] has two numbers of 4 bits, low half first. `scales` [..., groups]
// has exponents with a bias of 127. bf16 holds every product exactly.
Tensor unpack_mxfp4(const Tensor& blocks, const Tensor& scales) {
  const Tensor sizes = at::tensor({0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F}).to(blocks.device());
  const Tensor codes =
      at::stack({blocks.remainder(16), blocks.floor_divide(16)}, -1).flatten(-2).to(at::kLong);
  const Tensor powers = scales.to(at::kFloat).sub(127).exp2().unsqueeze(-1);
  return at::cat({sizes, sizes.neg()}).take(codes).mul(powers).flatten(-2).to(at::kBFloat16);
}

Tensor in_our_layout(Tensor tensor, const TensorRule& rule, const ModelShape& shape) {
  if (rule.change == Change::kTranspose) tensor = tensor.t();
  if (rule.change == Change::kAddOne) tensor = tensor.add(1);
  if (rule.change == Change::kSeparateHeads) {
    const int64_t queries = shape.heads / shape.kv_heads * shape.head_dim;
    std::vector<Tensor> parts = tensor.unflatten(0, {shape.kv_heads, -1})
                                    .split_with_sizes({queries, shape.head_dim, shape.head_dim}, 1);
    for (Tensor& part : parts) part = part.flatten(0, 1);
    tensor = at::cat(parts);
  }
  return (rule.is_interleaved ? tensor.unflatten(0, {-1, 2}).transpose(0, 1).flatten(0, 1) : tensor)
      .contiguous();
}

Tensor load(const PublishedFiles& files, const TensorRule& rule, at::Device device,
            std::optional<at::ScalarType> matrices) {
  std::vector<Tensor> parts;
  parts.reserve(rule.sources.size());
  for (const TensorRule::Source& source : rule.sources) {
    const StoredTensor& stored = files.tensors.at(source.name);
    parts.push_back(rule.expert ? copy_out(rows_of(stored, *rule.expert, *rule.expert + 1), device)[0]
                                : copy_out(stored, device));
  }
  const Tensor tensor = rule.change == Change::kUnpackMxfp4 ? unpack_mxfp4(parts[0], parts[1])
                        : parts.size() == 1                 ? parts[0]
                                                            : at::cat(parts);
  const at::ScalarType type = matrices.value_or(tensor.scalar_type());
  const bool is_exact =
      keeps_narrow_head(type == tensor.scalar_type(), !device.is_cpu(), type == at::kBFloat16);
  const bool is_narrow = tensor.dim() == 2 && (rule.name.starts_with("blocks.") || is_exact);
  return in_our_layout(tensor.to(is_narrow ? type : at::kFloat), rule, files.shape);
}

}  // namespace

LazyTensors open_pretrained(const Corpus& files, const ModelShape& shape, at::Device device,
                            std::optional<at::ScalarType> matrices) {
  const auto open = std::make_shared<PublishedFiles>(PublishedFiles{.shape = shape});
  for (const CorpusFile& file : files)
    open->tensors.merge(Safetensors(open->mapped.emplace_back(file.path).bytes()).tensors);
  merge_tied_weights(open->tensors, shape);
  LazyTensors tensors;
  for (const TensorRule& rule : tensor_rules(shape))
    tensors[rule.name] = [=] { return load(*open, rule, device, matrices); };
  return tensors;
}

Tensor head_by_head(const Tensor& qkv, const ModelShape& shape) {
  const int64_t keys = shape.kv_heads * shape.head_dim;
  std::vector<Tensor> parts = qkv.split_with_sizes({shape.heads * shape.head_dim, keys, keys});
  for (Tensor& part : parts) part = part.unflatten(0, {shape.kv_heads, -1});
  return at::cat(parts, 1).flatten(0, 1);
}

Tensor in_published_layout(Tensor tensor, const TensorRule& rule, const ModelShape& shape) {
  if (rule.is_interleaved) tensor = tensor.unflatten(0, {2, -1}).transpose(0, 1).flatten(0, 1);
  if (rule.change == Change::kTranspose) return tensor.t();
  if (rule.change == Change::kSeparateHeads) return head_by_head(tensor, shape);
  return rule.change == Change::kAddOne ? tensor.sub(1) : tensor;
}

NamedTensors as_published(const NamedTensors& tensors, const ModelShape& shape) {
  NamedTensors published;
  std::map<std::string, std::vector<Tensor>> experts;
  for (const TensorRule& rule : tensor_rules(shape)) {
    const Tensor tensor = in_published_layout(tensors.at(rule.name), rule, shape);
    if (rule.expert) {
      experts[rule.sources[0].name].push_back(tensor);
      continue;
    }
    for (int64_t first = 0; const TensorRule::Source& source : rule.sources) {
      published[source.name] = tensor.narrow(0, first, source.shape[0]);
      first += source.shape[0];
    }
  }
  for (auto& [name, each] : experts) published[name] = at::stack(std::exchange(each, {}));
  return published;
}

void split_adjacent_pairs(NamedTensors& tensors, const ModelShape& shape, int64_t rotated_size) {
  for (auto& [name, tensor] : tensors) {
    const bool is_projection = name.ends_with(".qkv") || name.ends_with(".qkv.bias");
    if (!is_projection && !name.ends_with(".q_norm") && !name.ends_with(".k_norm")) continue;
    tensor = tensor.clone();
    const Tensor turned = tensor.unflatten(0, {-1, shape.head_dim})
                              .slice(0, 0, shape.heads + shape.kv_heads)
                              .slice(1, 0, rotated_size);
    turned.copy_(at::cat({turned.slice(1, 0, rotated_size, 2), turned.slice(1, 1, rotated_size, 2)}, 1));
  }
}

}  // namespace ropewalk
