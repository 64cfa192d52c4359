#include "worker/model/checkpoint.h"

#include <ATen/ops/empty.h>

#include <cstring>

#include "support/errors.h"
#include "support/sha256.h"
#include "worker/model/tensor_bytes.h"

namespace ropewalk {
namespace {

constexpr const char* kMetadata = "__metadata__";
const std::map<at::ScalarType, std::string> kTypeNames = {{at::kFloat, "F32"}, {at::kDouble, "F64"}};

at::ScalarType type_named(const std::string& name) {
  for (const auto& [type, type_name] : kTypeNames) {
    if (type_name == name) return type;
  }
  fail<DamagedCheckpoint>("it holds a tensor of type {}", name);
}

Checkpoint parse(std::string_view bytes, at::Device device) {
  uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), std::min(sizeof header_size, bytes.size()));
  if (bytes.size() < sizeof header_size || header_size > bytes.size() - sizeof header_size) {
    fail<DamagedCheckpoint>("it is cut short");
  }
  Json header = from_text(bytes.substr(sizeof header_size, header_size));
  const std::string_view data = bytes.substr(sizeof header_size + header_size);

  Checkpoint checkpoint{.digest = header.at(kMetadata).at("digest")};
  header[kMetadata].erase("digest");
  if (Sha256().add(to_text(header)).add(data).finish() != checkpoint.digest) {
    fail<DamagedCheckpoint>("its content doesn't match its digest");
  }
  checkpoint.state = from_text(header[kMetadata].at("ropewalk").get<std::string>());
  header.erase(kMetadata);
  for (const auto& [name, entry] : header.items()) {
    const auto [begin, end] = entry.at("data_offsets").get<std::pair<size_t, size_t>>();
    const Tensor tensor =
        at::empty(entry.at("shape").get<std::vector<int64_t>>(), type_named(entry.at("dtype")));
    if (begin > end || end > data.size()) fail<DamagedCheckpoint>("{} lies outside it", name);
    copy_bytes_into(tensor, data.substr(begin, end - begin));
    checkpoint.tensors[name] = tensor.to(device);
  }
  return checkpoint;
}

}  // namespace

std::string save_checkpoint(const fs::path& path, const NamedTensors& tensors, const Json& state) {
  Json header = {{kMetadata, {{"ropewalk", to_text(state)}}}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", kTypeNames.at(tensor.scalar_type())},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  // One tensor at a time leaves a GPU, so the host never holds a second copy of the model.
  Sha256 hash;
  hash.add(to_text(header));
  for (const auto& [name, tensor] : tensors) hash.add(bytes_of(tensor.cpu().contiguous()));
  std::string digest = hash.finish();
  header[kMetadata]["digest"] = digest;

  std::string text = to_text(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_size = text.size();
  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&header_size), sizeof header_size});
  file.write(text);
  for (const auto& [name, tensor] : tensors) file.write(bytes_of(tensor.cpu().contiguous()));
  file.commit();
  return digest;
}

Checkpoint load_checkpoint(const fs::path& path, at::Device device) {
  if (!fs::exists(path) || fs::is_empty(path)) fail<DamagedCheckpoint>("{} is missing", path.string());
  try {
    return parse(MappedFile(path).bytes(), device);
  } catch (const Json::exception&) {
    fail<DamagedCheckpoint>("{} is damaged: its header can't be read", path.string());
  } catch (const DamagedCheckpoint& damage) {
    fail<DamagedCheckpoint>("{} is damaged: {}", path.string(), damage.what());
  }
}

}  // namespace ropewalk
