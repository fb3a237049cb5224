#include "agent/runtimes/beam/processes.h"

#include <bit>

#include "absl/strings/str_cat.h"

namespace brazier {
namespace {

constexpr uint32_t kOnScheduler = BZ_BEAM_RUNNING | BZ_BEAM_RUNNING_SYSTEM | BZ_BEAM_RUNNING_DIRTY |
                                  BZ_BEAM_RUNNING_DIRTY_SYSTEM | BZ_BEAM_IN_GC;
constexpr int kMostTries = 3;

// A process that has been run has more reductions, or after a collection, another stack.
struct Moment {
  uint64_t id, stop, resume, reductions;
  uint32_t state;

  bool operator==(const Moment&) const = default;
};

Moment MomentOf(RemoteMemory& memory, const BeamVm& vm, uint64_t process) {
  memory.Forget();
  return {memory.Get(process), memory.Get(process + BZ_BEAM_PROCESS_STOP),
          memory.Get(process + vm.resume), memory.Get(process + vm.reductions),
          memory.Get<uint32_t>(process + vm.settings.state)};
}

// As erts_ptab_id2data. From OTP 26 an id has the slot itself, and eight slots fill a cache line.
std::string PidOf(const BeamVm& vm, uint64_t id) {
  if (vm.release < 26) return absl::StrCat("<0.", id >> 4 & 0x7fff, ".", id >> 19 & 0x1fff, ">");
  const uint64_t most = vm.most_processes, slot = (id >> 4) % most;
  const uint64_t data = (id >> 4) - slot + slot / 8 + slot % 8 * (most / 8);
  return absl::StrCat("<0.", data % (1 << 28), ".", data >> 28, ">");
}

std::string NameOf(RemoteMemory& memory, const BeamVm& vm, uint64_t process, uint64_t id) {
  const uint64_t entry = memory.Get(process + (vm.release < 27 ? 48 : 32));  // a RegProc
  const std::string name = entry != 0 && memory.Get(entry + 16) == process
                               ? vm.Atom(memory, memory.Get(entry + 32) >> BZ_BEAM_ATOM_BITS)
                               : "";
  return absl::StrCat(PidOf(vm, id), name.empty() ? "" : " ", name);
}

void Add(RemoteMemory& memory, const BeamVm& vm, BeamStacks& stacks, uint64_t process,
         Inspection& inspection) {
  constexpr uint64_t kPidTag = 3;
  Moment before = MomentOf(memory, vm, process);
  const uint64_t id = before.id;
  Inspection::Task task = {"process", NameOf(memory, vm, process, id)};
  for (int tries = 0; tries < kMostTries; ++tries) {
    if (id % 16 != kPidTag || before.id != id || (before.state & BZ_BEAM_EXITING) != 0) return;
    const bool is_off = (before.state & kOnScheduler) == 0;
    if (is_off) task.frames = stacks.OfWaitingProcess(process);
    const Moment after = MomentOf(memory, vm, process);
    if (std::exchange(before, after) != after || !is_off) continue;
    task.stop = stacks.Prove(task.frames, /*late=*/true);
    if ((after.state & BZ_BEAM_SUSPENDED) != 0) {
      task.reason = "suspended";
    } else if ((after.state & BZ_BEAM_ACTIVE) != 0) {
      task.state = BZ_READY;
    } else {
      task.reason = "receive";
    }
    return inspection.Add(std::move(task));
  }
  inspection.Add({task.kind, task.name, {}, BZ_STOP_RUNNING, BZ_RUNNING});
}

}  // namespace

void ListBeamProcesses(ProcessHandle& process, const BeamVm& vm, BeamStacks& stacks,
                       Inspection& inspection) {
  // The table has 8 MiB by default, and its slots are in the order of their pids in each column.
  constexpr uint64_t kMostSlots = 1 << 24;
  const uint64_t slots = std::min<uint64_t>(vm.most_processes, kMostSlots);
  std::vector<uint64_t> piece(std::min<uint64_t>(slots, 8192));
  int64_t omitted = 0;
  for (uint64_t done = 0; done < slots; done += piece.size()) {
    if (!process.Read(vm.processes + 8 * done, piece.data(), 8 * piece.size())) break;
    for (const uint64_t each : piece) {
      if (each == 0) continue;
      if (omitted == 0 && inspection.Admit()) {
        Add(process.memory(), vm, stacks, each, inspection);
      } else {
        ++omitted;
      }
    }
  }
  if (omitted > 0) inspection.omitted["Erlang processes over the limit"] += omitted;
  if (slots < vm.most_processes)
    inspection.notes["Erlang processes"] = "not all listed: the VM's table is too large";
}

}  // namespace brazier
