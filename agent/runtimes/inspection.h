// What runtimes add to a dump of one process: the tasks that they schedule themselves, and what
// they know of its threads.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/bpf/shared.h"
#include "agent/unwind/host_walk.h"
#include "profile/labels.h"

namespace brazier {

class Inspection {
 public:
  // For each process. A list that is corrupt or runs in a circle ends at one of these too.
  static constexpr int64_t kMaxTasks = 100'000;
  static constexpr size_t kMaxFrames = 200'000;  // of the groups together
  static constexpr uint64_t kLongestNanoseconds = 2'000'000'000;
  static constexpr uint64_t kLongestForAll = 5'000'000'000;  // other samples wait meanwhile

  struct Task {
    const char* kind = "";  // "goroutine"
    std::string name;
    std::vector<bz_frame> frames;  // innermost first
    uint8_t stop = BZ_STOP_ROOT;
    uint8_t state = BZ_SLEEPING;
    std::string reason;  // in the runtime's words
    int64_t waited = 0;  // nanoseconds at least
    Labels request;      // as a sample's attributes
  };

  // Tasks that are alike, under the first one. Its name has the first few of theirs. They have one
  // endpoint, and it keeps what else their requests have in common.
  struct Group {
    Task task;
    int64_t count = 0;
  };

  // Ids are those of the process's own PID namespace.
  struct Thread {
    std::string name;  // if the kernel's is cut short
    std::string lock;  // "monitor of java.lang.Object"
    uint32_t lock_owner = 0;
  };

  // Finishes a walk of machine code on a copy of a stack.
  using Walker = std::function<void(const StackCopy&, bz_walk&, std::vector<bz_frame>&)>;
  Inspection(Walker walker, uint64_t dump_began);

  // Call it for each task, before reading it. False once there may be no more.
  bool Admit();
  void Add(Task task);

  const Walker walk;
  std::function<Labels(uint64_t)> request_of_goroutine;  // by the address of its g; may be null
  std::vector<Group> groups;
  std::map<uint32_t, Thread> threads;
  std::map<std::string, int64_t> omitted;    // as Profile::drops
  std::map<std::string, std::string> notes;  // each starts with "not "

 private:
  const uint64_t deadline_;
  int64_t admitted_ = 0;
  size_t frames_ = 0;
  absl::flat_hash_map<std::string, size_t> places_;  // in `groups`
};

}  // namespace brazier
