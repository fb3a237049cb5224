// The BPF sampler: samples come through one ring, and changes to processes through a perf ring
// on each CPU.
#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/epoll.h>

#include <bit>

#include "agent/sampling/bpf/bpf_records.h"
#include "agent/sampling/bpf/bpf_sampling.h"
#include "agent/sampling/bpf/kernel_tables.h"
#include "agent/sampling/perf/perf_records.h"
#include "agent/sampling/perf/perf_ring.h"
#include "agent/sampling/sample_source.h"
#include "base/file.h"
#include "base/log.h"

namespace brazier {
namespace {

constexpr size_t kAllProcessRingsBytes = 8 << 20;
constexpr size_t kSmallestProcessRing = 16 << 10;

// However busy the machine is with forks and mappings, they wake us no more often than this.
constexpr int kProcessRestMilliseconds = 10;

// The scratch spaces, and the states of all steppers for timers.
constexpr size_t kMapBytesForCpu = 124 << 10;

size_t ProcessRingBytes() {
  const size_t share = std::bit_floor(kAllProcessRingsBytes / OnlineCpus().size());
  return std::clamp<size_t>(share, 32 << 10, 256 << 10);
}

class BpfSource : public SampleSource {
 public:
  BpfSource(std::unique_ptr<Steppers> steppers, size_t table_budget, bool gathers_changes)
      : gathers_changes_(gathers_changes),
        steppers_(std::move(steppers)),
        tables_(*steppers_, table_budget),
        reader_(*steppers_),
        records_(steppers_->shared().map("records")),
        process_rings_([this](int cpu) { return OpenProcessRing(cpu); }) {}

  ~BpfSource() override { ring_buffer__free(ring_); }

  absl::Status OpenRings() {
    const auto read = [](void* self, void* data, size_t size) {
      auto& source = *static_cast<BpfSource*>(self);
      source.reader_.Read({static_cast<const char*>(data), size}, *source.draining_to_);
      // A flood must not hold us here for ever. An error only ends this turn.
      return (source.drained_bytes_ += size) > kMaxDrainBytes ? -EAGAIN : 0;
    };
    ring_ = ring_buffer__new(records_, read, this, nullptr);
    if (ring_ == nullptr) return ErrnoError("cannot map the BPF ring");
    // By its edges, since the ring of a large machine is never empty, and only wake-ups count.
    epoll_event woken = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(ring_wakeups_.get(), EPOLL_CTL_ADD, records_, &woken) != 0) {
      return ErrnoError("cannot watch the BPF ring");
    }
    return process_rings_.Follow(OnlineCpus());
  }

  absl::string_view name() const override { return "bpf"; }

  absl::StatusOr<std::unique_ptr<Sampling>> Open(const SamplingOptions& options) override {
    ASSIGN_OR_RETURN(std::unique_ptr<BpfSampling> sampling, BpfSampling::Load(*steppers_, options));
    const std::lock_guard lock(mutex_);
    samplings_.push_back(sampling->events());
    return sampling;
  }

  bool Wait(int wake, absl::Duration timeout) override {
    pollfd fds[] = {{wake, POLLIN}, {ring_wakeups_.get(), POLLIN}, {epoll_.get(), POLLIN}};
    const auto await = [&](nfds_t count, int milliseconds) {
      const bool woken = poll(fds, count, milliseconds) != 0;
      if (epoll_event edge; fds[1].revents != 0) epoll_wait(fds[1].fd, &edge, 1, 0);
      return woken;
    };
    const int milliseconds = static_cast<int>(absl::ToInt64Milliseconds(timeout));
    if (std::exchange(woke_for_processes_, false)) {
      const int rest = std::min(milliseconds, kProcessRestMilliseconds);
      if (await(2, rest)) return true;
      if (rest == milliseconds) return false;
    }
    if (!await(3, milliseconds)) return false;
    if (fds[0].revents != 0 || fds[1].revents != 0) return true;
    woke_for_processes_ = !gathers_changes_;  // a ring that is a quarter full cannot wait
    return true;
  }

