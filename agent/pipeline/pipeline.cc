// Three threads: the tracker never waits, the walker waits for files, and the namer for DWARF.
#include "agent/pipeline/pipeline.h"

#include <malloc.h>

#include <array>
#include <condition_variable>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/containers/tasks.h"
#include "agent/events/rights.h"
#include "agent/pipeline/conveyor.h"
#include "agent/pipeline/heap_accumulator.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/pipeline/resident_accumulator.h"
#include "agent/pipeline/tracker.h"
#include "agent/pipeline/waking.h"
#include "agent/processes/program_files.h"
#include "agent/sampling/fair_clock.h"
#include "base/doorbell.h"
#include "base/log.h"

namespace brazier {
namespace {

constexpr uint64_t kSmallestMemoryLimit = 32 << 20;
constexpr int64_t kFrequency = 99;

constexpr size_t kMaxPrepared = 128;
constexpr absl::Duration kPreparePatience = absl::Seconds(10);  // a slow board may need it

constexpr uint64_t kSweepNanoseconds = 900'000'000;
constexpr uint64_t kReadHeapsNanoseconds = 2'000'000'000;
constexpr int64_t kLeastContinuousWaitPeriod = BZ_LONG_WAIT_NANOSECONDS;

// A dump's threads that are on a CPU get this many turns to leave it, or to meet its clock.
constexpr int kDumpTurns = 4;
constexpr absl::Duration kDumpTurn = absl::Milliseconds(2);
constexpr int64_t kDumpFrequency = 999;

constexpr absl::Duration kTakePatience = absl::Milliseconds(200);

// An event is stamped a moment before it reaches its ring. After a wake-up the tracker pauses,
// which also lets a burst gather, and it leaves the newest events for the next turn.
constexpr absl::Duration kPause = absl::Milliseconds(2);
constexpr uint64_t kInFlightNanoseconds = 1'000'000;

// The rest of the limit is for the program itself, kernel names and the recordings.
struct Budget {
  explicit Budget(const PipelineOptions& options) {
    constexpr uint64_t kStep = 4 << 20;  // less than this comes out of the rest too
    const uint64_t for_cpus = options.sampler != SamplerChoice::kPerf ? BpfBytesForCpus() : 0;
    const uint64_t limit =
        options.memory_limit - std::min(options.memory_limit / 2, for_cpus / kStep * kStep);
    source = limit / 4;
    conveyor = {.walker = limit / 4, .namer = limit / 4, .queue = limit / 8};
  }
  size_t source;
  Conveyor::Budget conveyor;
};

absl::StatusOr<std::unique_ptr<SampleSource>> OpenSource(const PipelineOptions& options) {
  const SamplerChoice choice = options.sampler;
  const size_t budget = Budget(options).source;
  if (choice == SamplerChoice::kPerf) return OpenPerfSource(budget);
  absl::StatusOr<std::unique_ptr<SampleSource>> bpf =
      OpenBpfSource(budget, options.long_lived, options.bursts);
  if (bpf.ok() || choice == SamplerChoice::kBpf) return bpf;
  ASSIGN_OR_RETURN(std::unique_ptr<SampleSource> perf, OpenPerfSource(budget));
  LogInfo("using the perf sampler: %s", bpf.status().message());
  return perf;
}

absl::StatusOr<SamplingOptions> SamplingFor(const RecordingOptions& options) {
  if (options.max_stack < 1 || options.max_stack > BZ_MAX_FRAMES) {
    return absl::InvalidArgumentError(
        absl::StrCat("a stack may have 1 to ", BZ_MAX_FRAMES, " frames"));
  }
  if (options.period < 0 || options.frequency < 0) {
    return absl::InvalidArgumentError("the rate or period must be at least 1");
  }
  SamplingOptions sampling = {.selection = options.selection,
                              .period = options.period,
                              .max_depth = static_cast<uint16_t>(options.max_stack),
                              .continuous = options.continuous,
                              .allows = options.allows};
  ASSIGN_OR_RETURN(sampling.event, FindEvent(options.event));
  ASSIGN_OR_RETURN(sampling.event, ForSampling(std::move(sampling.event)));
  if (sampling.event.is_dump()) {
    sampling.period = FairPeriod(kDumpFrequency);
    return sampling;
  }
  if (sampling.event.is_memory()) {
    sampling.period = 1;  // these choose their own samples
    return sampling;
  }
  // The kernel would fire less often than that, and still give each sample that weight.
  constexpr int64_t kShortestTick = 10'000;
  if (sampling.event.is_clock() && sampling.period > 0 && sampling.period < kShortestTick) {
    return absl::InvalidArgumentError(absl::StrCat("for ", options.event,
                                                   ", -c is in nanoseconds and at least ",
                                                   kShortestTick, "; or use -F"));
  }
  if (sampling.period > 0) return sampling;
  if (options.frequency == 0 && sampling.event.has_hits()) {
    sampling.period = 1;
    return sampling;
  }

  const int64_t most = KernelSetting("perf_event_max_sample_rate").value_or(100'000);
  sampling.frequency = std::min(options.frequency > 0 ? options.frequency : kFrequency, most);
  if (options.frequency > most) {
    LogWarning("sampling at %d Hz, the limit in kernel.perf_event_max_sample_rate", most);
  }
  if (sampling.event.is_clock()) sampling.period = FairPeriod(std::exchange(sampling.frequency, 0));
  if (options.continuous && sampling.event.counts_waits())
    sampling.period = std::max(sampling.period, kLeastContinuousWaitPeriod);
  return sampling;
}

class RunningPipeline : public Pipeline {
 public:
  RunningPipeline(std::unique_ptr<SampleSource> source, const PipelineOptions& options)
      : source_(std::move(source)),
        conveyor_(source_->tables(), Budget(options).conveyor,
                  {options.debug_dirs, options.long_lived,
                   [this](uint64_t address) { return source_->KernelName(address); }},
                  options.attributes),
        tracker_(*source_, {[this](SampleInFlight sample) { Admit(std::move(sample)); },
                            [this](uint64_t serial) { conveyor_.Forget(serial); }}),
        thread_([this, command = options.command] { Track(command); }) {
    if (!options.command.empty()) Flush(kPreparePatience);
  }

  ~RunningPipeline() override {
    closing_ = true;
    wake_.Ring();
    thread_.join();
  }

  absl::StatusOr<std::unique_ptr<Recording>> Record(const RecordingOptions& options) override;

  void Prepare(const Selection& selection) override { ReadProcesses(selection); }

  void RenameFromDownloads(Profile& profile) override { conveyor_.Rename(profile); }

  absl::string_view sampler() const override { return source_->name(); }

 private:
  class RunningRecording;

  // A recording, for as long as the kernel may hold samples of it. A slot is taken by its
  // builder, and the kernel takes no sample before the slot has its sampling too.
  struct Slot {
    std::shared_ptr<ProfileBuilder> builder;
    std::shared_ptr<Sampling> sampling;

    bool is_continuous() const { return builder != nullptr && builder->options().continuous; }
    bool is_capture() const { return builder != nullptr && !builder->options().continuous; }
  };

  void ReadProcesses(const Selection& selection) {
    std::vector<int> pids = ListProcesses(selection);
    if (pids.size() > kMaxPrepared) return;
    for (const int pid : pids)
      WithImage(pid, [this](auto image, uint64_t now) { conveyor_.Prepare(image, now); });
    if (Flush(kPreparePatience)) return;
    LogInfo("the target's programs are still being read, so the first stacks may be incomplete");
  }

  // It is done by the next Flush.
  void Inspect(const Selection& selection, const std::shared_ptr<ProfileBuilder>& dump) {
    const std::vector<int> pids = ListProcesses(selection);
    if (pids.size() > kMaxPrepared) {
      return dump->Note("tasks and locks",
                        absl::StrCat("not read for over ", kMaxPrepared, " processes"));
    }
    for (const int pid : pids)
      WithImage(pid,
                [this, dump](auto image, uint64_t now) { conveyor_.Inspect(image, dump, now); });
  }

  // Waits until they are through.
  void AddRead(int pid, const std::shared_ptr<ProfileBuilder>& destination,
               std::vector<RawSample> samples) {
    WithImage(pid, [&, this](auto image, uint64_t now) {
      if (image->container == nullptr && destination->options().needs_container)
        return destination->Drop("pod unknown", std::ssize(samples));
      conveyor_.AddRead(image, destination, std::move(samples), now);
    });
    Flush();
  }

  // The tracker's thread calls `job` by the next Flush.
  using ImageJob = std::function<void(std::shared_ptr<const ProcessImage>, uint64_t now)>;
  void WithImage(int pid, ImageJob job) {
    const std::lock_guard lock(mutex_);
    jobs_.emplace_back(pid, std::move(job));
  }

  // Waits until `deadline` at the latest. True if something has only just happened.
  bool Rest(uint64_t deadline) {
    if (tracker_.has_urgent()) return true;
    const uint64_t now = MonotonicNow();
    const auto within = [&](uint64_t length) { deadline = std::min(deadline, now + length); };
    if (hurried_) within(kPollNanoseconds);
    if (!source_->gathers_changes()) {
      if (tracker_.has_changes()) within(kChangeNanoseconds);
    } else if (hurried_ || tracker_.is_loading()) {
      within(kChangeNanoseconds);
    } else if (tracker_.replaced_at() + kWaryNanoseconds > now && tracker_.replaced_at() != 0) {
      within(kWaryPollNanoseconds);
    }
    if (now >= deadline) return false;
    const absl::Duration timeout = absl::Milliseconds((deadline - now) / 1'000'000 + 1);
    return source_->Wait(wake_.fd(), timeout);
  }

  void Track(const std::vector<std::string>& command) {
    pthread_setname_np(pthread_self(), "brazier-track");
    for (const std::string& program : ProgramsOfCommand(command)) {
      conveyor_.Preload(FilesOfProgram(program), MonotonicNow());
    }
    uint64_t next_trim = MonotonicNow() + kTrimNanoseconds;
    while (!closing_) {
      const bool woken = Rest(next_trim);
      wake_.Clear();
      std::vector<std::shared_ptr<std::promise<void>>> flushes;
      std::vector<std::pair<int, ImageJob>> jobs;
      {
        const std::lock_guard lock(mutex_);
        jobs.swap(jobs_);
        flushes.swap(flushes_);
      }
      if (woken || !flushes.empty()) absl::SleepFor(kPause);
      const uint64_t now = MonotonicNow();
      tracker_.Advance(now - kInFlightNanoseconds);
      conveyor_.SendHurried();
      for (const auto& [pid, job] : jobs) job(tracker_.Image(pid), now);
      for (const auto& flush : flushes) conveyor_.Flush([flush] { flush->set_value(); });
      if (now < next_trim) continue;
      next_trim = now + kTrimNanoseconds;
      tracker_.Sweep();
      conveyor_.Tidy(now);
    }
  }

  void Admit(SampleInFlight sample) {
    std::unique_lock lock(mutex_);
    const Slot slot = slots_[sample.raw.recording % slots_.size()];
    lock.unlock();
    static const ContainerRef none;
    const ContainerRef& container = sample.raw.container != nullptr ? *sample.raw.container : none;
    if (slot.sampling == nullptr || !slot.sampling->Wants(*sample.image, container)) return;
    if (sample.raw.container == nullptr && slot.builder->options().needs_container) {
      return slot.builder->Drop("pod unknown", 1);
    }
    if (const auto& on_kill = slot.builder->options().on_kill;
        on_kill && sample.raw.about == BZ_ABOUT_KILL)
      on_kill(KillOf(sample));
    sample.destination = slot.builder;
    conveyor_.Add(std::move(sample));
  }

  // Waits until everything that has happened so far is through every stage. False if time ran out.
  bool Flush(absl::Duration patience = absl::InfiniteDuration()) {
    const auto flush = std::make_shared<std::promise<void>>();
    const std::future<void> done = flush->get_future();
    {
      const std::lock_guard lock(mutex_);
      flushes_.push_back(flush);
    }
    wake_.Ring();
    if (patience != absl::InfiniteDuration()) {
      return done.wait_for(absl::ToChronoMilliseconds(patience)) == std::future_status::ready;
    }
    done.wait();
    return true;
  }

  void SetSlot(uint32_t index, Slot slot) {
    const std::lock_guard lock(mutex_);
    std::swap(slots_[index], slot);
    hurried_ = std::ranges::any_of(slots_, &Slot::is_capture);
    wake_.Ring();
  }

  std::unique_ptr<SampleSource> source_;
  std::mutex mutex_;
  std::array<Slot, BZ_MAX_RECORDINGS> slots_;
  std::vector<std::shared_ptr<std::promise<void>>> flushes_;
  std::vector<std::pair<int, ImageJob>> jobs_;
  Doorbell wake_;
  std::atomic<bool> hurried_ = false;
  std::atomic<bool> closing_ = false;

  Conveyor conveyor_;
  Tracker tracker_;
  std::thread thread_;
};

class RunningPipeline::RunningRecording : public Recording {
 public:
  RunningRecording(RunningPipeline& pipeline, uint32_t index, Slot slot, bool waits,
                   HeapTracer* heaps)
      : pipeline_(pipeline), index_(index), waits_(waits), heaps_(heaps), slot_(std::move(slot)) {}
  ~RunningRecording() override { RunningRecording::Stop(); }

  absl::Status Start() {
    if (!waits_) slot_.builder->Begin();
    RETURN_IF_ERROR(slot_.sampling->Start());
    if (!waits_) return absl::OkStatus();
    slot_.builder->Begin();  // adding the hooks is slow
    if (Sweep(Sampling::Sweep::kFirst).needs_light)
      light_sweeper_ = std::jthread([this](const std::stop_token& stop) { SweepLightly(stop); });
    return absl::OkStatus();
  }

  // A dump is over once it has started.
  void Dump(const Selection& selection) {
    for (int turn = 1; Sweep(Sampling::Sweep::kLast).missed_running && turn < kDumpTurns; ++turn)
      absl::SleepFor(kDumpTurn);
    slot_.sampling->Stop();
    pipeline_.Inspect(selection, slot_.builder);
    Stop();
  }

  Profile Take() override {
    const std::lock_guard lock(mutex_);
    if (slot_.sampling != nullptr) {
      const bool sweep = waits_ && MonotonicNow() >= next_sweep_;
      if (sweep) Sweep(Sampling::Sweep::kRegular);
      if (heaps_ != nullptr && (slot_.is_continuous() || MonotonicNow() >= next_sweep_))
        ReadHeaps();
      if (sweep || (slot_.is_continuous() && heaps_ == nullptr)) pipeline_.Flush(kTakePatience);
    }
    Profile profile = slot_.builder->Take();
    profile.notes["sampler"] = std::string(pipeline_.sampler());
    if (slot_.sampling != nullptr) slot_.sampling->TakeDrops(last_drops_);
    profile.drops.merge(last_drops_);
    return profile;
  }

  void Stop() override {
    const std::lock_guard lock(mutex_);
    if (slot_.sampling == nullptr) return;
    // The first sweep takes the stacks, so that the second is quick and all waits end together.
    if (waits_) {
      Sweep(Sampling::Sweep::kRegular);
      Sweep(Sampling::Sweep::kLast);
      slot_.builder->End();  // taking the hooks away is slow
    }
    if (heaps_ != nullptr && !slot_.is_continuous()) ReadHeaps();
    slot_.sampling->Stop();
    if (!waits_) slot_.builder->End();
    pipeline_.Flush();
    slot_.sampling->TakeDrops(last_drops_);
    pipeline_.SetSlot(index_, {});
    slot_.sampling = nullptr;
  }

  absl::Status SetCgroups(const CgroupFilter& filter) override {
    const std::lock_guard lock(mutex_);
    return slot_.sampling != nullptr ? slot_.sampling->SetCgroups(filter) : absl::OkStatus();
  }

  int64_t samples() const override { return slot_.builder->samples(); }

 private:
  void ReadHeaps() {
    heaps_->ReadProfiles([this](int pid, std::vector<RawSample> samples) {
      pipeline_.AddRead(pid, slot_.builder, std::move(samples));
    });
    next_sweep_ = MonotonicNow() + kReadHeapsNanoseconds;
  }

  Sampling::Swept Sweep(Sampling::Sweep sweep) {
    WaitGuidance guidance = {.period = period_};
    if (sweep != Sampling::Sweep::kLight) {
      next_sweep_ = MonotonicNow() + kSweepNanoseconds;
      guidance = slot_.builder->Guide();
      period_ = guidance.period;
    }
    Sampling::Swept swept =
        slot_.sampling->SweepWaits(sweep, guidance, [this] { pipeline_.Flush(); });
    slot_.builder->AddSwept(swept.known);
    return swept;
  }

  void SweepLightly(const std::stop_token& stop) {
    std::condition_variable_any stopping;
    for (std::unique_lock lock(mutex_);; Sweep(Sampling::Sweep::kLight)) {
      const std::chrono::nanoseconds rest(std::max<int64_t>(period_, BZ_LONG_WAIT_NANOSECONDS));
      if (stopping.wait_for(lock, stop, rest, [this] { return slot_.sampling == nullptr; })) return;
    }
  }

  RunningPipeline& pipeline_;
  const uint32_t index_;
  const bool waits_;
  HeapTracer* const heaps_;  // the slot's sampling, or null
  uint64_t next_sweep_ = 0;
  int64_t period_ = 0;  // as the last guidance had it
  std::mutex mutex_;
  Slot slot_;
  std::map<std::string, int64_t> last_drops_;
  std::jthread light_sweeper_;
};

absl::StatusOr<std::unique_ptr<Recording>> RunningPipeline::Record(
    const RecordingOptions& options) {
  ASSIGN_OR_RETURN(SamplingOptions sampling, SamplingFor(options));
  const bool waits = sampling.event.counts_waits();
  const bool dumps = sampling.event.is_dump();
  const bool bytes = sampling.event.is_memory();
  const Series series = {.event = sampling.event.name,
                         .unit = bytes                                 ? "bytes"
                                 : sampling.event.is_clock() && !dumps ? "nanoseconds"
                                                                       : "count",
                         .period = dumps            ? 1
                                   : waits || bytes ? 0
                                                    : sampling.period,
                         .capture_id = options.capture_id};
  std::shared_ptr<HeapTracer> heaps;
  if (sampling.event.source == EventKind::Source::kHeap)
    heaps = std::make_shared<HeapTracer>(sampling);
  Slot slot = {std::make_shared<ProfileBuilder>(
      ProfileBuilder::Options{.series = series,
                              .max_stack = sampling.max_depth,
                              .max_bytes = options.max_bytes,
                              .continuous = options.continuous,
                              .needs_container = options.needs_container,
                              .hits = sampling.event.has_hits() && !bytes,
                              .allows = options.allows,
                              .on_kill = options.on_kill},
      heaps != nullptr ? MakeHeapAccumulator(sampling, heaps)
      : bytes          ? MakeResidentAccumulator(options.continuous)
                       : AccumulatorFor(sampling.event, options.continuous ? sampling.period : 0))};
  {
    const std::lock_guard lock(mutex_);
    while (sampling.recording < slots_.size() && slots_[sampling.recording].builder != nullptr) {
      ++sampling.recording;
    }
    if (sampling.recording == slots_.size()) {
      return absl::ResourceExhaustedError(absl::StrCat(slots_.size(), " recordings are running"));
    }
    slots_[sampling.recording] = slot;
    sampling.yields =
        (!options.continuous || bytes) && std::ranges::any_of(slots_, &Slot::is_continuous);
  }
  if (heaps != nullptr) {
    heaps->Open(*source_, sampling);
    slot.sampling = heaps;
  } else if (absl::StatusOr<std::unique_ptr<Sampling>> opened = source_->Open(sampling);
             opened.ok()) {
    slot.sampling = *std::move(opened);
  } else {
    SetSlot(sampling.recording, {});
    return opened.status();
  }
  SetSlot(sampling.recording, slot);
  auto recording = std::make_unique<RunningRecording>(*this, sampling.recording, std::move(slot),
                                                      waits, heaps.get());
  RETURN_IF_ERROR(recording->Start());
  if (dumps) recording->Dump(options.selection);
  // The perf sampler reports changes to processes only from here on.
  if (source_->tables() == nullptr && !options.continuous) ReadProcesses(options.selection);
  return recording;
}

}  // namespace

// Memory is allocated on one stage and freed on another, and an arena for each would keep it.
void Pipeline::PrepareHeap() { mallopt(M_ARENA_MAX, 1); }

absl::StatusOr<std::unique_ptr<Pipeline>> Pipeline::Start(const PipelineOptions& options) {
  if (options.memory_limit < kSmallestMemoryLimit) {
    return absl::InvalidArgumentError("the memory limit must be at least 32M");
  }
  PrepareHeap();
  ASSIGN_OR_RETURN(std::unique_ptr<SampleSource> source, OpenSource(options));
  return StartOn(std::move(source), options);
}

std::unique_ptr<Pipeline> Pipeline::StartOn(std::unique_ptr<SampleSource> source,
                                            const PipelineOptions& options) {
  return std::make_unique<RunningPipeline>(std::move(source), options);
}

}  // namespace brazier
