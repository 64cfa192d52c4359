// Chooses the cells and the panels of a figure for a paper. All its numbers are those that `results` prints.
#include "orchestrator/report/figure.h"

#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "orchestrator/results/methods.h"

namespace ropewalk {
namespace {

constexpr size_t kMostPanels = 24;

class FigureBuilder {
 public:
  FigureBuilder(Scores& scores, const Palette& palette, const FigureOptions& options,
                std::vector<std::string>& notes)
      : scores_(scores),
        options_(options),
        notes_(notes),
        cells_(length_curves(scores, palette)),
        length_(options.length) {
    std::set<int64_t> lengths;
    for (const Point& point : scores.points) {
      if (point.is_complete() || options.kind == "training") lengths.insert(point.length);
    }
    if (lengths.empty()) fail<InputError>("no cell has all of its seeds yet, so there is nothing to draw");
    if (length_ == 0) length_ = *lengths.rbegin();
    if (!lengths.contains(length_))
      fail<InputError>("--length {}: the lengths are {}", length_, fmt::join(lengths, ", "));
    for (const Point& point : scores.points) {
      if (point.length == length_ && point.is_complete()) points_[point.cell] = &point;
    }
  }

  Json build() {
    // Losses on different texts can't be compared, so each text has panels of its own.
    std::map<std::string, std::vector<size_t>> by_text;
    for (size_t cell = 0; cell < scores_.cells.size(); ++cell) {
      if (!cells_[cell]["points"].empty() || options_.kind == "training")
        by_text[options_.kind == "training" ? "" : scores_.cells[cell].data].push_back(cell);
    }
    for (auto& [text, cells] : by_text) {
      title_ = by_text.size() > 1 ? text : "";
      std::ranges::stable_sort(cells, {}, [&](size_t cell) { return rank_of(cell); });
      if (options_.kind == "heatmap") add_heat_maps(cells);
      if (options_.kind == "training") add_training(cells);
      if (options_.kind == "positions") add_positions(shown_of(cells));
      if (options_.kind == "needle") add_depth_maps(shown_of(cells));
      if (options_.kind == "loss") add_lengths(shown_of(cells));
    }
    if (panels_.empty()) fail<InputError>("there is nothing to draw: no model has been trained here");
    if (panels_.size() > kMostPanels)
      fail<InputError>("that would be {} panels, and a figure has at most {}: choose with --where",
                       panels_.size(), kMostPanels);
    return std::move(panels_);
  }

 private:
  std::optional<double> value_of(size_t cell, int64_t length) const {
    for (const Json& point : cells_[cell]["points"]) {
      if (point[0] == length) return point[1].get<double>();
    }
    return std::nullopt;
  }

  double rank_of(size_t cell) const {
    const std::optional<double> value = value_of(cell, length_);
    return value ? *value * (scores_.is_lower_better() ? 1 : -1) : INFINITY;
  }

  // Keeps the baselines, then each method's best cell, and then the best of the rest. Returns them in the
  // sweep's order.
  std::vector<size_t> shown_of(const std::vector<size_t>& ranked) {
    std::set<size_t> shown;
    for (const Point& point : scores_.points) {
      if (point.is_baseline && std::ranges::count(ranked, point.cell) != 0) shown.insert(point.cell);
    }
    std::set<Json> methods;
    std::vector<size_t> leaders;
    for (const size_t cell : ranked) {
      if (!methods.insert(cells_[cell]["method"]).second) continue;
      leaders.push_back(cell);
      if (cells_[cell]["isBaseline"]) shown.insert(cell);
    }
    shown.insert(ranked[0]);
    for (const std::vector<size_t>& next : {leaders, ranked}) {
      for (const size_t cell : next) {
        if (std::ssize(shown) < options_.top) shown.insert(cell);
      }
    }
    if (shown.size() < ranked.size())
      notes_.push_back(fmt::format(
          "{} of {} cells are drawn: the baselines, and the best at length {}. --top and --where change that",
          shown.size(), ranked.size(), length_));
    return {shown.begin(), shown.end()};
  }

  // A colour and a marker stand for a method, and dashes tell its cells apart. All panels share one legend,
  // so a label has one style.
  Json& add_curve(Json& panel, size_t cell, const Json& label) {
    const int method = cells_[cell]["method"];
    const size_t number = method < 0 ? styles_.size() : method;
    const auto variant =
        std::ranges::count_if(styles_, [&](const auto& other) { return other.second["number"] == number; });
    const Json style = {{"label", label},
                        {"number", number},
                        {"colour", kColours.at(number % kColours.size())},
                        {"variant", variant}};
    return panel["curves"].emplace_back(styles_.try_emplace(label, style).first->second);
  }

