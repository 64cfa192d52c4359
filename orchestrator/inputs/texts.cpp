// Finds each cell's training and evaluation spans, and checks their length and their token ids.
#include "orchestrator/inputs/texts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "orchestrator/inputs/cache.h"
#include "orchestrator/stats/statistics.h"
#include "orchestrator/sweep/cell_defaults.h"

namespace ropewalk {
namespace {

constexpr int64_t kMaxWindows = 1'000'000;

bool scores_prefixes(const Cell& cell) { return cell.lookup()("eval.protocol") == "prefix"; }

SampleOptions sample_options(const Cell& cell) {
  const Choice* tokens = cell.find("eval.tokens");
  const bool takes_prefixes = scores_prefixes(cell);
  SampleOptions options{.is_spread = cell.value("eval.sample") == "spread",
                        .is_within_documents = takes_prefixes || cell.value("eval.within_documents"),
                        .takes_all = tokens != nullptr ? tokens->value == "all" : takes_prefixes,
                        .longest_length = cell.value("eval.lengths").back()};
  if (tokens != nullptr && !options.takes_all) options.tokens = tokens->value;
  if (options.tokens && options.longest_length > *options.tokens) {
    refuse(cell.origin({"eval.lengths", "eval.tokens"}), "the length {} is above eval.tokens ({})",
           options.longest_length, *options.tokens);
  }
  return options;
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr size_t kNamed = 5;
  return fmt::format("{}{}", fmt::join(names | std::views::take(kNamed), ", "),
                     names.size() > kNamed ? ", ..." : "");
}

std::string describe_sample(const std::string& name, const EvalText& text,
                            const std::vector<TokenRange>& segments, int64_t tokens) {
  const std::vector<int64_t> ends = text.source->file_ends();
  const auto file_at = [&](int64_t token) { return std::ranges::upper_bound(ends, token) - ends.begin(); };
  std::vector<std::string> files;
  for (int64_t next = 0; const TokenRange& segment : segments) {
    for (next = std::max(next, file_at(segment.begin + 1)); next <= file_at(segment.end - 1); ++next)
      files.push_back(fs::path(text.source->originals.files.at(next).path).filename());
  }
  return fmt::format("{} is scored on {} of its {} tokens ({:.3g}%), in {} span{} from {} of {} files: {}",
                     name, tokens, text.tokens.size(),
                     100 * static_cast<double>(tokens + 1) / static_cast<double>(text.tokens.size()),
                     segments.size(), segments.size() == 1 ? "" : "s", files.size(),
                     std::ssize(ends) - file_at(text.tokens.begin), first_few(files));
}

// Returns the segments' sizes as eval.segment has them: one number if they are regular, or else a list.
Json compact_sizes(const std::vector<TokenRange>& segments) {
  std::vector<int64_t> sizes;
  sizes.reserve(segments.size());
  for (const TokenRange& segment : segments) sizes.push_back(segment.size() - 1);
  const bool is_regular = sizes.back() <= sizes[0] &&
                          std::count(sizes.begin(), sizes.end() - 1, sizes[0]) == std::ssize(sizes) - 1;
  return is_regular ? Json(sizes[0]) : Json(sizes);
}

}  // namespace

void Texts::assume(std::vector<Cell>& cells) {
  static const Tokenizer bytes;
  for (Cell& cell : cells) {
    if (cell.find("data.task") != nullptr) {
      uses.push_back(make_problems(cell));
      continue;
    }
    const PretrainedModel* model = models_.of(cell);
    // Only a new model's size depends on its tokenizer.
    Use& use = uses.emplace_back(Use{.tokenizer = model != nullptr ? &bytes : &sources_.tokenizer(cell)});
    set_vocabulary(cell, *use.tokenizer);
    const int64_t tokens = scores_text(cell) ? expected_tokens(sample_options(cell)) : 1;
    cell.set("eval.tokens", derived_.get(tokens));
    use.eval = SpanTable::assume(to_text(cell.lookup()(scored_text_key(cell))), tokens + 1);
    if (cell.value("eval.tasks")[0] == "prompts") {
      // The rows are not read, so each length is taken to have as many as one of RULER's tasks.
      for (const int64_t length : cell.value("eval.lengths"))
        use.groups[length] = {use.eval, {500, length, length, 128}};
    }
    if (!learned_lengths(cell).empty()) use.train = SpanTable::assume(cell.find("data.train")->json, 1);
    if (model == nullptr) continue;
    use.weights =
        SpanTable::assume(model->folder, model->config.shape().parameters() * model->config.stored_bytes);
    use.trial = SpanTable::assume("trial", kTrialTokens + 1);
  }
}

Texts::Use Texts::make_problems(const Cell& cell) {
  const int nothing = SpanTable::assume("problems of " + to_label(cell.value("data.task")), 0);
  return {.train = nothing, .eval = nothing, .tokenizer = &sources_.tokenizer(cell)};
}

void Texts::find(std::vector<Cell>& cells) {
  uses.resize(cells.size());
  std::vector<Reading> readings(cells.size());
  for (size_t index = 0; index < cells.size(); ++index) {
    Cell& cell = cells[index];
    if (cell.find("data.task") != nullptr) {
      uses[index] = make_problems(cell);
      continue;
    }
    uses[index].tokenizer = &sources_.tokenizer(cell);
    if (scores_text(cell)) readings[index] = add_to_sample(cell);
    // Only a cell with the task `prompts` has this key, whichever of its tasks this one is.
    if (cell.find("eval.prompts_digest") != nullptr) find_prompts(cell, readings[index], uses[index]);
    find_training_text(cell, readings[index], uses[index]);
  }
  for (const Cell& cell : cells) sources_.check_options_are_used(cell);
  for (const auto& [key, sample] : samples_) choose(sample);

  for (size_t index = 0; index < cells.size(); ++index) {
    Cell& cell = cells[index];
    const Reading& reading = readings[index];
    Use& use = uses[index];
    set_vocabulary(cell, *use.tokenizer);
    if (reading.sample != nullptr) set_scored_text(cell, reading, use);
    if (cell.find("eval.is_validation") != nullptr) check_apart_from_test(cell, reading);
    if (reading.trained == nullptr) continue;
    set_documents(cell, *reading.trained);
    check_ids(cell, *reading.trained, use.train);
    if (reading.sample != nullptr)
      check_overlap(cell, reading, scored_.at({reading.sample, reading.evaluated.source}), use);
  }
  if (const Choice* separator = cells[0].find("data.separator"); separator != nullptr && !masks_documents_)
    refuse(separator->origin, "data.separator has no effect: nothing is trained with a document mask");
  for (TextSpan& span : spans) {
    if (span.digest.empty()) span.digest = cached_digest(corpora.at(span.corpus), span);
  }
}

void Texts::set_scored_text(Cell& cell, const Reading& reading, Use& use) {
  const Scored& scored = scored_.at({reading.sample, reading.evaluated.source});
  const std::string task = cell.value("eval.tasks")[0];
  use.eval = scored.span;
  if (!scored.warning.empty() && task == "loss") use.warnings.push_back(scored.warning);
  set_scored(cell, scored);
  check_ids(cell, *scored.source, use.eval);
  if (task != "long_ppl") return;
  const Lookup lookup = cell.lookup();
  const std::string key =
      to_text({use.eval, lookup("eval.evaluator"), lookup("eval.short_context"), lookup("eval.lengths")});
  if (!evaluators_.contains(key))
    evaluators_.emplace(key,
                        find_evaluator(cell, *scored.source, use.eval, sources_, models_, derived_, *this));
  use.evaluator = &evaluators_.at(key);
}

void Texts::add_note(const std::string& note) {
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
}

Texts::Reading Texts::add_to_sample(const Cell& cell) {
  const Choice* separate = cell.find(scored_text_key(cell));
  const Choice& paths = separate != nullptr ? *separate : *cell.find("data.train");
  const TokenSource& source = sources_.source(cell, paths);
  if (source.has_examples) {
    refuse(cell.origin({"eval.tasks", scored_text_key(cell), "data.train"}),
           "{} has prompts and answers, and no text to score. Use `eval.tasks: prompts`{}",
           to_label(paths.value),
           separate != nullptr ? " with eval.prompts" : ", or give a text as data.eval");
  }
  const EvalText text = scored_part(source, separate != nullptr);

  const Choice* tokens = cell.find("eval.tokens");
  const SampleOptions options = sample_options(cell);
  // Spread targets are the same for every tokenizer and every set of lengths that reads this text.
  const std::string key = fmt::format(
      "{} {} {} {} {}", TokenSources::text_key(cell, paths), separate != nullptr,
      tokens != nullptr ? tokens->json : "", options.is_within_documents,
      scores_prefixes(cell) ? fmt::format("prefix {} {}", options.is_spread, source.tokenizer->digest)
      : options.is_spread   ? ""
                            : fmt::format("{} {}", options.longest_length, source.tokenizer->digest));
  const auto [entry, is_new] = samples_.try_emplace(key);
  Sample& sample = entry->second;
  if (is_new) {
    sample = {
        options,
        {},
        (separate != nullptr ? "" : "the last 10% of ") + to_label(paths.value),
        options.is_within_documents ? cell.origin({"eval.within_documents", "eval.protocol"}) : paths.origin};
  }
  sample.options.longest_length = std::max(sample.options.longest_length, options.longest_length);
  if (std::ranges::count(sample.texts, text) == 0) sample.texts.push_back(text);
  return {&sample, text};
}

void Texts::find_training_text(Cell& cell, Reading& reading, Use& use) {
  EvalText tried = reading.evaluated;
  const std::vector<int64_t> lengths = learned_lengths(cell);
  if (!lengths.empty() && sources_.source(cell, *cell.find("data.train")).has_examples) {
    find_examples(cell, reading, use);
  } else if (!lengths.empty()) {
    const int64_t longest = std::ranges::max(lengths);
    const Choice& paths = *cell.find("data.train");
    reading.trained = &sources_.source(cell, paths);
    const bool is_held_out = cell.find("data.eval") == nullptr;
    tried = {
        reading.trained,
        {0, is_held_out ? scored_part(*reading.trained, false).tokens.begin : reading.trained->whole.end}};
    const char* scored_key = scored_text_key(cell);
    if (cell.find(scored_key) != nullptr && reading.sample != nullptr &&
        cell.value("data.allow_overlap") == false &&
        disjoint_.emplace(reading.trained, reading.evaluated.source).second) {
      if (const auto shared =
              find_shared_file(reading.trained->originals.files, reading.evaluated.source->originals.files))
        refuse(cell.origin({scored_key}), "{} is in {} and is also trained on", *shared, scored_key);
    }
    if (tried.tokens.size() <= longest) {
      refuse(paths.origin, "the corpus is too short: it has {} tokens to train on, and a sequence has {}",
             tried.tokens.size(), longest);
    }
    use.train = intern(reading.trained->files, reading.trained->span_of({tried.tokens}));
  }
  for (const TokenSource* source : {reading.trained, reading.evaluated.source}) {
    if (source != nullptr && described_.insert(source).second && !source->originals.passed_over.empty())
      add_note("these files are metadata, and are not read: " + first_few(source->originals.passed_over));
  }

  const PretrainedModel* model = models_.of(cell);
  if (model == nullptr) return;
  if (!weights_.contains(model)) weights_[model] = intern_whole(model->weight_files);
  use.weights = weights_[model];
  // A model that learns is tried on its training text, so that no change to evaluation makes it learn again.
  if (reading.examples != nullptr || tried.source == nullptr) {
    use.trial = (reading.examples != nullptr ? reading.examples : reading.prompts)->trial;
    return;
  }
  tried.tokens.end = std::min(tried.tokens.end, tried.tokens.begin + kTrialTokens + 1);
  use.trial = intern(tried.source->files, tried.source->span_of({tried.tokens}));
}

void Texts::choose(const Sample& sample) {
  std::vector<std::vector<TokenRange>> chosen;
  try {
    chosen = choose_segments(sample.texts, sample.options);
  } catch (const InputError& error) {
    refuse(sample.origin, "the corpus is too short: {} {}", sample.name, error.what());
  }
  const int64_t longest = sample.options.longest_length;
  for (size_t index = 0; index < chosen.size(); ++index) {
    const std::vector<TokenRange>& segments = chosen[index];
    const TokenSource& source = *sample.texts[index].source;
    Scored& scored = scored_[{&sample, &source}] = {&source, intern(source.files, source.span_of(segments))};
    size_t windows = 0;
    for (const TokenRange& segment : segments) {
      scored.tokens += segment.size() - 1;
      windows += (segment.size() - 1 + longest - 1) / longest;
    }
    scored.bytes = source.tokenizer->path.empty() ? scored.tokens : target_bytes(source, segments);
    if (segments.size() > 1 || sample.options.is_within_documents)
      scored.segment = derived_.get(compact_sizes(segments));
    if (windows < kFewestWindows && !sample.options.tokens) {
      scored.warning = fmt::format(
          "at length {}, {} gives {} window{}, so one seed has no interval there: that takes {} (see "
          "eval.tokens)",
          longest, sample.name, windows, windows == 1 ? "" : "s", kFewestWindows);
    }
    add_note(describe_sample(sample.name, sample.texts[index], segments, scored.tokens));
  }
}

void Texts::set_scored(Cell& cell, const Scored& scored) {
  const Choice* stride = cell.find("eval.stride");
  const int64_t shortest = cell.value("eval.lengths").front();
  if (const int64_t step = stride != nullptr ? std::min(stride->value.get<int64_t>(), shortest) : shortest;
      scored.tokens / step > kMaxWindows) {
    refuse(cell.origin({"eval.stride", "eval.tokens", "eval.lengths"}),
           "{} tokens, {} at a time, are more than {} windows: lower eval.tokens", scored.tokens, step,
           kMaxWindows);
  }
  cell.set("eval.tokens", derived_.get(scored.tokens));
  cell.set("eval.segment", scored.segment);
  if (!scored.source->tokenizer->path.empty()) cell.set("eval.bytes", derived_.get(scored.bytes));
}

void Texts::set_vocabulary(Cell& cell, const Tokenizer& tokenizer) {
  const bool is_new = cell.find("model.pretrained") == nullptr;
  if (tokenizer.bos >= 0) cell.set("data.bos", derived_.get(tokenizer.bos));
  if (!is_new || !tokenizer.path.empty())
    cell.set("data.tokenizer_file", derived_.get(Json::array({tokenizer.path, tokenizer.digest})));
  if (tokenizer.path.empty()) return;
  if (is_new) cell.set("data.vocabulary", derived_.get(tokenizer.vocabulary));
  const Choice*& file = vocabulary_files_[&tokenizer];
  if (file == nullptr) {
    TextSpan span = whole_span(tokenizer.pieces_file);
    span.digest = cached_digest(tokenizer.pieces_file, span);
    corpora.try_emplace(span.corpus, tokenizer.pieces_file);
    file = derived_.get(span);
  }
  cell.set("data.vocabulary_file", file);
}

void Texts::set_documents(Cell& cell, const TokenSource& source) {
  const auto set = [&](Cell& stage, const std::string& section) {
    masks_documents_ = true;
    const DocumentEnds& ends = documents_.try_emplace(&source, source).first->second;
    stage.set(section + ".documents",
              derived_.get(ends.as_setting(
                  cell, stage.origin({"extend.finetune_document_mask", "train.document_mask"}))));
    if (ends.file.empty()) return;
    corpora.try_emplace(ends.span.corpus, ends.file);
    stage.set(section + ".documents_file", derived_.get(ends.span));
  };
  const Choice* in_training = cell.find("train.document_mask");
  if (in_training != nullptr && in_training->value == true) set(cell, "train");
  for (Cell* stage : stages_of(cell)) {
    const Choice* own = stage->find("extend.finetune_document_mask");
    const Choice* mask = own != nullptr ? own : in_training;
    if (finetunes(*stage) && mask != nullptr && mask->value == true) set(*stage, "extend");
  }
}

// Many tokenizers have added tokens that their models have no row for. That matters only if the text has one.
void Texts::check_ids(const Cell& cell, const TokenSource& source, int span) {
  const PretrainedModel* model = models_.of(cell);
  if (model == nullptr) return;
  const int64_t rows = model->config.architecture.vocabulary;
  if (source.tokenizer->vocabulary <= rows) return;
  if (!largest_ids_.contains(span)) {
    largest_ids_[span] = std::stoll(remembered("largest id", source.files, spans[span], [&] {
      uint32_t largest = 0;
      read_tokens(source.files, spans[span],
                  [&](std::span<const uint32_t> ids) { largest = std::max(largest, std::ranges::max(ids)); });
      return std::to_string(largest);
    }));
  }
  if (const int64_t id = std::max(largest_ids_[span], source.tokenizer->bos); id >= rows) {
    refuse(cell.origin({"data.tokenizer", "model.pretrained"}),
           "the text has the token '{}', whose id is {}, and the model's embedding has only {} rows",
           source.tokenizer->pieces.text_of({&id, 1}), id, rows);
  }
}

}  // namespace ropewalk
