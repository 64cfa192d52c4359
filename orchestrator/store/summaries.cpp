// Computes the means over seeds behind the view `summary`, and from those each cell's reach.
#include "orchestrator/store/summaries.h"

#include <algorithm>
#include <cmath>

#include "orchestrator/stats/reach.h"
#include "orchestrator/stats/statistics.h"
#include "orchestrator/store/filter.h"
#include "schema/model/algorithms.h"
#include "schema/model/model_shape.h"
#include "schema/spec/declarations.h"

namespace ropewalk {
namespace {

// This has the curves of each cell's number, by task.
using SweepCurves = std::vector<std::map<std::string, Curve>>;

// SeedResult is one evaluation of a cell.
struct SeedResult {
  std::string task;
  int64_t cell = 0;
  int64_t length = 0;
  Json factor, train_job;
  int64_t replicate = 0;
  std::optional<double> value, loss_beyond, loss_late;
  // It is unsupported, or it or its model diverged.
  bool has_no_meaning = false;
};
ROPEWALK_ROW(SeedResult, task, cell, length, factor, train_job, replicate, value, has_no_meaning, loss_beyond,
             loss_late)

Json or_null(const auto& value) { return value ? Json(*value) : Json(); }

// Stores the summary of one cell's seeds at one length, and returns what reach needs of them.
Reading add_summary(Database& database, int64_t sweep, std::span<const SeedResult> seeds) {
  const SeedResult& first = seeds[0];
  Replicates values;
  Replicates beyond;
  Replicates late;
  int64_t done = 0;
  for (const SeedResult& seed : seeds) {
    if (!seed.value) continue;
    values.add(seed.replicate, *seed.value);
    if (seed.loss_beyond) beyond.add(seed.replicate, *seed.loss_beyond);
    if (seed.loss_late) late.add(seed.replicate, *seed.loss_late);
    ++done;
  }
  if (first.task == "loss") {
    const std::vector<double> means = values.means();
    const bool has_one_model =
        std::ranges::count(seeds, first.train_job, &SeedResult::train_job) == std::ssize(seeds);
    database.run("INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {sweep, first.cell, first.length, first.factor, has_one_model ? first.train_job : Json(),
                  or_null(values.mean()), means.size() < 2 ? Json() : Json(student_half_width(means)), done,
                  seeds.size()});
  }
  return {done == std::ssize(seeds) ? values.mean() : std::nullopt, beyond.mean(), late.mean(),
          std::ranges::any_of(seeds, &SeedResult::has_no_meaning)};
}

SweepCurves add_summaries(Database& database, int64_t sweep) {
  auto results = database.select_rows<SeedResult>(R"(
      WITH RECURSIVE meaningless (id) AS (
        SELECT id FROM job_states WHERE status IN ('unsupported', 'diverged')
        UNION SELECT j.id FROM job_states j JOIN meaningless ON j.parent = meaningless.id)
      SELECT task, cell, length, factor, train_job, replicate,
             iif(task = 'loss', l.loss, (SELECT value FROM measures WHERE job = r.job AND part = -1)) AS value,
             r.job IN meaningless AS has_no_meaning, l.loss_beyond, l.loss_late
      FROM sweep_rows r LEFT JOIN losses l ON l.job = r.job WHERE sweep = ? ORDER BY task, cell, length)",
                                                  {sweep});
  SweepCurves curves(
      database.select_one("SELECT count(*) FROM sweep_cells WHERE sweep = ?", {sweep}).get<size_t>());
  for_each_group(
      results, [](const SeedResult& seed) { return std::tie(seed.length, seed.cell, seed.task); },
      [&](std::span<const SeedResult> seeds) {
        curves.at(seeds[0].cell)[seeds[0].task][seeds[0].length] = add_summary(database, sweep, seeds);
      });
  return curves;
}

// ReachCell is what reach needs to know of a cell.
struct ReachCell {
  size_t number = 0;
  int64_t train_length = 0;
  int64_t original_length = 0;
  // This is what the cell shares with the same model left as it was trained, on the same text.
  std::string origin;
  bool is_unextended = false;
  bool is_scaled = false;
  // This is a number, "auto", or 0 for none.
  Json factor;
  int64_t finetune_length = 0;
  int64_t published_length = 0;
  double vocabulary = 0;
  bool has_stride = false;
  bool takes_prefixes = false;
  // Under data.task, this names it. `train_length` and the evaluated lengths are then sizes of problems.
  std::string algorithm;
};
ROPEWALK_ROW(ReachCell, number, train_length, original_length, origin, is_unextended, is_scaled, factor,
             finetune_length, published_length, vocabulary, has_stride, takes_prefixes, algorithm)

int64_t nominal_tokens(const ReachCell& cell, int64_t longest_evaluated) {
  const auto trained = static_cast<double>(cell.original_length);
  const double factor =
      cell.factor == "auto" ? static_cast<double>(longest_evaluated) / trained : cell.factor.get<double>();
  // Without a scaling, a factor only sets the length of fine-tuning.
  return LengthClaim{cell.original_length, cell.published_length, cell.is_scaled ? factor : 0,
                     cell.finetune_length > 0 ? cell.finetune_length : std::llround(factor * trained)}
      .nominal_length();
}