  Json& add_panel(const std::string& title, const std::string& x, const std::string& y) {
    return panels_.emplace_back(
        Json{{"title", title_.empty() || title.empty() ? title_ + title : title_ + ": " + title},
             {"x_label", x},
             {"y_label", y}});
  }

  std::string name_of_length() const {
    return from_text(scores_.cells[0].config)["data"].contains("task") ? "problem size" : "context length";
  }

  Json trained_lengths(const std::vector<size_t>& cells) const {
    std::set<int64_t> lengths;
    for (const size_t cell : cells) lengths.insert(scores_.cells[cell].train_length);
    return lengths;
  }

  void add_lengths(const std::vector<size_t>& shown) {
    Json& panel = add_panel("", name_of_length(), quantity_of(scores_));
    panel.update({{"is_by_length", true},
                  {"is_accuracy", scores_.is_accuracy()},
                  {"is_perplexity", scores_.is_perplexity()},
                  {"trained", trained_lengths(shown)}});
    std::set<std::string> methods;
    for (const size_t cell : shown) {
      Json& curve = add_curve(panel, cell, cells_[cell]["label"]);
      for (const Json& point : cells_[cell]["points"]) {
        for (size_t at = 0; const char* name : {"x", "y", "low", "high"}) curve[name].push_back(point[at++]);
      }
      if (cells_[cell].contains("interval")) methods.insert(cells_[cell]["interval"].get<std::string>());
    }
    if (!methods.empty())
      notes_.push_back(fmt::format("bars are 95% intervals: {}", fmt::join(methods, "; ")));
  }

  void add_positions(const std::vector<size_t>& shown) {
    if (scores_.metric != "loss") fail<InputError>("only the loss is kept by position");
    Json& panel = add_panel("", "position", quantity_of(scores_));
    panel["trained"] = trained_lengths(shown);
    for (const size_t cell : shown) {
      if (points_.contains(cell))
        add_curve(panel, cell, cells_[cell]["label"])
            .update(position_curve(scores_.position_losses(*points_[cell]), length_));
    }
  }

  void add_training(const std::vector<size_t>& ranked) {
    // Of the cells that share a model, the baseline stands for it.
    std::map<std::vector<std::string>, size_t> by_model;
    for (const size_t cell : ranked) {
      const auto [entry, is_new] = by_model.try_emplace(scores_.last_learners(scores_.cells[cell]), cell);
      if (scores_.cells[cell].is_unextended) entry->second = cell;
    }
    by_model.erase(std::vector<std::string>());
    if (by_model.empty()) return;
    std::vector<size_t> models;
    models.reserve(by_model.size());
    for (const auto& [jobs, cell] : by_model) models.push_back(cell);
    std::ranges::stable_sort(models, {}, [&](size_t cell) { return rank_of(cell); });
    const std::vector<std::string> labels = short_labels(scores_, /*of_models=*/true);
    // A fine-tuning counts its steps from 0 again, so it has panels of its own.
    std::map<std::pair<bool, int64_t>, std::map<size_t, Json>> by_panel;
    for (const size_t cell : shown_of(models)) {
      for (const Json& curve : learning_curves(scores_, cell))
        by_panel[{scores_.cells[cell].is_finetuned, curve["length"].get<int64_t>()}][cell] = curve;
    }
    for (const auto& [place, curves] : by_panel) {
      const auto [is_finetuned, length] = place;
      const std::string what = length == 0 ? "training" : fmt::format("validation at length {}", length);
      Json& panel = add_panel(what, is_finetuned ? "fine-tuning step" : "step", "loss (nats)");
      if (is_finetuned) panel["title"] = length == 0 ? "fine-tuning" : "fine-tuning: " + what;
      for (const auto& [cell, curve] : curves) add_curve(panel, cell, labels[cell]).update(curve);
    }
  }

  // Squares has a heat map's values, by row and then by column.
  using Squares = std::map<Json, std::map<Json, double>>;

  void add_map(const std::string& title, const std::string& x, const std::string& y, const Squares& squares) {
    std::set<Json> columns;
    for (const auto& [row, values] : squares) {
      for (const auto& [column, value] : values) columns.insert(column);
    }
    Json& panel = add_panel(title, x, y);
    panel.update({{"columns", columns},
                  {"quantity", quantity_of(scores_)},
                  {"is_accuracy", scores_.is_accuracy()},
                  {"is_lower_better", scores_.is_lower_better()}});
    for (const auto& [row, values] : squares) {
      panel["rows"].push_back(row);
      Json& line = panel["values"].emplace_back();
      for (const Json& column : columns)
        line.push_back(values.contains(column) ? Json(values.at(column)) : Json());
    }
  }