  bool gathers_changes() const override { return gathers_changes_; }

  void Drain(std::vector<Event>& events) override {
    draining_to_ = &events;
    drained_bytes_ = 0;
    ring_buffer__consume(ring_);
    reader_.Trim(MonotonicNow());
    for (auto& [cpu, ring] : process_rings_.values()) {
      ring->Drain([&](const perf_event_header& header, absl::string_view body) {
        if (auto event = DecodeProcessRecord(header, body)) events.push_back(*std::move(event));
      });
    }
  }

  void FollowCpus() override {
    const std::vector<int> online = OnlineCpus();
    absl::Status status = process_rings_.Follow(online);
    const std::lock_guard lock(mutex_);
    std::erase_if(samplings_, [&](const std::shared_ptr<BpfSampling::Events>& events) {
      const std::lock_guard events_lock(events->mutex);
      if (events->per_cpu) status.Update(events->per_cpu->Follow(online));
      return events->stopped;
    });
    if (!status.ok()) LogDebug("following CPUs: %s", status.message());
  }

  KernelTables* tables() override { return &tables_; }

  std::string KernelName(uint64_t address) override { return steppers_->KernelName(address); }

 private:
  static constexpr size_t kMaxDrainBytes = 16 << 20;

  absl::StatusOr<std::unique_ptr<PerfRing>> OpenProcessRing(int cpu) {
    perf_event_attr attr = DummyEventAttr();
    AskForProcessRecords(attr);
    // A ring's watermark is fixed before its size is known to be allowed.
    for (size_t bytes = ProcessRingBytes();; bytes /= 2) {
      if (gathers_changes_) attr.wakeup_watermark = bytes / 4;
      ASSIGN_OR_RETURN(UniqueFd event, OpenPerfEvent(attr, {}, cpu));
      auto ring = PerfRing::Map(std::move(event), bytes, bytes, epoll_.get());
      if (!absl::IsResourceExhausted(ring.status()) || bytes <= kSmallestProcessRing) return ring;
    }
  }

  const bool gathers_changes_;
  std::unique_ptr<Steppers> steppers_;
  KernelTables tables_;
  BpfRecordReader reader_;
  const int records_;
  ring_buffer* ring_ = nullptr;
  std::vector<Event>* draining_to_ = nullptr;
  size_t drained_bytes_ = 0;
  UniqueFd ring_wakeups_{epoll_create1(EPOLL_CLOEXEC)};
  UniqueFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  PerCpu<std::unique_ptr<PerfRing>> process_rings_;
  bool woke_for_processes_ = false;
  std::mutex mutex_;
  std::vector<std::shared_ptr<BpfSampling::Events>> samplings_;
};

}  // namespace

uint64_t BpfBytesForCpus() {
  // A per-CPU map has room for every CPU that could ever be plugged in.
  const size_t online = OnlineCpus().size();
  const size_t possible = std::max(
      online, ParseCpuList(ReadFile("/sys/devices/system/cpu/possible").value_or("")).size());
  return possible * kMapBytesForCpu + online * ProcessRingBytes();
}

absl::StatusOr<std::unique_ptr<SampleSource>> OpenBpfSource(size_t budget, bool gathers_changes,
                                                            bool bursts) {
  // Stack copies are what fill the ring, and every CPU may send one at once. A burst sends 4 MiB in
  // less time than the tracker may have to wait for a CPU.
  constexpr size_t kLargest = 16 << 20;
  const size_t wanted = std::clamp<size_t>(OnlineCpus().size() << 18, 4 << 20, kLargest);
  const size_t ring_bytes =
      std::bit_floor(bursts ? std::min(kLargest, budget / 2) : std::min(wanted, budget / 3));
  ASSIGN_OR_RETURN(std::unique_ptr<Steppers> steppers, Steppers::Load(ring_bytes));
  auto source =
      std::make_unique<BpfSource>(std::move(steppers), budget - ring_bytes, gathers_changes);
  RETURN_IF_ERROR(source->OpenRings());
  return source;
}

}  // namespace brazier
