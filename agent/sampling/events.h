// What a sample source reports: samples, and the changes to processes that give them meaning.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "agent/bpf/shared.h"
#include "agent/cgroups/cgroup_path.h"
#include "agent/processes/procfs.h"
#include "agent/processes/whereabouts.h"
#include "agent/sampling/shared_stack.h"
#include "agent/unwind/host_walk.h"
#include "base/clock.h"
#include "profile/labels.h"

namespace brazier {

// A walk that user space is to finish.
struct UnfinishedWalk {
  bz_walk walk{};
  StackCopy stack;
  std::shared_ptr<const SharedStack> shared;  // if set, it stands for `stack` until the walk
};

struct RawSample {
  uint32_t recording = 0;
  int64_t weight = 0;
  std::string thread_name;                        // empty if the source does not know it
  std::shared_ptr<const ContainerRef> container;  // null if the source does not know it
  std::shared_ptr<const Labels> attributes;       // null for none
  std::vector<uint64_t> kernel;                   // innermost first, as are `frames`
  std::vector<bz_frame> frames;
  uint8_t stop = BZ_STOP_ROOT;
  bool urgent = true;  // its process should be read before it changes
  std::unique_ptr<UnfinishedWalk> unfinished;
  bz_identity identity{};  // the rest are from the BPF sampler only
  uint64_t as_of = 0;
  std::string request;  // as agent/bpf/request_reader.h copies it. The walker makes it `attributes`
  union {               // as in bz_sample
    bz_wait wait{};
    bz_touch touch;
    bz_block block;
    bz_kill kill;
  };
  uint8_t about = BZ_ABOUT_NOTHING;

  size_t bytes() const {
    return 2 * sizeof *this + kernel.size() * 8 + frames.size() * sizeof(bz_frame) +
           request.size() +
           (unfinished != nullptr ? sizeof *unfinished + unfinished->stack.bytes.size() : 0);
  }
};

// What user space tells the kernel before a sweep; see agent/bpf/known_waits.h.
struct WaitGuidance {
  std::vector<uint64_t> known, forgotten;  // keys
  int64_t period = 0;                      // 0 for the recording's
};

struct Forked {
  int parent_pid = 0;
  int parent_tid = 0;
};
struct Named {
  std::string name;
  bool by_exec = false;
  bool certain = true;  // an old kernel reports an exec and a main thread's new name alike
};
struct Exited {};
// The process will be sampled, so its files are worth opening.
struct EnteredRecording {
  Whereabouts where;
  bool familiar = false;  // its program has just run there, so those are still open
};
struct RecordsLost {};

struct Event {
  uint64_t time = 0;  // CLOCK_MONOTONIC
  int pid = 0;
  int tid = 0;
  std::variant<RawSample, MemoryArea, Forked, Named, Exited, EnteredRecording, RecordsLost> what;
};

}  // namespace brazier
