#pragma once

#include <vector>

#include "orchestrator/table.h"
#include "schema/rope_scaling.h"

namespace ropewalk {

// What RoPE, trained at one length and perhaps scaled, meets at another. Needs no model.
class Spectrum {
 public:
  // Of a cell's global layers.
  Spectrum(int64_t head_dim, const Settings& settings, int64_t eval_length);

  // A row for each pair. The bf16 error is that of the angle at `position`, had it been computed in bf16.
  Table pairs(int64_t position) const;
  // RoFormer's bound on a logit at each distance, before and after scaling.
  Table decay(const std::vector<int64_t>& distances) const;
  Table summary() const;

  // 0 and about `count` more up to the evaluated length, ever further apart.
  std::vector<int64_t> spread_distances(int count) const;

 private:
  double stretch(size_t pair) const { return trained_.frequencies[pair] / scaled_.frequencies[pair]; }
  double turns(size_t pair) const;
  const char* treatment(size_t pair) const;
  bool meets_unseen_angles(size_t pair) const;

  Settings settings_;
  double eval_length_;
  RopeSpectrum scaled_;
  RopeSpectrum trained_;
};

}  // namespace ropewalk
