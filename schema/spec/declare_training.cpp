// The sections `data` and `train`.
#include "schema/model/algorithms.h"
#include "schema/spec/sections.h"

namespace ropewalk::declaring {

// clang-format off
std::vector<Setting> data_settings() {
  // It rests on later settings, so derive_defaults is what drops the key.
  const Condition needs_training_text{"the model is new or is fine-tuned, or data.eval is left out", {"model.pretrained"},
                                      [](const Values&) { return true; }};
  const Condition is_new{"the model is new", {"model.pretrained"}, [](const Values& values) { return values[0]->is_null(); }};
  return {
    {.key = "data.task", .type = kWord, .derived_default = "none", .words = names_in(kAlgorithms), .applies_when = {is_new},
     .help = "An algorithmic task to train and evaluate on, in place of all other keys of data."},
    {.key = "data.eval", .type = kPaths, .stage = kEval, .derived_default = "the last 10% of data.train",
     .is_stand_in = true, .help = "The evaluation text. Each entry of a list is a corpus with results of its own."},
    {.key = "data.train", .type = kPaths, .is_list = true, .applies_when = {needs_training_text}, .is_stand_in = true,
     .help = "The training text: files, folders, globs or URLs, relative to the sweep file. A list is one corpus. Rows of prompts and answers are trained on as examples."},
    {.key = "data.tokenizer", .type = kText, .derived_default = "bytes for a new model, else the checkpoint's own",
     .words = {"bytes"}, .is_stand_in = true, .help = "A tokenizer.json, its folder or a hub id."},
    {.key = "data.format", .type = kWord, .default_value = "auto",
     .words = {"auto", "text", "raw", "json", "csv", "tsv", "parquet", "arrow"}, .is_stand_in = true,
     .help = "How files are read. auto goes by each file's name, and raw takes its bytes as they are."},
    {.key = "data.allow_overlap", .type = kFlag, .default_value = false, .is_stand_in = true,
     .help = "Lets the scored text stand in the training text, for studies of memorisation."},
    {.key = "data.field", .type = kText, .default_value = "text", .is_stand_in = true,
     .help = "The field or column of each row that holds the text."},
    {.key = "data.token_bytes", .derived_default = "the fewest that hold the tokenizer's ids", .minimum = 1,
     .maximum = 8, .is_stand_in = true, .help = "The size of a token in .bin shards: 1, 2, 4 or 8."},
    {.key = "data.separator", .derived_default = "none", .minimum = 0, .maximum = 4294967295, .is_stand_in = true,
     .help = "The id of a token that ends a document, for document masks. Files and rows are documents in any case."},
    // This is set if data.train holds examples, and not text.
    {.key = "data.has_examples", .derived_default = "none"},
    {.key = "data.vocabulary", .derived_default = "none"},
    {.key = "data.bos", .derived_default = "none"},
    // These are the path and the digest of tokenizer.json. Both are empty for bytes.
    {.key = "data.tokenizer_file", .derived_default = "none", .is_location = true},
    // This is the TextSpan of the tokenizer's Vocabulary.
    {.key = "data.vocabulary_file", .derived_default = "none", .is_location = true},
  };
}

std::vector<Setting> train_settings() {
  return {
    {.key = "train.length", .default_value = 128, .minimum = 1, .maximum = kMaxLength,
     .help = "Tokens in a training sequence."},
    {.key = "train.max_size", .default_value = 16, .minimum = 2, .maximum = 1 << 22, .applies_when = {is_set("data.task")},
     .help = "The size of the largest problem in training. It takes the place of train.length."},
    {.key = "train.min_size", .default_value = 1, .minimum = 1, .maximum = 1 << 22, .applies_when = {is_set("data.task")},
     .help = "The size of the smallest. Sizes are drawn evenly."},
    {.key = "train.ignore_share", .type = kNumber, .default_value = 0.8, .minimum = 0, .maximum = 0.999,
     .applies_when = {one_of("data.task", {"flip_flop"})}, .help = "The share of instructions that are `ignore`."},
    {.key = "train.steps", .default_value = 600, .minimum = 1, .maximum = 1e9, .help = "Optimizer steps."},
    {.key = "train.batch", .derived_default = "32", .minimum = 1, .maximum = 1 << 20,
     .help = "Sequences in a step, over all of a job's workers."},
    {.key = "train.batch_tokens", .derived_default = "unset", .minimum = 1, .maximum = 1e10, .is_stand_in = true,
     .help = "Tokens in a step, in place of batch. It must be a multiple of length."},
    {.key = "train.lr", .type = kNumber, .default_value = 2e-3, .minimum = 1e-12, .maximum = 1e30,
     .help = "Peak learning rate."},
    {.key = "train.schedule", .type = kWord, .default_value = "cosine", .words = {"cosine", "wsd", "constant"},
     .help = "After the warm-up, cosine falls to a tenth of the peak. wsd holds the peak and then falls linearly to 0. Under wsd and "
             "constant, a longer training goes on from a shorter one."},
    {.key = "train.decay_share", .type = kNumber, .default_value = 0.1, .minimum = 0, .maximum = 1,
     .applies_when = {one_of("train.schedule", {"wsd"})}, .help = "The share of the steps over which the rate falls."},
    // This names what the job shares with trainings of other lengths.
    {.key = "train.trunk", .derived_default = "none", .is_location = true},
    {.key = "train.optimizer", .type = kWord, .default_value = "adamw", .words = {"adamw", "muon"},
     .help = "muon orthogonalizes the updates of the blocks' matrices, and leaves the other parameters to AdamW."},
    {.key = "train.muon_lr", .type = kNumber, .derived_default = "10 times train.lr", .minimum = 1e-12, .maximum = 1e30,
     .applies_when = {one_of("train.optimizer", {"muon"})}, .help = "Peak learning rate of those matrices.",
     .derive = [](const Lookup& cell) { return 10 * cell("train.lr").get<double>(); }},
    {.key = "train.warmup", .default_value = 50, .minimum = 0, .maximum = 1e9,
     .help = "Steps over which the learning rate rises.",
     .warn = [](const Lookup& cell) {
       if (cell("train.warmup") <= cell("train.steps")) return std::string();
       return fmt::format("train.warmup ({}) is longer than the training, so the rate never reaches train.lr",
                          to_label(cell("train.warmup")));
     }},
    {.key = "train.weight_decay", .type = kNumber, .default_value = 0.1, .minimum = 0, .maximum = 100,
     .help = "Decoupled decay of the matrices."},
    {.key = "train.clip", .type = kNumber, .default_value = 1.0, .minimum = 1e-12, .maximum = 1e30,
     .help = "Largest norm of the gradient."},
    {.key = "train.mix", .type = kParameters, .derived_default = "only text", .canonical = lower_case,
     .help = "The share of sequences that are prompts of each retrieval task, as in {needle: 0.5}."},
    // This holds the PromptTemplate of each task in the mix.
    {.key = "train.wordings", .derived_default = "none"},
    {.key = "train.document_mask", .type = kFlag, .default_value = false, .help = "Trains on each document of a sequence as if it stood alone."},
    // These are what decides where documents end, and the TextSpan of a file that lists those ends.
    {.key = "train.documents", .derived_default = "none"},
    {.key = "train.documents_file", .derived_default = "none", .is_location = true},
    {.key = "train.positions", .type = kWord, .default_value = "consecutive", .words = {"consecutive", "random", "pose"},
     .applies_when = {encoding_is(encodings_with_gaps())},
     .help = "random gives the tokens sorted random positions, also in evaluation. pose skips ahead once in each training sequence."},
    {.key = "train.position_range", .derived_default = "4 times train.length", .minimum = 1, .maximum = kMaxLength,
     .applies_when = {one_of("train.positions", {"random", "pose"})}, .help = "Those positions are below this.",
     .derive = [](const Lookup& cell) { return 4 * trained_length(cell); }},
    {.key = "train.validate_every", .default_value = 0, .minimum = 0, .maximum = 1e9, .is_stand_in = true,
     .help = "Steps between held-out losses, in training and in fine-tuning; 0 for none. It changes no job's name."},
    // This says how often, on which text and at which lengths.
    {.key = "train.validation", .derived_default = "none", .is_location = true},
    {.key = "train.seed", .default_value = 0, .minimum = 0, .maximum = 4294967295,
     .help = "Decides the initial weights and the batches."},
  };
}
// clang-format on

}  // namespace ropewalk::declaring
