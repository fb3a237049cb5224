#include "agent/pipeline/wait_accumulator.h"

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "agent/events/perf_event.h"
#include "agent/waits/classifier.h"
#include "agent/waits/pace.h"
#include "agent/waits/peers.h"
#include "agent/waits/release.h"

namespace brazier {
namespace {

constexpr size_t kMaxKnown = 32768;

// In sweeps without a use. The kernel is told first, since it may still have time for the key.
constexpr int kForgetAtAge = 6;
constexpr int kEraseAtAge = 8;

// A quarter of what the profile of a busy CPU takes, and a wait's stack costs more.
constexpr double kStacksASecondForCpu = 5;

// Only then does a site stand for one stack. A runtime parks a thread on one futex whatever it
// waits for, and its frames may be on the heap.
bool IsAllNative(const SampleInFlight& sample, absl::Span<const SharedNames> stack) {
  return sample.raw.stop == BZ_STOP_ROOT &&
         (sample.facts == nullptr || !sample.facts->frames_on_heap) &&
         std::ranges::all_of(CodeNamesOf(stack), [](const CodeName& code) {
           return code.kind == FrameKind::kNative || code.kind == FrameKind::kKernel;
         });
}

// If so, the next wait at the site may be for a request, even if this one is for none. Go's
// scheduler runs on no goroutine, and has most of a Go program's waits.
bool MayHaveRequests(const SampleInFlight& sample, absl::Span<const SharedNames> stack) {
  return sample.publication != nullptr && sample.publication->has_requests &&
         std::ranges::none_of(CodeNamesOf(stack), [](const CodeName& code) {
           return code.name == "runtime.schedule" || code.name == "runtime.sysmon";
         });
}

class Waits : public Accumulator {
 public:
  explicit Waits(int64_t adapting_period) {
    if (adapting_period == 0) return;
    pace_.emplace(adapting_period, kStacksASecondForCpu * static_cast<double>(OnlineCpus().size()));
  }

  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink sink) override {
    const RawSample& raw = sample.raw;
    const bz_wait& wait = raw.wait;
    if (wait.part == BZ_NO_WAIT) return sink({stack, raw.stop, raw.weight});
    if (wait.part == BZ_WAIT_MIDDLE || wait.part == BZ_WAIT_LAST) return Continue(sample, sink);
    // A sweep's stacks do not depend on the period.
    if (pace_ && (wait.part != BZ_WAIT_FIRST || raw.weight == 0)) pace_->CountStack();
    if (wait.part == BZ_WAIT_RELEASE)
      return releases_.Add(wait.id, {sample.tid, raw.container, stack, sample.time},
                           raw.thread_name);

    stack = WithoutScheduler(stack);
    Described described = {raw.stop, wait.state, sample.time - raw.weight};
    if (raw.weight > 0 || wait.part == BZ_WAIT_FIRST)
      described.reason =
          classifier_.Classify({wait, raw.thread_name, stack, raw.stop == BZ_STOP_ROOT});
    if (described.reason == WaitReason::kNetwork) {
      const std::string series = absl::StrCat(
          raw.container != nullptr ? raw.container->container_id : "", sample.image->name);
      described.attributes = peers_.AttributesOf(wait, series, sample.time);
    }
    if (wait.part == BZ_WAIT_FIRST) Remember(wait.id, sample, stack, described);
    if (wait.site != 0 && described.reason == WaitReason::kWork &&
        !MayHaveRequests(sample, stack) && IsAllNative(sample, stack)) {
      Remember(wait.site, sample, stack, described);
    }
    Emit(sample, stack, described, sink);
  }

  WaitGuidance Guide() override {
    WaitGuidance guidance = {.period = pace_ ? pace_->Next(MonotonicNow()) : 0};
    absl::erase_if(known_, [&](auto& entry) {
      auto& [key, known] = entry;
      if (++known.age == kForgetAtAge) {
        guidance.forgotten.push_back(key);
        known.told = false;
      } else if (known.age == 1 && !known.ended && !std::exchange(known.told, true)) {
        guidance.known.push_back(key);
      }
      return known.age >= (known.ended ? 2 : kEraseAtAge);
    });
    releases_.Age();
    return guidance;
  }

