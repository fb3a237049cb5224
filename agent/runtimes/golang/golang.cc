// Go's own scheduler. Its machine code is walked and named by its table (agent/elf/go_table.h).
#include <elf.h>

#include "agent/elf/go_table.h"
#include "agent/runtimes/golang/goroutines.h"
#include "agent/runtimes/golang/heap_profile.h"
#include "agent/runtimes/runtime.h"

namespace brazier {
namespace {

using enum WaitReason;

// A goroutine that waits leaves its thread, which then looks for another.
constexpr WaitRule kWaitRules[] = {
    // A thread that the collector has stopped stays so until there is work for it.
    {kWork,
     "runtime.stopm|runtime.stoplockedm|runtime.sysmon|runtime.templateThread|runtime.timerproc|"
     "runtime.sigsleep|os/signal.signal_recv"},
    {kWork, "runtime.findRunnable|runtime.findrunnable;runtime.netpoll"},

    // For goroutines.
    {kWork,
     "runtime.forcegchelper|runtime.bgsweep|runtime.bgscavenge|runtime.gcBgMarkWorker|"
     "runtime.ensureSigM*|runtime.updateMaxProcsGoroutine|runtime.runfinq|runtime.runFinalizers|"
     "runtime.(\\*cleanupQueue).dequeue|runtime.(\\*scavengerState).park;"
     "runtime.gopark*|runtime.selectgo|runtime.chanrecv*"},
    {kWork, "internal/poll.(\\*FD).Accept|net/http.(\\*connReader).backgroundRead"},
    {kWork, "net/http.(\\*conn).serve|net/http.(\\*persistConn).readLoop;bufio.(\\*Reader).Peek"},
    {kWork, "net/http.(\\*persistConn).writeLoop;runtime.selectgo"},
    {kGc, "runtime.gcParkAssist"},
    {kLock, "runtime.semacquire1|sync.runtime_notifyListWait"},
    {kTimer, "time.Sleep"},
    {kNetwork, "net.(\\*netFD).*"},
    {kNetwork, "net/http.(\\*persistConn).roundTrip;runtime.selectgo"},
};

class GoProcess : public RuntimeProcess {
 public:
  GoProcess(const RuntimeSite& site, GoProgram program) : RuntimeProcess(site), program_(program) {
    program_.bias = site.bias;
    program_.data += site.bias;
    program_.zeroed += site.bias;
  }

  bool Refresh(const ProcessImage&) override { return false; }
  SharedNames Name(const bz_frame&) override { return nullptr; }
  void Inspect(Inspection& inspection) override { ListGoroutines(process_, program_, inspection); }
  std::unique_ptr<Heap> OpenHeap(const ElfFile& file) override {
    return OpenGoHeap(process_, program_, file);
  }

 private:
  GoProgram program_;
};

struct GoBuild : RuntimeBinary {
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override {
    return std::make_unique<GoProcess>(site, program);
  }

  GoProgram program;
};

bool Matches(const Mapping& mapping) {
  return mapping.file != nullptr && mapping.file->elf && IsGo(*mapping.file->elf);
}

LoadedRuntime Load(const ElfFile* elf) {
  if (elf == nullptr) return absl::NotFoundError("not a file");
  const auto build = std::make_shared<GoBuild>();
  GoProgram& program = build->program;
  program.release = GoRelease(*elf);
  for (const ElfSegment& segment : elf->segments()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_W) == 0 ||
        segment.memory_size <= segment.file_size)
      continue;
    program.data = segment.address;
    program.data_bytes = segment.file_size;
    program.zeroed = segment.address + segment.file_size;
    program.zeroed_bytes = segment.memory_size - segment.file_size;
  }
  return build;
}

}  // namespace

BRAZIER_RUNTIME(golang) {
  return {.name = "Go",
          .only_inspected = true,
          .keeps_heap_profile = IsGo,
          .matches = Matches,
          .load = Load,
          .wait_rules = kWaitRules};
}

}  // namespace brazier
