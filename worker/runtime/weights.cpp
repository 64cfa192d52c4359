#include "worker/runtime/weights.h"

#include "schema/run_folder.h"
#include "support/errors.h"
#include "worker/model/pretrained.h"
#include "worker/tensors/precision.h"

namespace ropewalk {

namespace {

Corpus files_of(const Task& task, const TextSpan& span) {
  const fs::path path = RunFolder(task.folder).corpus(span.corpus);
  const std::optional<std::string> bytes = read_file(path);
  if (!bytes) fail("{} is missing: run the sweep file again", path.string());
  return from_binary(*bytes);
}

std::optional<Vocabulary> open_vocabulary(const Task& task, const TokenizerSpec& tokenizer) {
  if (!tokenizer.vocabulary) return std::nullopt;
  const TextSpan& span = *tokenizer.vocabulary;
  const Text checked(files_of(task, span), span);
  return Vocabulary(MappedFile(checked.files()[0].path).bytes());
}

}  // namespace

Text open_text(const Task& task, const TokenizerSpec& tokenizer) {
  return open_text(task, task.text, tokenizer);
}

Text open_text(const Task& task, const TextSpan& span, const TokenizerSpec& tokenizer) {
  return {files_of(task, span), span, tokenizer.bos.value_or(-1), open_vocabulary(task, tokenizer)};
}

std::optional<DocumentEnds> open_documents(const Task& task, Text& text, const TrainSpec& spec) {
  if (!spec.document_mask) return std::nullopt;
  std::optional<fs::path> listed;
  if (const std::optional<TextSpan>& span = spec.document_mask->ends)
    listed = Text(files_of(task, *span), *span).files()[0].path;
  return DocumentEnds(text, listed, spec.document_mask->separator);
}

LazyTensors open_weights(const Task& task, const ModelSpec& model, at::Device device,
                         std::optional<Precision> matrices) {
  // What a later job has trained takes the place of what it started from.
  LazyTensors tensors;
  std::string job = task.parent;
  for (std::string digest = task.parent_weights; !job.empty();) {
    const fs::path path = RunFolder(task.folder).weights(job);
    const auto checkpoint = std::make_shared<const Checkpoint>(path);
    if (checkpoint->digest != digest)
      fail<DamagedCheckpoint>("{} holds other weights than were recorded", path.string());
    for (const auto& [name, stored] : checkpoint->tensors)
      tensors.emplace(name, [checkpoint, own = &stored, device] { return copy_out(*own, device); });
    if (!checkpoint->state.contains("weights_of")) return tensors;
    job = checkpoint->state["weights_of"];
    digest = checkpoint->state.at("weights_digest");
  }
  const TextSpan& span = model.published.value().files;
  const auto files = std::make_shared<const Text>(files_of(task, span), span);
  for (const auto& [name, load] :
       open_pretrained(files->files(), model.shape, device,
                       matrices ? std::optional(type_of(*matrices)) : std::nullopt)) {
    tensors.emplace(name, [files, load] {
      Tensor tensor = load();
      files->verify();
      return tensor;
    });
  }
  return tensors;
}

NamedTensors load_weights(const Task& task, const ModelSpec& model, at::Device device,
                          std::optional<Precision> matrices) {
  NamedTensors tensors;
  for (const auto& [name, load] : open_weights(task, model, device, matrices)) tensors[name] = load();
  return tensors;
}

std::string weights_digest(const Task& task, const ModelSpec& model) {
  return task.parent.empty() ? model.published.value().digest : task.parent_weights;
}

Json pointer_to_weights(const Task& task) {
  return {{"weights_of", task.parent}, {"weights_digest", task.parent_weights}};
}

}  // namespace ropewalk