  void add_depth_maps(const std::vector<size_t>& shown) {
    std::map<size_t, Squares> maps;
    for (const Point& point : scores_.points) {
      if (!point.is_complete() || std::ranges::count(shown, point.cell) == 0) continue;
      for (const auto& [part, value] : scores_.parts(point)) maps[point.cell][part][point.length] = value;
    }
    if (maps.empty()) return add_lengths(shown);
    // A length without a result stays in the map, as an empty column.
    for (const Point& point : scores_.points) {
      if (maps.contains(point.cell)) maps[point.cell].begin()->second.emplace(point.length, NAN);
    }
    for (const auto& [cell, squares] : maps)
      add_map(cells_[cell]["label"], name_of_length(), scores_.metric == "entropy" ? "layer" : "depth",
              squares);
  }

  // Returns the index of an axis, or that past the last for the length.
  size_t axis_named(const std::string& name, const std::vector<size_t>& cells, size_t taken) const {
    const std::vector<std::string>& axes = scores_.axes;
    if (name == "length") return axes.size();
    for (size_t at = 0; at < axes.size(); ++at) {
      const size_t first_key = axes.size() - scores_.keys.size();
      // An axis is of use only if it varies within a panel.
      std::map<Json, std::set<Json>> numbers;
      bool varies = false;
      for (const size_t cell : cells) {
        std::set<Json>& own = numbers[cells_[cell]["method"]];
        if (scores_.cells[cell].values[at].is_number()) own.insert(scores_.cells[cell].values[at]);
        varies |= own.size() > 1;
      }
      if (name.empty() ? varies && at != taken
                       : axes[at] == name || (at >= first_key && scores_.keys[at - first_key] == name))
        return at;
    }
    if (!name.empty())
      fail<InputError>("the sweep has no axis '{}'; it has {} and length", name, fmt::join(axes, ", "));
    if (taken >= axes.size())
      fail<InputError>("a heat map needs an axis of numbers; name the axes with --x and --y");
    return axes.size();
  }

  void add_heat_maps(const std::vector<size_t>& ranked) {
    const size_t by_length = scores_.axes.size();
    const size_t y = axis_named(options_.y, ranked,
                                options_.x.empty() ? SIZE_MAX : axis_named(options_.x, ranked, SIZE_MAX));
    const size_t x = axis_named(options_.x, ranked, y);
    std::map<Json, std::pair<std::set<size_t>, Squares>> by_method;
    bool is_merged = false;
    for (const size_t cell : ranked) {
      for (const Json& point : cells_[cell]["points"]) {
        const auto at = [&](size_t axis) {
          return axis == by_length ? point[0] : scores_.cells[cell].values[axis];
        };
        if ((x != by_length && y != by_length && point[0] != length_) || at(x).is_null() || at(y).is_null())
          continue;
        // Where an axis is of words, its methods share one map.
        const auto is_word = [&](size_t axis) { return at(axis).is_string() && at(axis) != "auto"; };
        auto& [cells, squares] = by_method[is_word(x) || is_word(y) ? Json() : cells_[cell]["method"]];
        cells.insert(cell);
        is_merged |= !squares[at(y)].emplace(at(x), point[1]).second;
      }
    }
    if (is_merged) notes_.emplace_back("other axes vary too, so a square shows its best cell");
    if (x != by_length && y != by_length)
      notes_.push_back(fmt::format("the squares are at length {}", length_));
    const auto heading = [&](size_t axis) {
      return axis == by_length ? name_of_length() : scores_.axes[axis];
    };
    for (const auto& [method, map] : by_method)
      add_map(by_method.size() > 1 ? shared_words(map.first) : "", heading(x), heading(y), map.second);
  }

  // Returns the words that the labels of all these cells have, and that stand for no number.
  std::string shared_words(const std::set<size_t>& cells) const {
    std::vector<std::string> shared;
    std::istringstream words(cells_[*cells.begin()]["label"].get<std::string>());
    for (std::string word; words >> word;) {
      const auto has_word = [&](size_t cell) {
        return (" " + cells_[cell]["label"].get<std::string>() + " ").find(" " + word + " ") !=
               std::string::npos;
      };
      if (word != "base" && std::ranges::all_of(cells, has_word)) shared.push_back(word);
    }
    return fmt::format("{}", fmt::join(shared, " "));
  }

  Scores& scores_;
  const FigureOptions& options_;
  std::vector<std::string>& notes_;
  Json cells_;
  int64_t length_;
  // This has each cell's point at `length_`, if that is complete.
  std::map<size_t, const Point*> points_;
  std::string title_;
  std::map<Json, Json> styles_;
  Json panels_ = Json::array();
};

}  // namespace

Json figure_panels(Scores& scores, const Palette& palette, const FigureOptions& options,
                   std::vector<std::string>& notes) {
  return FigureBuilder(scores, palette, options, notes).build();
}

}  // namespace ropewalk
