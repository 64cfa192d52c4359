#include "orchestrator/report/spectrum.h"

#include "orchestrator/cli/common.h"
#include "orchestrator/report/render.h"

namespace ropewalk::cli {
namespace {

// A flag is read as the sweep key that it stands for, so 1e4 and YaRN work here too.
Json parse_flag(const std::string& flag, const std::string& text, Setting setting) {
  setting.key = flag;
  std::erase(setting.words, "auto");
  return parse_scalar(
      setting,
      {.kind = YamlKind::kScalar, .origin = {std::make_shared<std::string>("spectrum")}, .text = text});
}

Json parse_flag(const std::string& flag, const std::string& text, std::string_view key) {
  return parse_flag(flag, text, all_settings().at(find_setting(key).value_or(-1)));
}

}  // namespace

int spectrum(const Options& options) {
  const SpectrumOptions& given = options.spectrum;
  const int64_t head_dim = parse_flag("--head-dim", given.head_dim, Setting{.minimum = 4, .maximum = 65536});
  if (head_dim % 2 != 0) fail<InputError>("--head-dim must be even: RoPE turns pairs");
  Settings settings{{{"position.base", parse_flag("--base", given.base, "position.base")},
                     {"train.length", parse_flag("--length", given.length, "train.length")},
                     {"extend.scaling", parse_flag("--scaling", given.scaling, "extend.scaling")}}};
  const bool is_scaled = settings.word("extend.scaling") != "none";
  if (is_scaled == given.factor.empty())
    fail<InputError>("{}", is_scaled ? "--scaling needs --factor" : "--factor needs a --scaling");
  if (is_scaled) settings.values["extend.factor"] = parse_flag("--factor", given.factor, "extend.factor");
  const int64_t eval_length =
      given.eval_length.empty()
          ? std::llround(settings.values.value("extend.factor", 4.0) * settings.number("train.length"))
          : parse_flag("--eval-length", given.eval_length, "eval.lengths").get<int64_t>();
  const Spectrum spectrum(head_dim, settings, eval_length);
  const int64_t position = given.position >= 0 ? given.position : eval_length - 1;
  const Table decay =
      spectrum.decay(given.distances.empty() ? spectrum.spread_distances(8) : given.distances);
  if (given.show.empty() && options.format == "table") {
    print(fmt::format("At length {}, with the bf16 error in radians at position {}:\n\n{}\n{}\n{}",
                      eval_length, position, render(spectrum.pairs(position), "table"),
                      render(spectrum.summary(), "table"), render(decay, "table")));
  } else {
    print(render(given.show == "decay"     ? decay
                 : given.show == "summary" ? spectrum.summary()
                                           : spectrum.pairs(position),
                 options.format));
  }
  return 0;
}

}  // namespace ropewalk::cli
