// Fetches debug files from debuginfod servers, on a thread of its own, into a bounded folder.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace brazier {

struct DebuginfodOptions {
  // From DEBUGINFOD_URLS, and DEBUGINFOD_CACHE_PATH, XDG_CACHE_HOME or HOME.
  static DebuginfodOptions FromEnvironment();

  std::vector<std::string> urls;  // none turns it off
  std::string folder;
  uint64_t max_file_bytes = 512 << 20;
  uint64_t max_folder_bytes = uint64_t{2} << 30;
};

// Removes the oldest downloads until the rest fit.
void EvictOldest(const std::string& folder, uint64_t max_bytes);

// Thread-safe. A build id is lower-case hex.
class Debuginfod {
 public:
  explicit Debuginfod(DebuginfodOptions options);
  ~Debuginfod();

  // Where the debug file is, once it has come. Empty when debuginfod is off.
  std::string PathOf(const std::string& build_id) const;

  // Returns at once. Does nothing if the servers were asked lately, or too much is waiting.
  void Request(const std::string& build_id);

  // Until nothing is waiting or being fetched.
  void Wait(absl::Duration patience) const;

  uint64_t downloads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace brazier
