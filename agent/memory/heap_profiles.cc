#include "agent/memory/heap_profiles.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "agent/runtimes/table.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kMaxFrames = 500'000;                   // of one reading of a process
constexpr size_t kFramesForSample = 16;                  // what the rest of a sample weighs
constexpr uint64_t kLongestNanoseconds = 2'000'000'000;  // for all processes
constexpr int kRestsAfterFailure = 10;
constexpr size_t kMaxGaps = 16;

bool KeepsProfile(int pid) {
  absl::StatusOr<UniqueFd> program = OpenFile(ProcPath(pid, "exe"), O_RDONLY);
  const absl::StatusOr<ElfFile> file =
      program.ok() ? ElfFile::Open(*std::move(program)) : program.status();
  return file.ok() && std::ranges::any_of(Runtimes(), [&](const Runtime& runtime) {
           return runtime.keeps_heap_profile != nullptr && runtime.keeps_heap_profile(*file);
         });
}

}  // namespace

absl::Status HeapProfiles::Read(Process& process, std::vector<RawSample>& samples) const {
  const bool remembers = options_.allocated || !options_.continuous;
  absl::flat_hash_map<uint64_t, int64_t> bytes;
  size_t frames = 0;
  RETURN_IF_ERROR(process.heap->profiled()->ReadProfile([&](const HeapRecord& record) {
    const auto known = process.bytes.find(record.key);
    const int64_t before = known != process.bytes.end() ? known->second : 0;
    // The runtime moves its counts on as we read, so a total may seem to fall.
    const int64_t now = options_.allocated ? std::max(record.allocated, before) : record.in_use;
    if (remembers && now != 0) bytes[record.key] = now;
    if (now == before || process.needs_baseline ||
        (frames += record.stack.size() + kFramesForSample) > kMaxFrames)
      return;
    RawSample& sample = samples.emplace_back(
        RawSample{.weight = now - before,
                  .stop = static_cast<uint8_t>(record.whole ? BZ_STOP_ROOT : BZ_STOP_TOO_DEEP),
                  .as_of = UINT64_MAX,
                  .about = BZ_ABOUT_RECORD});
    sample.block = {.id = static_cast<uint64_t>(record.sample)};
    for (const uint64_t address : record.stack) sample.frames.push_back({.first = address});
  }));
  if (frames > kMaxFrames) return absl::DataLossError("its heap profile is too large");
  process.bytes = std::move(bytes);
  process.needs_baseline = false;
  return absl::OkStatus();
}

void HeapProfiles::Read(std::vector<int> pids, const Visitor& visit) {
  std::erase_if(processes_,
                [&](const auto& entry) { return !std::ranges::binary_search(pids, entry.first); });
  // One that a capture finds later has started during it.
  if (options_.from_first && (std::exchange(first_, false) || options_.continuous)) {
    for (const int pid : pids) processes_.try_emplace(pid, Process{.needs_baseline = true});
  }
  const uint64_t deadline = MonotonicNow() + kLongestNanoseconds;
  std::ranges::rotate(pids, std::ranges::lower_bound(pids, std::exchange(next_pid_, 0)));
  for (const int pid : pids) {
    if (MonotonicNow() > deadline) {
      next_pid_ = pid;
      return AddGap("some heaps (reading them all takes too long)");
    }
    Process& process = processes_[pid];
    absl::Status status;
    if (const ProgramKey program = ProgramOf(pid); program != process.program) {
      process = {.program = program,
                 .needs_baseline = process.needs_baseline && process.program == ProgramKey()};
      auto heap = KeepsProfile(pid) ? ProcessHeap::Open(pid, ProcessHeap::Purpose::kProfiles)
                                    : std::unique_ptr<ProcessHeap>();
      status = heap.status();
      if (heap.ok() && *heap != nullptr && (*heap)->profiled()) process.heap = *std::move(heap);
    }
    if (process.rests > 0 && process.rests-- > 0) continue;
    std::vector<RawSample> samples;
    if (process.heap != nullptr) status = Read(process, samples);
    if (absl::IsDataLoss(status)) process.rests = kRestsAfterFailure;
    if (absl::IsUnavailable(status) || absl::IsNotFound(status)) {
      process = {.needs_baseline = options_.from_first};  // it is starting or ending
    } else if (!status.ok()) {
      AddGap(absl::StrCat("the heap of ", ReadComm(pid), " (", status.message(), ")"));
    }
    any_ |= status.ok() && process.heap != nullptr;
    if (status.ok() && !samples.empty()) visit(pid, std::move(samples));
  }
}

void HeapProfiles::AddGap(const std::string& gap) {
  if (gaps.size() < kMaxGaps && gaps.insert(gap).second && options_.continuous &&
      !options_.allocated)
    LogInfo("going on without %s", Printable(gap));
}

}  // namespace brazier
