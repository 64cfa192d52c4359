// The section `extend`. The scalings and the treatments of far keys declare their own settings.
#include "schema/model/far_keys.h"
#include "schema/model/prompts.h"
#include "schema/model/query_scale.h"
#include "schema/model/rope_scaling.h"
#include "schema/spec/sections.h"

namespace ropewalk::declaring {

// clang-format off
std::vector<Setting> extend_settings() {
  const Condition finetunes{"extend.finetune_steps is above 0", {"extend.finetune_steps"},
                            [](const Values& values) { return *values[0] > 0; }};
  const Condition learns{"extend.finetune_steps is above 0, or extend.scaling is fitted",
                         {"extend.finetune_steps", "extend.scaling"},
                         [](const Values& values) { return *values[0] > 0 || *values[1] == "fitted"; }};
  const Condition adapts = one_of("extend.finetune_method", {"lora"});
  const Condition fits = one_of("extend.scaling", {"fitted"});
  std::vector<std::string> fit_targets = {"text"};
  fit_targets.insert(fit_targets.end(), kKeyTasks.begin(), kKeyTasks.end());
  const std::vector<Setting> encoding = {
    {.key = "extend.encoding", .type = kWord, .stage = kExtend, .default_value = "trained", .words = {"trained", "none"}, .applies_when = {encoding_is({"rope"})},
     .help = "none drops the rotation, as DroPE does before it fine-tunes."},
    {.key = "extend.module", .type = kText, .stage = kExtend, .derived_default = "none", .is_stand_in = true,
     .help = "Your own method, as FILE.py:Class, added to the model's encoding. Planning the sweep runs that file."},
    // This is its ModuleSpec.
    {.key = "extend.program", .stage = kExtend, .derived_default = "none"},
  };
  // The factor's condition reads these, so they come before it.
  const std::vector<Setting> finetuning = {
    {.key = "extend.finetune_steps", .stage = kExtend, .default_value = 0, .minimum = 0, .maximum = 1e9,
     .help = "Optimizer steps on data.train, with the scaling in place."},
    {.key = "extend.finetune_length", .stage = kExtend, .derived_default = "factor x the trained length; the trained length under random or pose", .minimum = 1,
     .maximum = kMaxLength, .applies_when = {finetunes}, .help = "Tokens in a sequence of fine-tuning."},
    {.key = "extend.finetune_positions", .type = kWord, .stage = kExtend, .default_value = "consecutive", .words = {"consecutive", "random", "pose"},
     .applies_when = {finetunes, keeps_encoding(encodings_with_gaps())}, .help = "As train.positions, for fine-tuning."},
    {.key = "extend.finetune_position_range", .stage = kExtend, .derived_default = "factor x the trained length", .minimum = 1, .maximum = kMaxLength,
     .applies_when = {one_of("extend.finetune_positions", {"random", "pose"})}, .help = "Those positions are below this."},
  };
  const std::vector<Setting> learning = {
    {.key = "extend.finetune_method", .type = kWord, .stage = kExtend, .default_value = "full", .words = {"full", "lora"},
     .applies_when = {finetunes}, .help = "Whether all weights are trained, or low-rank adapters beside the blocks' frozen matrices."},
    {.key = "extend.lora_rank", .stage = kExtend, .default_value = 16, .minimum = 1, .maximum = 4096,
     .applies_when = {adapts}, .help = "The rank of each adapter."},
    {.key = "extend.lora_alpha", .type = kNumber, .stage = kExtend, .derived_default = "lora_rank", .minimum = 1e-6,
     .maximum = 1e6, .applies_when = {adapts}, .help = "An adapter's output is multiplied by lora_alpha / lora_rank.",
     .derive = [](const Lookup& cell) { return cell("extend.lora_rank").get<double>(); }},
    {.key = "extend.lora_also", .type = kWord, .stage = kExtend, .default_value = Json::array({"none"}),
     .words = {"none", "norms", "embeddings"}, .is_list = true, .applies_when = {adapts},
     .help = "What is trained whole, beside the adapters. The embeddings include the head."},
    {.key = "extend.finetune_batch", .stage = kExtend, .derived_default = "as many tokens as in training; 8 if pretrained",
     .minimum = 1, .maximum = 1 << 20, .applies_when = {finetunes}, .help = "Sequences in a step of fine-tuning."},
    {.key = "extend.finetune_lr", .type = kNumber, .stage = kExtend,
     .derived_default = "a quarter of train.lr; 2e-5 if pretrained; ten times that with LoRA", .minimum = 1e-12, .maximum = 1e30,
     .applies_when = {finetunes}, .help = "Its peak learning rate. Fine-tuning uses AdamW."},
    {.key = "extend.finetune_schedule", .type = kWord, .stage = kExtend, .default_value = "cosine", .words = {"cosine", "wsd", "constant"},
     .applies_when = {finetunes}, .help = "As train.schedule, for fine-tuning."},
    // These two are as in `train`.
    {.key = "extend.trunk", .stage = kExtend, .derived_default = "none", .is_location = true},
    {.key = "extend.validation", .stage = kExtend, .derived_default = "none", .is_location = true},
    {.key = "extend.finetune_warmup", .stage = kExtend, .derived_default = "a tenth of its steps; at most 20 under wsd and constant", .minimum = 0,
     .maximum = 1e9, .applies_when = {finetunes}, .help = "Steps over which its learning rate rises."},
    {.key = "extend.finetune_weight_decay", .type = kNumber, .stage = kExtend,
     .derived_default = "train.weight_decay; 0.1 if pretrained", .minimum = 0, .maximum = 100,
     .applies_when = {finetunes}, .help = "AdamW's decay of the matrices, in fine-tuning."},
    {.key = "extend.finetune_clip", .type = kNumber, .stage = kExtend, .derived_default = "train.clip; 1 if pretrained",
     .minimum = 1e-12, .maximum = 1e30, .applies_when = {finetunes}, .help = "Largest norm of the gradient, in fine-tuning."},
    {.key = "extend.finetune_document_mask", .type = kFlag, .stage = kExtend, .derived_default = "train.document_mask; false if pretrained",
     .applies_when = {finetunes}, .help = "As train.document_mask, for fine-tuning."},
    {.key = "extend.documents", .stage = kExtend, .derived_default = "none"},
    {.key = "extend.documents_file", .stage = kExtend, .derived_default = "none", .is_location = true},
    {.key = "extend.finetune_mix", .type = kParameters, .stage = kExtend, .derived_default = "train.mix",
     .applies_when = {learns}, .canonical = lower_case, .help = "As train.mix, for fine-tuning and fitting."},
    {.key = "extend.wordings", .stage = kExtend, .derived_default = "none"},
    {.key = "extend.fit_to", .type = kWord, .stage = kExtend, .default_value = "text", .words = fit_targets, .applies_when = {fits},
     .help = "Whether the scaling lowers the loss of the text, or only that of this retrieval task's answers."},
    {.key = "extend.fit_steps", .stage = kExtend, .default_value = 60, .minimum = 1, .maximum = 1e9,
     .applies_when = {fits}, .help = "Steps of gradient descent on the scaling."},
    {.key = "extend.fit_batch", .stage = kExtend, .derived_default = "4,096 tokens, or one sequence", .minimum = 1,
     .maximum = 1 << 20, .applies_when = {fits}, .help = "Sequences in each of them."},
    {.key = "extend.seed", .stage = kExtend, .derived_default = "train.seed, else 0", .minimum = 0, .maximum = 4294967295,
     .applies_when = {learns}, .help = "Decides the batches of fine-tuning and fitting."},
  };
  const std::vector<Setting> stages = {
    // A cell's keys are those of its last stage. These list the fine-tunings before it, name them, count the steps of all
    // stages, and give the length that the earlier ones leave as the model's own.
    {.key = "extend.earlier", .stage = kExtend, .derived_default = "none"},
    {.key = "extend.after", .type = kText, .stage = kExtend, .derived_default = "none", .is_stand_in = true},
    {.key = "extend.all_steps", .stage = kExtend, .derived_default = "none", .is_stand_in = true},
    {.key = "extend.original_length", .stage = kExtend, .derived_default = "none"},
    // The grid needs this to be the section's last key.
    {.key = "extend.then", .type = kStage, .stage = kExtend, .derived_default = "no further stage", .is_stand_in = true,
     .help = "A further stage, which starts from this one's weights and keeps its keys, but for its steps and lengths."},
  };
  return joined({encoding, scaling_settings(), finetuning, QueryScale::settings(), scaling_option_settings(), far_key_settings(), learning, stages});
}
// clang-format on

}  // namespace ropewalk::declaring
