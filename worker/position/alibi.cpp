#include <bit>
#include <cmath>

#include "worker/position/encoding.h"

namespace ropewalk {
namespace {

// The slopes of the authors' code, BLOOM and MPT. Past the largest power of two, heads fall between the
// others.
std::vector<double> slopes_for(int64_t heads) {
  const auto power = static_cast<double>(std::bit_floor<uint64_t>(heads));
  std::vector<double> slopes;
  slopes.reserve(heads);
  for (int head = 0; head < heads; ++head) {
    slopes.push_back(std::exp2(-8 * (head < power ? head + 1 : head - power + 0.5) / power));
  }
  return slopes;
}

// -slope x distance. BLOOM's +slope x position is the same only in exact arithmetic.
class Alibi : public PositionEncoding {
 public:
  explicit Alibi(const EncodingSetup& setup)
      : bias_(angle_table(setup.length, slopes_for(setup.shape.heads))
                  .t()
                  .neg()
                  .contiguous()
                  .to(setup.device, at::kFloat)) {}

  Tensor bias() const override { return bias_; }

 private:
  Tensor bias_;
};

}  // namespace

std::unique_ptr<PositionEncoding> make_alibi(const EncodingSetup& setup) {
  return std::make_unique<Alibi>(setup);
}

}  // namespace ropewalk
