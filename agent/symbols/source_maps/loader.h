// Finds and reads scripts' source maps on a thread of its own, which lives only while it has work.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "agent/symbols/source_maps/source_map.h"
#include "base/fd.h"

namespace brazier {

// A script as it runs. Its file may have changed since, or be TypeScript that a loader compiled.
struct Script {
  std::string path;
  Window text;  // one byte for each UTF-16 unit
  std::function<absl::StatusOr<UniqueFd>(const std::string& path)> open;  // as its process would
  size_t held_bytes = 0;                                                  // what `text` has copied
};

// Whether it ends as a script with a link to its map does, or has one beside it. This is quick.
bool MayHaveMap(const Script& script);

// The map that the script links to or holds, or else the one beside it. Scripts and maps that are
// equal share one. It gives up when `allowed` says so.
absl::StatusOr<std::shared_ptr<const SourceMap>> LoadMap(const Script& script, size_t max_bytes,
                                                         const std::function<bool()>& allowed);

// LoadMap in the background. Thread-safe.
class MapLoad {
 public:
  // The CPU time, in nanoseconds, that one process's maps have taken. Who has had least goes first.
  using Account = std::atomic<uint64_t>;

  // It is done at once, and Unavailable, if too much is waiting.
  static std::shared_ptr<MapLoad> Start(Script script, size_t max_bytes,
                                        std::shared_ptr<Account> account);

  bool done() const { return done_; }

  // Unavailable until it is done, and once a map that was taken has gone.
  absl::StatusOr<std::shared_ptr<const SourceMap>> result() const;

  // The same, but the map then lives only while the caller, or another, keeps it.
  absl::StatusOr<std::shared_ptr<const SourceMap>> Take();

  void Set(absl::StatusOr<std::shared_ptr<const SourceMap>> result);

 private:
  mutable std::mutex mutex_;
  absl::Status failure_;
  std::shared_ptr<const SourceMap> untaken_;
  std::weak_ptr<const SourceMap> map_;
  std::atomic<bool> done_ = false;
};

}  // namespace brazier
