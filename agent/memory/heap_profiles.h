// Reads the heap profiles that runtimes keep themselves. Not thread-safe.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "agent/memory/process_heap.h"
#include "agent/sampling/events.h"

namespace brazier {

class HeapProfiles {
 public:
  struct Options {
    bool allocated = false;   // or in use
    bool from_first = false;  // what a process has at the first reading does not count
    bool continuous = false;  // then for every process, and bytes in use are given whole each time
  };
  explicit HeapProfiles(Options options) : options_(options) {}

  // Gives what has changed in each process since the last reading, as samples.
  using Visitor = std::function<void(int pid, std::vector<RawSample>)>;
  void Read(std::vector<int> pids, const Visitor& visit);

  bool any() const { return any_; }  // has been read
  std::set<std::string> gaps;        // as ProcessHeap's

 private:
  struct Process {
    ProgramKey program;
    std::unique_ptr<ProcessHeap> heap;             // null if it keeps none
    absl::flat_hash_map<uint64_t, int64_t> bytes;  // by key, as last given
    bool needs_baseline = false;
    int rests = 0;  // readings to leave out, after one that was slow and in vain
  };

  absl::Status Read(Process& process, std::vector<RawSample>& samples) const;
  void AddGap(const std::string& gap);

  const Options options_;
  std::map<int, Process> processes_;
  int next_pid_ = 0;  // where the last reading ran out of time
  bool first_ = true, any_ = false;
};

}  // namespace brazier
