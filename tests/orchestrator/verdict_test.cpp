// How often `results --best` names a winner, in simulated sweeps whose truth is known.
#include <gmock/gmock.h>

#include <random>

#include "orchestrator/plan/planner.h"
#include "orchestrator/results/comparison.h"
#include "orchestrator/store/store.h"

namespace ropewalk {
namespace {

struct Simulated {
  std::string name;
  // This is what the sweep has beside its seeds and its text.
  std::string axes;
  size_t cells;
};

class VerdictTest : public testing::TestWithParam<Simulated> {
 protected:
  VerdictTest() {
    write_file(scratch.path / "text.txt", std::string(20'000, 'a'));
    const std::string sweep =
        "data: {train: text.txt, allow_overlap: true}\ntrain.seed: [0, 1, 2, 3, 4]\neval.tokens: 1024\n";
    const Plan plan =
        make_plan(parse_sweep(sweep + GetParam().axes, scratch.path / "sweep.yaml", {}), {"fp32"});
    Store store(folder);
    store.add_plan(plan);
    for (const PlannedRow& row : plan.rows)
      store.add_result(plan.jobs[row.job].id, {.loss = {{1}, {1}, 0, 0, 1, {1}}});
    store.publish();
  }

  // Every loss is standard normal, but that the first cell's are lower by `lead`. Returns the share of sweeps
  // that name some winner at any length or, with a lead, the first cell at the longest.
  double share_with_winner(double lead, int sweeps) const {
    Snapshot snapshot(folder);
    Scores scores({&snapshot}, {});
    EXPECT_EQ(scores.cells.size(), GetParam().cells);
    std::mt19937_64 random(1);
    std::normal_distribution noise;
    double named = 0;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (Point& point : scores.points) {
        for (Point::Seed& seed : point.done) seed.value = noise(random) - (point.cell == 0 ? lead : 0);
      }
      const std::vector<Comparison::Verdict> verdicts = Comparison(scores).verdicts();
      const auto has_winner = [](const Comparison::Verdict& verdict) {
        return verdict.lead.interval->low > 0;
      };
      named += (lead == 0 ? std::ranges::any_of(verdicts, has_winner)
                          : has_winner(verdicts.back()) && verdicts.back().best->cell == 0)
                   ? 1
                   : 0;
    }
    fmt::print("{}: with a lead of {}, a winner is named in {:.1f}%\n", GetParam().name, lead,
               100 * named / sweeps);
    return named / sweeps;
  }

  ScratchFolder scratch;
  RunFolder folder{scratch.path / "run"};
};

TEST_P(VerdictTest, EqualMethodsSeldomHaveAWinner) {
  EXPECT_LE(share_with_winner(0, GetParam().cells == 2 ? 4000 : 500), 0.06);
}

TEST_P(VerdictTest, ALeadOfFourDeviationsIsFound) { EXPECT_GE(share_with_winner(4, 300), 0.8); }

INSTANTIATE_TEST_SUITE_P(
    Sweeps, VerdictTest,
    testing::Values(
        Simulated{"TwoCells", "position.encoding: [rope, alibi]\neval.lengths: 128", 2},
        Simulated{"TwoCellsAtThreeLengths", "position.encoding: [rope, alibi]", 2},
        Simulated{"FiftyBases", "position.base: {from: 100, to: 1e6, count: 50}", 50},
        Simulated{"TwoMethodsAtManyRates",
                  "position.encoding: [rope, alibi]\ntrain.lr: {from: 1e-4, to: 1e-2, count: 25}", 50},
        Simulated{"FiveMethodsAtTenRates",
                  "position.encoding: [rope, alibi, none, t5, sinusoidal]\ntrain.lr: {from: 1e-4, to: 1e-2, "
                  "count: 10}",
                  50},
        Simulated{
            "OneMethodHasAllTheTries",
            "position: {encoding: [rope, alibi], base: {from: 100, to: 1e6, count: 49}}\neval.lengths: 128",
            50}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace ropewalk
