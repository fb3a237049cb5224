#include "agent/memory/heap_profiles.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "agent/runtimes/table.h"
#include "base/file.h"

namespace brazier {
namespace {

constexpr size_t kMaxFrames = 500'000;  // of one reading of a process
constexpr size_t kMaxGaps = 8;

bool KeepsProfile(int pid) {
  absl::StatusOr<UniqueFd> program = OpenFile(ProcPath(pid, "exe"), O_RDONLY);
  const absl::StatusOr<ElfFile> file =
      program.ok() ? ElfFile::Open(*std::move(program)) : program.status();
  return file.ok() && std::ranges::any_of(Runtimes(), [&](const Runtime& runtime) {
           return runtime.keeps_heap_profile != nullptr && runtime.keeps_heap_profile(*file);
         });
}

}  // namespace

absl::Status HeapProfiles::Read(Process& process, bool baseline,
                                std::vector<RawSample>& samples) const {
  const bool remembers = options_.allocated || !options_.continuous;
  std::vector<std::pair<uint64_t, int64_t>> changed;
  size_t frames = 0;
  RETURN_IF_ERROR(process.heap->profiled()->ReadProfile([&](const HeapRecord& record) {
    const int64_t now = options_.allocated ? record.allocated : record.in_use;
    const auto known = process.bytes.find(record.key);
    const int64_t change = now - (known != process.bytes.end() ? known->second : 0);
    // The runtime moves its counts on as we read, so a total may seem to fall.
    if (change == 0 || (options_.allocated && change < 0)) return;
    if (remembers) changed.emplace_back(record.key, now);
    if (baseline || (frames += record.stack.size()) > kMaxFrames) return;
    RawSample& sample = samples.emplace_back(
        RawSample{.weight = change,
                  .stop = static_cast<uint8_t>(record.whole ? BZ_STOP_ROOT : BZ_STOP_TOO_DEEP),
                  .as_of = UINT64_MAX,
                  .about = BZ_ABOUT_RECORD});
    sample.block = {.id = static_cast<uint64_t>(record.sample)};
    for (const uint64_t address : record.stack) sample.frames.push_back({.first = address});
  }));
  if (frames > kMaxFrames) return absl::ResourceExhaustedError("its heap profile is too large");
  for (const auto& [key, bytes] : changed) process.bytes[key] = bytes;
  return absl::OkStatus();
}

void HeapProfiles::Read(const std::vector<int>& pids, const Visitor& visit) {
  std::erase_if(processes_,
                [&](const auto& entry) { return !std::ranges::binary_search(pids, entry.first); });
  const bool first = std::exchange(first_, false);
  for (const int pid : pids) {
    Process& process = processes_[pid];
    const ProgramKey program = ProgramOf(pid);
    const bool fresh = program != process.program;
    absl::Status status;
    if (fresh) {
      process = {program};
      auto heap = KeepsProfile(pid) ? ProcessHeap::Open(pid, ProcessHeap::Purpose::kProfiles)
                                    : std::unique_ptr<ProcessHeap>();
      status = heap.status();
      if (heap.ok() && *heap != nullptr && (*heap)->profiled()) process.heap = *std::move(heap);
    }
    std::vector<RawSample> samples;
    if (process.heap != nullptr)
      status =
          Read(process, fresh && options_.from_first && (first || options_.continuous), samples);
    if (absl::IsUnavailable(status) || absl::IsNotFound(status)) {
      process = {};  // it is starting or ending
    } else if (!status.ok() && gaps.size() < kMaxGaps) {
      gaps.insert(absl::StrCat("the heap of ", ReadComm(pid), " (", status.message(), ")"));
    }
    any_ |= status.ok() && process.heap != nullptr;
    if (status.ok() && !samples.empty()) visit(pid, std::move(samples));
  }
}

}  // namespace brazier
