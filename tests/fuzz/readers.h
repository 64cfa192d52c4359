#pragma once

#include <fmt/format.h>

#include <map>

#include "orchestrator/sweep/changes.h"
#include "orchestrator/sweep/grid.h"
#include "schema/formats/safetensors.h"
#include "schema/formats/vocabulary.h"
#include "schema/huggingface/read_config.h"
#include "schema/huggingface/tensor_rules.h"
#include "schema/messages.h"
#include "support/packet.h"
#include "support/secrets.h"

// Each reader that we wrote, as its callers use it. Any bytes must be read or refused: no other error may
// come out.
namespace ropewalk {

inline void try_sweep(std::string_view bytes) try {
  const Sweep sweep = parse_sweep(std::string(bytes), "sweep.yaml", {}, Mode::kAsWritten);
  changed_keys({"{}"}, {std::string(bytes)});
  // Expanding such a sweep would fetch from the hub.
  for (const Variant& variant : sweep.sections.at("model")) {
    if (variant.contains(Cell::index_of("model.pretrained"))) return;
  }
  DerivedChoices derived(sweep.origin);
  expand(sweep, derived, nullptr);
} catch (const InputError&) {
  return;
}

inline void try_safetensors(std::string_view bytes) try {
  for (const auto& [name, tensor] : Safetensors(bytes).tensors) {
    if (std::ranges::any_of(tensor.shape, [](int64_t size) { return size < 0; }))
      fail("a negative size got through");
    to_text(std::string(tensor.bytes));
  }
} catch (const InputError&) {
  return;
}

inline void try_config(std::string_view bytes) {
  CheckpointConfig config;
  try {
    config = read_checkpoint_config(from_text(bytes));
  } catch (const std::exception&) {
    return;
  }
  const ModelShape shape = config.shape();
  if (shape.parameters() <= 0 || shape.head_dim <= 0 || tensor_rules(shape).empty())
    fail("a model with no size got through");
}

// Whatever is read must come out the same when it is written and read again.
template <typename Message>
void try_round_trip(const Packet& packet) {
  const std::optional<Message> message = packet.as<Message>();
  if (!message) return;
  const std::string written = encode(Packet::of(*message, packet.payload));
  std::string_view unread = written;
  const Packet again = decode(unread).value();
  if (!unread.empty() || again.payload != packet.payload ||
      to_text(again.as<Message>().value()) != to_text(*message))
    fail<std::logic_error>("a {} changed on its way", packet.type);
}

// Returns how many packets it read. Only nlohmann's errors, and decode's own, may refuse the rest.
inline int try_messages(std::string_view bytes) {
  int count = 0;
  try {
    while (const std::optional<Packet> packet = decode(bytes)) {
      try_round_trip<Task>(*packet);
      try_round_trip<Order>(*packet);
      try_round_trip<Progress>(*packet);
      try_round_trip<Ended>(*packet);
      try_round_trip<Share>(*packet);
      ++count;
    }
  } catch (const Json::exception&) {
    return count;
  } catch (const InputError&) {
    return count;
  }
  return count;
}

inline void try_vocabulary(std::string_view bytes) try {
  const Vocabulary vocabulary(bytes);
  vocabulary.text_of(std::array<int64_t, 4>{0, 1, 2, 70000});
  vocabulary.is_between_words(0, 1);
} catch (const InputError&) {
  return;
}

inline void try_urls(std::string_view bytes) {
  if (without_secrets(std::string(bytes) + " https://a:hunter2@b/c?hunter2")
          .ends_with(" https://...@b/c?..."))
    return;
  fail("a secret got through");
}

inline const std::map<std::string, std::function<void(std::string_view)>> kReaders = {
    {"sweep", try_sweep},       {"safetensors", try_safetensors}, {"config", try_config},
    {"messages", try_messages}, {"vocabulary", try_vocabulary},   {"urls", try_urls}};

}  // namespace ropewalk