int64_t nominal_length(const ReachCell& cell, int64_t longest_evaluated) {
  if (cell.algorithm.empty()) return nominal_tokens(cell, longest_evaluated);
  const Algorithm algorithm{cell.algorithm};
  return algorithm.largest_size(nominal_tokens(cell, algorithm.length_of(longest_evaluated)));
}

void add_reaches(Database& database, int64_t sweep, const Settings& thresholds, SweepCurves curves) {
  const auto cells = database.select_rows<ReachCell>(fmt::format(R"(
      SELECT number, train_length, coalesce(config ->> '$.extend.original_length', config ->> '$.train.length') AS original_length,
             targets || json_remove(config, '$.extend', '$.eval',
                                    iif(config ->> '$.model.pretrained' IS NULL, '$.eval', '$.data.train')) AS origin,
             {} AS is_unextended,
             scaling != 'none' AS is_scaled, coalesce(config ->> '$.extend.factor', 0) AS factor,
             coalesce(iif(config ->> '$.extend.finetune_steps' > 0, config ->> '$.extend.finetune_position_range',
                          config ->> '$.extend.earlier[#-1]."extend.finetune_position_range"'), finetune_length, 0) AS finetune_length,
             coalesce(config ->> '$.model.published_length', 0) AS published_length,
             coalesce(config ->> '$.model.architecture.vocabulary', config ->> '$.data.vocabulary', 256) AS vocabulary,
             config ->> '$.eval.stride' IS NOT NULL AS has_stride,
             config ->> '$.eval.protocol' IS 'prefix' AS takes_prefixes, coalesce(config ->> '$.data.task', '') AS algorithm
      FROM sweep_cells WHERE sweep = ?1 AND number IN (SELECT cell FROM sweep_rows WHERE sweep = ?1))",
                                                                 kIsUnextendedSql),
                                                     {sweep});
  std::map<std::string, size_t> unextended;
  for (const ReachCell& cell : cells) {
    if (cell.is_unextended && !curves[cell.number]["loss"].empty())
      unextended.emplace(cell.origin, cell.number);
  }
  const double margin = thresholds.number("reach.loss_margin");
  const double accuracy = thresholds.number("reach.accuracy");
  for (const ReachCell& cell : cells) {
    std::map<std::string, Curve>& own = curves[cell.number];
    int64_t longest = 0;
    for (const auto& [task, curve] : own)
      longest = std::max(longest, curve.empty() ? 0 : curve.rbegin()->first);
    const int64_t nominal = nominal_length(cell, longest);
    // Sliding windows score little but their last positions, and say next to nothing of the others.
    if (cell.has_stride) {
      for (auto& [length, reading] : own["loss"]) reading.late.reset();
    }
    const LossCriteria criteria{cell.train_length, margin, std::log(cell.vocabulary)};
    size_t reference = unextended.contains(cell.origin) ? unextended[cell.origin] : cell.number;
    LossReach loss = loss_reach(own["loss"], curves[reference]["loss"], criteria);
    // Anything would hold against a model that has learned nothing.
    if (loss.reference && criteria.is_at_chance(*loss.reference)) {
      reference = cell.number;
      loss = loss_reach(own["loss"], own["loss"], criteria);
    }
    // Each length then has other targets, so no loss can be held against that of a shorter one.
    if (cell.takes_prefixes) loss = {};
    const auto task = std::ranges::find_if(accuracy_tasks(), [&](const std::string& name) {
      return own.contains(name) &&
             std::ranges::any_of(own[name], [](const auto& entry) { return !entry.second.has_no_meaning; });
    });
    const bool retrieves = task != accuracy_tasks().end();
    for (const char* measured : {"loss", retrieves ? task->c_str() : "loss"}) {
      if (!own[measured].empty()) longest = std::min(longest, own[measured].rbegin()->first);
    }
    database.run("INSERT INTO reaches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {sweep, cell.number, nominal, or_null(loss.length),
                  retrieves ? or_null(retrieval_reach(own[*task], accuracy)) : Json(),
                  loss.reference ? Json(reference) : Json(), or_null(loss.reference), margin,
                  retrieves ? Json(*task) : Json(), accuracy, longest});
  }
}

struct SweepThresholds {
  int64_t id = 0;
  std::string resources;
};
ROPEWALK_ROW(SweepThresholds, id, resources)

}  // namespace

void summarize(Database& database) {
  database.run("BEGIN");
  database.run("DELETE FROM summaries");
  database.run("DELETE FROM reaches");
  for (const SweepThresholds& sweep :
       database.select_rows<SweepThresholds>("SELECT id, resources FROM sweeps"))
    add_reaches(database, sweep.id, read_settings(from_text(sweep.resources)),
                add_summaries(database, sweep.id));
  database.run("COMMIT");
}

}  // namespace ropewalk
