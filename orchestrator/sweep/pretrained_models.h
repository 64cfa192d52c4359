#pragma once

#include <map>
#include <string>

#include "orchestrator/sweep/cell.h"
#include "orchestrator/sweep/hf_config.h"
#include "schema/corpus.h"

namespace ropewalk {

struct PretrainedModel {
  fs::path folder;
  CheckpointConfig config;
  Corpus weight_files;
  // Its value of each setting that a sweep gives only to new models.
  Cell settings;
};

// The checkpoints that a sweep names. Each is found, and its tensors checked against its config, once.
class PretrainedModels {
 public:
  PretrainedModels(fs::path sweep_folder, DerivedChoices& derived)
      : sweep_folder_(std::move(sweep_folder)), derived_(derived) {}

  // For a value of model.pretrained. Refuses, by name, anything that we can't compute exactly.
  const PretrainedModel& operator[](const Choice& name);
  // Null for a new model.
  const PretrainedModel* of(const Cell& cell) {
    const Choice* name = cell.find("model.pretrained");
    return name == nullptr ? nullptr : &(*this)[*name];
  }

 private:
  fs::path sweep_folder_;
  DerivedChoices& derived_;
  std::map<std::string, PretrainedModel> models_;
};

}  // namespace ropewalk
