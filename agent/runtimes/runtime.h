// A language runtime as a plug-in. It has three lifetimes: a Runtime finds it in a mapping, a
// RuntimeBinary is what one build says of itself, and a RuntimeProcess follows one process. One
// thread calls all of it. A runtime only ever reads the process, and must survive any garbage
// there.
//
// For each sample, a RuntimeProcess is called in this order:
//
//   Refresh
//   BeginWalk, then Step for each of its frames   only if the kernel has left those to the host
//   Review
//   PlaceHeapFrames                               only if Runtime::frames_on_heap
//   Name, for each of its frames
//
// Whatever it remembers goes in tables of ProcessHandle::cache, which may lose entries between
// samples.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "agent/bpf/code.h"
#include "agent/bpf/shared.h"
#include "agent/processes/process_image.h"
#include "agent/runtimes/heap.h"
#include "agent/runtimes/inspection.h"
#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/process_handle.h"
#include "agent/runtimes/runtime_facts.h"
#include "agent/runtimes/wait_rule.h"
#include "agent/unwind/host_walk.h"
#include "base/status.h"

namespace brazier {

// What a runtime's stepper needs to know of one process.
struct RuntimeLayout {
  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
    uint8_t part = 0;  // for a stepper that has several kinds of code
    // Set if the stepper only calls bz_step_by_search, with these. The kernel's native stepper then
    // does that itself, since a stack may have more such frames than a walk has tail calls.
    uint64_t callers = 0;
    uint32_t callers_size = 0;
    bool operator==(const Range&) const = default;
  };

  // The stepper takes the frames whose code is here, whatever is mapped.
  std::vector<Range> ranges;

  // The kernel's stepper is given these as each sample begins; see agent/bpf/runtime.h.
  using Settings = std::array<uint32_t, BZ_UNIT_WORDS>;
  Settings settings{};

  void Set(const auto& own) {
    static_assert(sizeof own <= sizeof settings);
    memcpy(settings.data(), &own, sizeof own);
  }

  // Set if the runtime has a collector that works for a blocked thread.
  std::optional<Settings> stand_in;  // holds a bz_stand_in

  bool operator==(const RuntimeLayout&) const = default;
};

// Where a runtime has been found.
struct RuntimeSite {
  ProcessHandle& process;
  uint64_t bias = 0;  // an address in the runtime's file as it is loaded, less its ELF address
  uint8_t kind = 0;   // of its frames on the stack
};

class RuntimeProcess {
 public:
  explicit RuntimeProcess(const RuntimeSite& site) : process_(site.process), kind_(site.kind) {}
  virtual ~RuntimeProcess() = default;

  // It must be cheap once the runtime has started up. True if `layout`, `status` or `facts` has
  // changed.
  virtual bool Refresh(const ProcessImage& image) = 0;

  // The host's build of the stepper, for code in `layout.ranges`.
  virtual void BeginWalk(bz_env&) {}
  virtual void Step(bz_env&, bz_walk& walk) { walk.stop = BZ_STOP_UNKNOWN_RUNTIME; }

  // Whether a native frame is larger than a copy of the stack, and has the same callers for as long
  // as its thread lives. The host then reads those from the process.
  virtual bool HasLastingCallers(const bz_walk& /*frame*/) const { return false; }

  // Given a finished walk, innermost frame first. It may cut that short. Of the frames that Step
  // has pushed, it must blank those for which it has no proof (see ProcessHandle).
  virtual void Review(std::vector<bz_frame>& /*frames*/, uint8_t& /*stop*/) {}

  // Merges what the kernel has taken from the heap into `frames`; see placement.h. `heap` is empty
  // if the kernel took none, and may be changed.
  virtual void PlaceHeapFrames(std::vector<bz_frame>& /*heap*/, std::vector<bz_frame>& /*frames*/,
                               uint8_t& /*stop*/) {}

  // Names a frame of its own or, if it has no stepper, a native frame in anonymous memory. Null if
  // it does not know for sure.
  virtual SharedNames Name(const bz_frame& frame) = 0;

  // Visits all the code that it has generated so far, for a perf map. False if it cannot tell.
  using CodeVisitor = std::function<void(uint64_t start, uint64_t size, const std::string& name)>;
  virtual bool ListCode(const CodeVisitor&) { return false; }

  // For a dump, after Refresh. Frames that it adds are given to Name.
  virtual void Inspect(Inspection&) {}

  // For a profile of memory, after Refresh, on a process of its own. The result may refer to this
  // object and to `file`, the runtime's. Null if it cannot say anything of its heap.
  virtual std::unique_ptr<Heap> OpenHeap(const ElfFile& /*file*/) { return nullptr; }

  RuntimeLayout layout;
  RuntimeFacts facts;

  // Why it cannot walk this process: Unavailable while the runtime is starting, PermissionDenied if
  // its memory cannot be read, and anything else if it is not supported. The summary and `doctor`
  // show the message, and stacks that end early are marked.
  absl::Status status;

 protected:
  ProcessHandle& process_;
  const uint8_t kind_;
};

// Shared by the processes that run one build of a runtime.
class RuntimeBinary {
 public:
  virtual ~RuntimeBinary() = default;

  // The result may refer to this object.
  virtual std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const = 0;
};

using LoadedRuntime = absl::StatusOr<std::shared_ptr<RuntimeBinary>>;

struct Runtime {
  const char* name;

  // Its stepper's programs. Null if it only names frames.
  BpfCode (*bpf_code)() = nullptr;

  // Its interpreter is ordinary machine code, so a native walk gets through and misses its frames.
  bool hides_frames = false;

  // It has frames that are not on the stack. It may have `ranges` too.
  bool frames_on_heap = false;

  // Its code is walked and named like any other, so it is not looked for in samples.
  bool only_inspected = false;

  // Whether a program keeps a heap profile of its own (Heap::keeps_profile), if any does.
  bool (*keeps_heap_profile)(const ElfFile& elf) = nullptr;

  // Whether a mapping may be this runtime, by its file's content or, failing that, its name. It is
  // quick, and any thread may ask.
  bool (*matches)(const Mapping& mapping);

  // Whether a mapping is its interpreter and nothing else, if it can tell. The lines and inlining
  // of that say nothing of the user's program, and are costly to read after link-time optimisation.
  bool (*is_interpreter)(const Mapping& mapping) = nullptr;

  // `elf` is null for an anonymous mapping. NotFound means that it is not this runtime after all.
  // Any other error says why this build is not supported.
  LoadedRuntime (*load)(const ElfFile* elf);

  absl::Span<const WaitRule> wait_rules;

  uint8_t stepper = BZ_STEPPER_NATIVE;  // the table numbers those with `bpf_code`
};

// Begins the one function by which the table knows the runtime in a folder.
#define BRAZIER_RUNTIME(folder) Runtime Runtime_##folder()

}  // namespace brazier
