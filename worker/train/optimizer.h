#pragma once

#include "worker/train/muon.h"

namespace ropewalk {

// Optimizer updates all that a job trains: with Muon where the job asks for it, and otherwise with AdamW.
class Optimizer {
 public:
  // `job` must outlive it. Without `saved`, the moments begin at 0.
  Optimizer(const JobSpec& job, const Gradients& gradients, const AdamW::Moment& saved)
      : spec_(*job.training()),
        muon_(job, gradients, saved),
        adamw_(left_by(muon_, gradients.updated()), spec_.weight_decay, saved) {}

  // Readies the update of `step`, which counts from 0, and returns AdamW's learning rate there.
  double prepare(int64_t step) {
    const double lr = spec_.schedule.rate(spec_.lr, step, spec_.steps);
    adamw_.prepare(step, lr);
    muon_.prepare(spec_.schedule.rate(spec_.muon_lr.value_or(0), step, spec_.steps));
    return lr;
  }

  void update() {
    adamw_.update();
    muon_.update();
  }

  // Returns a parameter's moments, by their keys.
  NamedTensors state_of(const std::string& parameter) const {
    return muon_.has(parameter) ? muon_.state_of(parameter) : adamw_.state_of(parameter);
  }

 private:
  static NamedTensors left_by(const Muon& muon, NamedTensors parameters) {
    std::erase_if(parameters, [&](const auto& entry) { return muon.has(entry.first); });
    return parameters;
  }

  const TrainSpec& spec_;
  Muon muon_;
  AdamW adamw_;
};

}  // namespace ropewalk
