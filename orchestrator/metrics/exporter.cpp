#include "orchestrator/metrics/exporter.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>

#include <mutex>
#include <regex>

#include "orchestrator/metrics/run_metrics.h"

namespace ropewalk {
namespace {

const Metric kReadable{"run_readable", "0 if the run folder could not be read."};

class Runs : public prometheus::Collectable {
 public:
  explicit Runs(const fs::path& root) : root_(RunFolder(root).root()) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const std::scoped_lock lock(mutex_);
    const std::vector<fs::path> found = find_run_folders(root_);
    std::erase_if(runs_, [&](const auto& run) { return std::ranges::count(found, run.first) == 0; });
    Families families;
    for (const fs::path& path : found) {
      // The name passes through JSON, since a label must be UTF-8.
      const std::string name =
          from_text(to_text(path == root_ ? path.filename() : path.lexically_relative(root_)));
      bool is_readable = true;
      try {
        runs_.try_emplace(path, RunFolder(path), name, queue_).first->second.collect(families);
      } catch (const std::exception& error) {
        fmt::print(stderr, "{}\n", error.what());
        is_readable = false;
      }
      families.add(kReadable, {{"run", name}}, is_readable ? 1 : 0);
    }
    return families.take();
  }

 private:
  fs::path root_;
  mutable std::mutex mutex_;
  mutable QueueWatcher queue_;
  mutable std::map<fs::path, RunMetrics> runs_;
};

}  // namespace

Exporter::Exporter(const fs::path& root, const std::string& address) : runs_(std::make_shared<Runs>(root)) {
  static const std::regex form(R"((?:([\w.-]{0,253}|\[[0-9a-fA-F:]{2,45}\]):)?(\d{1,5}))");
  std::smatch parts;
  if (!std::regex_match(address, parts, form)) fail<InputError>("--listen {}: write HOST:PORT", address);
  // The server would take a bare port to mean every interface.
  const std::string host = parts[1].length() == 0 || parts[1] == "localhost" ? "127.0.0.1" : parts[1].str();
  try {
    server_ = std::make_unique<prometheus::Exposer>(host + ":" + parts[2].str());
  } catch (const std::exception&) {
    fail<InputError>("can't listen on {}:{}: the port is in use, or that is no address of this host", host,
                     parts[2].str());
  }
  server_->RegisterCollectable(runs_);
  url_ = fmt::format("http://{}:{}/metrics", host, server_->GetListeningPorts().at(0));
}

Exporter::~Exporter() = default;

}  // namespace ropewalk
