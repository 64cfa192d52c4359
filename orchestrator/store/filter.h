#pragma once

#include <string>
#include <vector>

namespace ropewalk {

// kTrainDataSql is an SQL expression for a cell's training files, as tables show them.
inline constexpr const char* kTrainDataSql =
    "(SELECT group_concat(value, ' + ') FROM json_each(config, '$.data.train'))";

// kIsUnextendedSql holds for a cell whose model is left as it was trained.
inline constexpr const char* kIsUnextendedSql = R"(
    scaling = 'none' AND finetune_steps = 0 AND config ->> '$.extend.base' IS NULL AND NOT config ->> '$.extend.log_n' AND
    coalesce(config ->> '$.extend.attention', 'full') = 'full' AND coalesce(config ->> '$.extend.encoding', 'trained') = 'trained' AND
    config ->> '$.extend.query_scale' IS NULL AND config ->> '$.extend.module' IS NULL)";

// Returns an SQL condition on the `results` view that holds where all `filters` do. A filter is either
// `KEY=VALUE[,VALUE...][,KEY>=VALUE...]`, whose keys are columns or settings, or itself an SQL condition.
std::string sql_condition(const std::vector<std::string>& filters);

}  // namespace ropewalk
