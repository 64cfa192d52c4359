// Turns a job's flat settings into a JobSpec: its model, its work and its resources.
#include "schema/spec/job_spec.h"

#include <cmath>

#include "schema/model/stages.h"
#include "schema/spec/declarations.h"

namespace ropewalk {
namespace {

Precision read_precision(const Settings& settings) {
  const Json& word = settings.at(settings.has("eval.precision") ? "eval.precision" : "precision");
  return word == "auto" ? Precision::kBf16 : word.get<Precision>();
}

Encoding read_encoding(const Settings& settings, const ModelShape& shape) {
  if (settings.at("extend.encoding") == "none") return position::None(settings, shape);
  std::optional<Encoding> encoding;
  position::for_each_kind([&]<typename Kind>(const std::string& name) {
    if (settings.at("position.encoding") == name) encoding.emplace(Kind(settings, shape));
  });
  return std::move(encoding).value();
}

ModelSpec read_model(const Settings& settings) {
  const ModelShape shape(settings);
  const Settings tuning = last_finetuning(settings);
  const bool is_finetuned = tuning.integer("extend.finetune_steps") > 0;
  ModelSpec model{
      .shape = shape,
      .encoding = read_encoding(settings, shape),
      .query_scale = {settings, shape},
      .precision = read_precision(settings),
      .positions = is_finetuned ? read_finetuning_positions(tuning) : read_training_positions(settings),
      .is_finetuned = is_finetuned,
      .lora = read_lora(tuning, shape),
      .lengths = {.trained = original_length(settings),
                  .factor = settings.find<double>("extend.factor").value_or(0),
                  .finetuned = finetuned_positions(tuning)},
      .tokenizer = {settings.find<int64_t>("data.bos"), settings.find<TextSpan>("data.vocabulary_file")}};
  if (settings.has("model.files"))
    model.published = {settings.word("model.weights"), settings.at("model.files")};
  const bool has_gaps = model.positions.kind == PositionDraw::Kind::kRandom ||
                        settings.word("extend.finetune_positions") == "pose";
  if (has_gaps && model.rope() != nullptr && model.rope()->far_keys)
    throw SettingError({"extend.attention"}, "extend.attention needs consecutive positions");
  if (has_gaps && settings.has("extend.module"))
    throw SettingError({"extend.module"}, "extend.module needs consecutive positions");
  for (const char* key : {"position.program", "extend.program"}) {
    if (!settings.has(key)) continue;
    if (model.modules.emplace_back(settings.at(key)).has(ModuleMethod::kWeights) && shape.has_attention_sinks)
      throw SettingError(
          {"extend.module", "position.module"},
          "`weights` takes the place of softmax, which this model's learned sinks are part of");
  }
  return model;
}

// Throws unless each prompt fits a sequence of `length`.
std::vector<MixedTask> read_mix(const Settings& settings, std::string_view mix_key,
                                std::string_view templates_key, int64_t length) {
  std::vector<MixedTask> mix;
  if (!settings.has(mix_key)) return mix;
  for (const auto& [name, share] : settings.at(mix_key).items()) {
    const int64_t shortest = shortest_length(
        mix.emplace_back(MixedTask{name, share, settings.at(templates_key).at(name)}).prompt_template);
    if (length >= shortest) continue;
    throw SettingError({mix_key, "train.mix"},
                       fmt::format("a prompt of {} takes at least {} tokens, and sequences have {}", name,
                                   shortest, length));
  }
  return mix;
}

DocumentMask read_document_mask(const Settings& settings, std::string_view key, std::string_view file_key) {
  // An estimate has not looked at the text.
  return {settings.find<TextSpan>(file_key),
          settings.has(key) ? settings.at(key).value("separator", int64_t{-1}) : -1};
}

std::optional<Validation> read_validation(const Settings& settings, std::string_view key,
                                          const ModelShape& shape) {
  if (!settings.has(key)) return std::nullopt;
  const Json& planned = settings.at(key);
  Validation validation{planned.at("every"), planned.at("text"), planned.at("name")};
  for (const int64_t length : planned.at("lengths")) {
    if (shape.position_rows > 0 && length > shape.position_rows) continue;
    const Settings scored = settings.with(planned.at("settings")).with({{"eval.length", length}});
    validation.evaluations.push_back({ScoredText(scored), tasks::Loss(scored, shape)});
  }
  return validation;
}

TrainSpec read_training(const Settings& settings, const ModelSpec& model) {
  const int64_t length = settings.integer("train.length");
  return {.update = TrainFromScratch{},
          .length = length,
          .batch = settings.integer("train.batch"),
          .steps = settings.integer("train.steps"),
          .schedule = {settings.at("train.schedule"), settings.integer("train.warmup"),
                       settings.number("train.decay_share")},
          .lr = settings.number("train.lr"),
          .muon_lr = settings.find<double>("train.muon_lr"),
          .weight_decay = settings.number("train.weight_decay"),
          .max_gradient_norm = settings.number("train.clip"),
          .seed = settings.integer("train.seed"),
          .mix = read_mix(settings, "train.mix", "train.wordings", length),
          .document_mask =
              settings.flag("train.document_mask")
                  ? std::optional(read_document_mask(settings, "train.documents", "train.documents_file"))
                  : std::nullopt,
          .positions = read_training_positions(settings),
          .trunk = settings.find<std::string>("train.trunk").value_or(""),
          .validation = read_validation(settings, "train.validation", model.shape)};
}

// Each later stage's seeds lie past every seed that a user can write, so none repeats the batches of another.
int64_t stage_seed(const Settings& settings, int64_t stage) {
  return settings.integer("extend.seed") + ((stage + 2 * std::ssize(earlier_stages(settings))) << 32);
}

TrainSpec read_finetuning(const Settings& settings, const ModelSpec& model) {
  const int64_t length = settings.integer("extend.finetune_length");
  const bool masks =
      settings.find<bool>("extend.finetune_document_mask").value_or(settings.flag("train.document_mask"));
  return {.update = model.lora ? Update(TrainAdapters{}) : FinetuneAllWeights{},
          .length = length,
          .batch = settings.integer("extend.finetune_batch"),
          .steps = settings.integer("extend.finetune_steps"),
          .schedule = {settings.at("extend.finetune_schedule"), settings.integer("extend.finetune_warmup"),
                       settings.number("train.decay_share")},
          .lr = settings.number("extend.finetune_lr"),
          .weight_decay = settings.find<double>("extend.finetune_weight_decay")
                              .value_or(settings.number("train.weight_decay")),
          .max_gradient_norm =
              settings.find<double>("extend.finetune_clip").value_or(settings.number("train.clip")),
          .seed = stage_seed(settings, 1),
          .mix = read_mix(settings, "extend.finetune_mix", "extend.wordings", length),
          .document_mask =
              masks ? std::optional(read_document_mask(settings, "extend.documents", "extend.documents_file"))
                    : std::nullopt,
          .positions = model.positions,
          .trunk = settings.find<std::string>("extend.trunk").value_or(""),
          .validation = read_validation(settings, "extend.validation", model.shape)};
}

TrainSpec read_fit(const Settings& settings) {
  const int64_t length =
      std::llround(settings.number("extend.factor") * static_cast<double>(original_length(settings)));
  const std::string target = settings.word("extend.fit_to");
  const Settings mixed =
      target == "text" ? settings : settings.with({{"extend.finetune_mix", {{target, 1}}}});
  return {.update = FitScaling{},
          .length = length,
          .batch = settings.integer("extend.fit_batch"),
          .steps = settings.integer("extend.fit_steps"),
          .lr = 0.1,
          .max_gradient_norm = settings.number("train.clip"),
          .seed = stage_seed(settings, 2),
          .mix = read_mix(mixed, "extend.finetune_mix", "extend.wordings", length),
          .scores_only_answers = target != "text"};
}

// Adds what follows from the kind of data, which is the same for every kind of learning.
TrainSpec with_examples(TrainSpec spec, const Settings& settings) {
  spec.reads_examples = settings.has("data.has_examples");
  if (settings.has("data.task")) {
    const Algorithm algorithm{settings.word("data.task"), settings.number("train.ignore_share")};
    const Problems& problems = spec.problems.emplace(
        Problems{algorithm, settings.integer("train.min_size"), algorithm.largest_size(spec.length)});
    Random random{0};
    if (problems.min_size > problems.max_size ||
        !algorithm.draw(problems.max_size, Split::kTraining, random)) {
      throw SettingError({"extend.finetune_length", "train.min_size", "train.max_size"},
                         fmt::format("{} can't be trained on sizes from {} to {}", algorithm.name,
                                     problems.min_size, problems.max_size));
    }
  }
  if (spec.has_examples() && (!spec.mix.empty() || spec.document_mask)) {
    throw SettingError({"train.mix", "extend.finetune_mix", "extend.fit_to", "train.document_mask",
                        "extend.finetune_document_mask"},
                       "a mix or a document mask needs text, and this model learns from whole examples");
  }
  return spec;
}

EvalSpec read_evaluation(const Settings& settings, const ModelShape& shape) {
  const std::string family =
      settings.has("data.task") ? "algorithmic" : task_family(settings.word("eval.task"));
  std::optional<EvalTask> task;
  tasks::for_each_kind([&]<typename Family>(const std::string& name) {
    if (name == family) task.emplace(Family(settings, shape));
  });
  return {ScoredText(settings), std::move(task).value()};
}

decltype(JobSpec::work) read_work(JobKind kind, const Settings& settings, const ModelSpec& model) {
  constexpr int64_t kLongestTrialWindow = 2048;
  const ModelShape& shape = model.shape;
  switch (kind) {
    case JobKind::kTrain:
      return with_examples(read_training(settings, model), settings);
    // A fit is stored as a fine-tuning of no steps.
    case JobKind::kFinetune:
      return with_examples(settings.integer("extend.finetune_steps") > 0 ? read_finetuning(settings, model)
                                                                         : read_fit(settings),
                           settings);
    case JobKind::kTrial:
      return TrialSpec{std::min({shape.trained_length, kLongestTrialWindow,
                                 shape.position_rows > 0 ? shape.position_rows : INT64_MAX})};
    case JobKind::kEval:
      break;
  }
  return read_evaluation(settings, shape);
}

Resources read_resources(const Settings& settings) {
  const auto unless_auto = [&](const char* key) {
    return settings.at(key).is_number() ? std::optional(settings.integer(key)) : std::nullopt;
  };
  const Json& shard = settings.at("resources.shard");
  const Json& split = settings.at("resources.split");
  std::set<FastPath> fast_paths;
  for (const FastPath path : kFastPaths) {
    if (settings.flag("resources." + name_of(path))) fast_paths.insert(path);
  }
  return {.workers_per_job = settings.integer("resources.workers_per_job"),
          .sharding = shard == "auto" ? std::nullopt : std::optional(shard.get<Sharding>()),
          .splits_sequence = split == "auto" ? std::nullopt : std::optional(split == "sequence"),
          .checkpoint_seconds = settings.number("resources.checkpoint_seconds"),
          .micro_batch = unless_auto("resources.micro_batch"),
          .activation_checkpointing = settings.flag("resources.activation_checkpointing"),
          .lease_seconds = settings.number("resources.lease_seconds"),
          .jobs_per_worker = unless_auto("resources.jobs_per_worker"),
          .is_deterministic = settings.flag("resources.deterministic"),
          .fast_paths = fast_paths};
}

}  // namespace

std::string ModelSpec::encoding_name() const {
  return setting_named("position.encoding").words.at(encoding.index());
}

int64_t ModelSpec::parameters() const {
  int64_t count =
      shape.parameters() + std::visit([&](const auto& kind) { return kind.parameters(shape); }, encoding);
  for (const ModuleSpec& module : modules) count += module.parameters;
  return count;
}

// Only an engine can tell whether a module's bias has a form that fuses.
std::optional<int64_t> ModelSpec::fused_channels() const {
  const auto adds_terms = [](const ModuleSpec& module) {
    return module.works_in_blocks() || module.has(ModuleMethod::kBias);
  };
  if (std::ranges::any_of(modules, adds_terms)) return std::nullopt;
  return std::visit([&](const auto& kind) { return kind.fused_channels(shape); }, encoding);
}

AttentionTerms ModelSpec::attention_terms(int64_t length) const {
  if (std::ranges::any_of(modules, &ModuleSpec::works_in_blocks)) return AttentionTerms::kBlockBias;
  const AttentionTerms own =
      std::visit([&](const auto& kind) { return kind.attention_terms(length, precision); }, encoding);
  const auto has_bias = [](const ModuleSpec& module) { return module.has(ModuleMethod::kBias); };
  return own == AttentionTerms::kInKernel && std::ranges::any_of(modules, has_bias)
             ? AttentionTerms::kBlockBias
             : own;
}

void ModelSpec::check(int64_t length) const {
  std::visit([&](const auto& kind) { kind.check(shape, length); }, encoding);
  if (query_scale.is_changed()) query_scale.gains(std::min<int64_t>(length, 1 << 16));
}

int64_t JobSpec::trained_parameters() const {
  if (training() == nullptr || training()->fits_scaling()) return 0;
  if (!model.lora) return model.parameters();
  const bool has_extension = !model.modules.empty() && model.modules.back().is_extension;
  return model.lora->trained_parameters(model.shape) + (has_extension ? model.modules.back().parameters : 0);
}

int64_t JobSpec::length() const {
  if (const auto* evaluation = std::get_if<EvalSpec>(&work))
    return std::visit([&](const auto& task) { return task.longest(evaluation->text); }, evaluation->task);
  return training() != nullptr ? training()->length : std::get<TrialSpec>(work).length;
}

std::optional<Precision> JobSpec::weight_precision() const {
  if (std::holds_alternative<TrialSpec>(work)) return std::nullopt;
  const bool updates_weights = training() != nullptr && !training()->freezes_matrices();
  return updates_weights ? Precision::kFp32 : model.precision;
}

JobSpec resolve_job(JobKind kind, Json settings) {
  const Settings read = read_settings(std::move(settings));
  const ModelSpec model = read_model(read);
  Resources resources = read_resources(read);
  if (!std::ranges::all_of(model.modules, &ModuleSpec::can_split_sequences)) {
    if (resources.splits_sequence == true) {
      throw SettingError({"resources.split"},
                         "a module that has `logits` or `weights`, or that mixes tokens, needs whole "
                         "sequences with all their heads, so its gang can only split the batch");
    }
    resources.splits_sequence = false;
  }
  return {model, read_work(kind, read, model), resources};
}

ModelSpec resolve_model(Json settings) { return read_model(read_settings(std::move(settings))); }
Resources resolve_resources(Json settings) { return read_resources(read_settings(std::move(settings))); }
Precision resolve_precision(Json settings) { return read_precision(read_settings(std::move(settings))); }

Json trial_settings(Precision chosen, const std::map<Precision, double>& differences) {
  Json settings = {{"precision", chosen}};
  for (const auto& [precision, difference] : differences)
    settings["differences"][name_of(precision)] = difference;
  return settings;
}

}  // namespace ropewalk