  void AddSwept(const bz_swept& swept, SnapshotSink sink) override {
    const auto found = known_.find(swept.key);
    if (found == known_.end()) return;
    Known& known = found->second;
    known.age = 0;
    known.owner.raw.weight = static_cast<int64_t>(swept.weight);
    Emit(known.owner, known.stack, known.described,
         [&](const Entry& entry) { sink(known.owner, entry); });
  }

 private:
  struct Described {
    uint8_t stop = BZ_STOP_COPY_DROPPED;
    uint8_t state = BZ_SLEEPING;
    uint64_t since = 0;
    WaitReason reason = WaitReason::kNone;
    std::shared_ptr<const Labels> attributes;
  };
  // A stack for which more time may come by its key.
  struct Known {
    SampleInFlight owner;
    std::vector<SharedNames> stack;
    Described described;
    int age = 0;
    bool told = false;  // the kernel has been
    bool ended = false;
  };

  void Remember(uint64_t key, const SampleInFlight& sample, absl::Span<const SharedNames> stack,
                const Described& described) {
    if (known_.size() >= kMaxKnown && !known_.contains(key)) return;
    known_[key] = {OwnerOf(sample), {stack.begin(), stack.end()}, described};
  }

  void Continue(const SampleInFlight& sample, Sink sink) {
    const bz_wait& wait = sample.raw.wait;
    const auto found = known_.find(wait.id);
    if (found == known_.end()) return Emit(sample, {}, {.state = wait.state}, sink);
    Known& known = found->second;
    known.age = 0;
    Emit(sample, known.stack, known.described, [&](Entry entry) {
      entry.request = known.owner.raw.attributes.get();
      sink(entry);
    });
    if (wait.part != BZ_WAIT_LAST) return;
    // A sweep's record of it may still be on its way.
    known.ended = true;
    if (!known.told && sample.time - known.described.since < BZ_LONG_WAIT_NANOSECONDS)
      known_.erase(found);
  }

  void Emit(const SampleInFlight& sample, absl::Span<const SharedNames> stack,
            const Described& described, Sink sink) {
    const RawSample& raw = sample.raw;
    const auto queued = static_cast<int64_t>(raw.wait.queued);
    const auto throttled = static_cast<int64_t>(raw.wait.throttled);
    absl::InlinedVector<SharedNames, 2> tail;
    if (described.reason == WaitReason::kLock &&
        (raw.wait.part == BZ_WAIT_WHOLE || raw.wait.part == BZ_WAIT_LAST)) {
      const Releases::Party waiter = {sample.tid, raw.container, stack, sample.time};
      if (SharedNames release = releases_.Take(raw.wait.id, waiter, described.since))
        tail.push_back(std::move(release));
    }
    if (described.reason != WaitReason::kNone) tail.push_back(ReasonNames(described.reason));
    if (raw.weight > 0) {
      sink({stack, described.stop, raw.weight,
            described.state == BZ_SLEEPING ? kSleeping : "[disk]", tail, described.attributes.get(),
            1, throttled + queued});
    }
    if (throttled > 0)
      sink({stack, described.stop, throttled, "[throttled]", {}, nullptr, 1, queued});
    if (queued > 0) sink({stack, described.stop, queued, "[run queue]", {}, nullptr, 1, 0});
  }

  WaitClassifier classifier_;
  Peers peers_;
  std::optional<WaitPace> pace_;
  absl::node_hash_map<uint64_t, Known> known_;
  Releases releases_;
};

}  // namespace

std::unique_ptr<Accumulator> MakeWaitAccumulator(int64_t adapting_period) {
  return std::make_unique<Waits>(adapting_period);
}

}  // namespace brazier
