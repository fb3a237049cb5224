// Finds the separate files that hold a binary's symbols and DWARF, where gdb would look.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "agent/symbols/debuginfod.h"
#include "agent/symbols/module.h"
#include "base/lru_cache.h"

namespace brazier {

// Anyone can write any build id into a file. So what is read from one is kept under its own
// content id, and serves only the modules for which that very content is found.
struct DebugFile {
  ElfFile elf;
  ContentId id;
  std::string path;
};

struct DebugFiles {
  std::optional<DebugFile> separate;    // unless the module has DWARF of its own
  std::optional<DebugFile> supplement;  // the entries that dwz moved out of either

  bool empty() const { return !separate && !supplement; }
};

// For one thread.
class DebugFileFinder {
 public:
  DebugFileFinder(std::vector<std::string> host_folders, Debuginfod& debuginfod);

  // Valid until the next call. Asks the collector and debuginfod for what it lacks.
  const DebugFiles& Find(const Module& module);

  // Rises when a file has come, from debuginfod or the collector.
  uint64_t downloads() const;

  void CloseAll() { open_.clear(); }

  // Closes the files of modules that are no longer in use.
  void Trim();

 private:
  using Clock = std::chrono::steady_clock;
  using Key = std::pair<ContentId, uint64_t>;
  struct Wanted {
    std::string build_id;
    std::string link;  // a path, from the folder of `beside`
    std::string beside;
    std::optional<uint32_t> checksum;  // of the whole file, for a binary without a build id
  };
  struct Moment {
    Clock::time_point time;
    uint64_t downloads;
  };
  struct Opened {
    DebugFiles files;
    Moment searched;
    std::weak_ptr<const void> in_use;
  };

  bool IsRecent(const Moment& search) const;
  DebugFiles SearchBoth(const Module& module);
  std::optional<DebugFile> Search(const Module& module, const Wanted& wanted);
  std::optional<DebugFile> Check(absl::StatusOr<UniqueFd> fd, const std::string& path,
                                 const Wanted& wanted);

  std::vector<std::string> host_folders_;
  Debuginfod& debuginfod_;
  std::map<Key, Opened> open_;
  LruCache<Key, Moment> misses_;
  // By device, inode and change time.
  LruCache<std::tuple<uint64_t, uint64_t, int64_t, int64_t>, std::pair<ContentId, uint32_t>> ids_;
};

// The small ELF file of symbols that Fedora's binaries carry, xz-compressed, in .gnu_debugdata.
// NotFound when there is none.
absl::StatusOr<ElfFile> OpenMiniDebugInfo(const ElfFile& elf, size_t max_bytes);

}  // namespace brazier
