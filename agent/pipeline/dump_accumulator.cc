#include "agent/pipeline/dump_accumulator.h"

#include "absl/strings/str_format.h"
#include "agent/pipeline/profile_builder.h"
#include "agent/waits/classifier.h"
#include "agent/waits/mutexes.h"
#include "agent/waits/peers.h"
#include "profile/dump.h"
#include "profile/selector.h"

namespace brazier {
namespace {

constexpr size_t kMaxEntries = 65536;

absl::string_view StateFrame(uint8_t state) {
  constexpr absl::string_view kFrames[] = {kSleeping, "[disk]", "[stopped]", "[run queue]",
                                           kRunning};
  return kFrames[state];
}

void SetWaited(Labels& attributes, int64_t nanoseconds) {
  if (nanoseconds >= 1'000'000) attributes[kWaitedMillis] = absl::StrCat(nanoseconds / 1'000'000);
}

class Dump : public Accumulator {
 public:
  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink) override {
    const RawSample& raw = sample.raw;
    if (++added_ > kMaxEntries && !threads_.contains(sample.tid)) {
      ++omitted_;
    } else if (sample.tid != 0) {
      AddThread(sample, stack);
    } else if (raw.wait.inner_tid != 0) {
      told_[{sample.image->pid, raw.wait.inner_tid}] = {raw.thread_name,
                                                        LabelValue(*raw.attributes, kLockName),
                                                        static_cast<uint32_t>(raw.weight)};
    } else {
      Seen& task = tasks_.emplace_back(Describe(sample, stack));
      task.attributes = *raw.attributes;
      task.owner.raw.attributes = nullptr;
      task.count = raw.weight;
    }
  }

  void EndWindow(SnapshotSink sink, const Window& window) override {
    FindMutexOwners();
    absl::flat_hash_map<int, std::shared_ptr<const ContainerRef>> containers;  // by process
    for (auto& [tid, thread] : threads_) {
      const int pid = thread.owner.image->pid;
      containers[pid] = thread.owner.raw.container;
      if (const auto told = told_.find({pid, thread.inner_tid}); told != told_.end())
        Tell(thread, told->second);
      Emit(thread, sink);
    }
    // A process none of whose threads passed the filter is not the target's.
    for (Seen& task : tasks_) {
      const auto container = containers.find(task.owner.image->pid);
      if (container == containers.end()) continue;
      task.owner.raw.container = container->second;
      Emit(task, sink);
    }
    if (omitted_ > 0) window.drops["threads beyond the limit"] += std::exchange(omitted_, 0);
    threads_.clear();
    tasks_.clear();
  }

 private:
  struct Seen {
    SampleInFlight owner;
    std::vector<SharedNames> stack;
    uint8_t state = BZ_RUNNING;
    WaitReason reason = WaitReason::kNone;
    Labels attributes;
    int64_t count = 1;
    uint32_t inner_tid = 0;
    uint64_t mutex = 0;

    int worth() const {
      return owner.raw.stop == BZ_STOP_ROOT ? 2 : owner.raw.stop != BZ_STOP_RUNNING;
    }
  };

  Seen Describe(const SampleInFlight& sample, absl::Span<const SharedNames> stack) {
    const RawSample& raw = sample.raw;
    if (raw.wait.part == BZ_NO_WAIT) return {OwnerOf(sample), {stack.begin(), stack.end()}};
    stack = WithoutScheduler(stack);
    const Waiter waiter = {raw.wait, raw.thread_name, stack, raw.stop == BZ_STOP_ROOT};
    Seen seen = {OwnerOf(sample),
                 {stack.begin(), stack.end()},
                 raw.wait.state,
                 classifier_.Classify(waiter)};
    if (seen.reason == WaitReason::kLock) seen.mutex = AwaitedMutex(waiter);
    if (seen.reason == WaitReason::kNetwork && raw.wait.files == BZ_FILES_SOCKET &&
        raw.wait.peer.port != 0)
      seen.attributes[kPeer] = FormatPeer(raw.wait.peer);
    SetWaited(seen.attributes, raw.weight);
    return seen;
  }

  // A thread that runs is seen several times, and the best stack counts.
  void AddThread(const SampleInFlight& sample, absl::Span<const SharedNames> stack) {
    Seen seen = Describe(sample, stack);
    Seen& kept = threads_[sample.tid];
    const uint32_t inner_tid =
        sample.raw.wait.part != BZ_NO_WAIT ? sample.raw.wait.inner_tid : kept.inner_tid;
    if (kept.owner.image == nullptr || seen.worth() >= kept.worth()) kept = std::move(seen);
    kept.inner_tid = inner_tid;
    ids_[{sample.image->pid, inner_tid}] = sample.tid;
  }

  // Owners are read twice, and between that the waiters must still be there, so that a cycle was
  // whole at one moment.
  void FindMutexOwners() {
    std::vector<std::pair<const Seen*, uint32_t>> found;
    for (const auto& [tid, thread] : threads_) {
      if (thread.mutex != 0) found.emplace_back(&thread, OwnerOfMutex(tid, thread.mutex));
    }
    std::erase_if(found, [&](const auto& each) {
      const auto owner = ids_.find({each.first->owner.image->pid, each.second});
      if (each.second == 0 || owner == ids_.end()) return true;
      return threads_.at(owner->second).mutex != 0 &&
             !IsStillWaiting(each.first->owner.tid, each.first->mutex);
    });
    for (const auto& [thread, owner] : found) {
      if (OwnerOfMutex(thread->owner.tid, thread->mutex) != owner) continue;
      Inspection::Thread& told = told_[{thread->owner.image->pid, thread->inner_tid}];
      told.lock = absl::StrFormat("the mutex at %#x", thread->mutex);
      told.lock_owner = owner;
    }
  }

  void Tell(Seen& thread, const Inspection::Thread& told) const {
    if (!told.name.empty()) thread.owner.raw.thread_name = told.name;
    const auto owner = ids_.find({thread.owner.image->pid, told.lock_owner});
    if (thread.reason != WaitReason::kLock || told.lock_owner == 0 || owner == ids_.end()) return;
    thread.attributes[kLockName] = told.lock;
    thread.attributes[kLockOwner] = absl::StrCat(owner->second);
  }

  static void Emit(const Seen& seen, SnapshotSink sink) {
    const SharedNames& reason = ReasonNames(seen.reason);
    sink(seen.owner,
         {seen.stack, seen.owner.raw.stop, seen.count, StateFrame(seen.state),
          absl::MakeSpan(&reason, reason != nullptr ? 1 : 0), &seen.attributes, seen.count});
  }

  WaitClassifier classifier_;
  std::map<int, Seen> threads_;
  std::vector<Seen> tasks_;
  // By process, and a thread's id in that one's own namespace.
  absl::flat_hash_map<std::pair<int, uint32_t>, int> ids_;
  absl::flat_hash_map<std::pair<int, uint32_t>, Inspection::Thread> told_;
  size_t added_ = 0;
  int64_t omitted_ = 0;
};

}  // namespace

std::unique_ptr<Accumulator> MakeDumpAccumulator() { return std::make_unique<Dump>(); }

// None has a thread id. What is told of a thread has its inner id, and its lock's owner for a
// weight.
SampleBatch SamplesOf(const Inspection& inspection, std::vector<std::vector<LocatedFrame>> stacks,
                      const SampleInFlight& blank) {
  SampleBatch batch;
  const auto add = [&](RawSample raw, std::vector<LocatedFrame> frames) {
    raw.wait.part = BZ_WAIT_WHOLE;
    batch.push_back(
        {blank.time, 0, std::move(raw), blank.image, blank.destination, std::move(frames)});
  };
  for (const auto& [inner_tid, thread] : inspection.threads) {
    if (inner_tid == 0) continue;
    add({.weight = thread.lock_owner,
         .thread_name = thread.name,
         .attributes = std::make_shared<Labels>(Labels{{kLockName, thread.lock}}),
         .wait = {.inner_tid = inner_tid}},
        {});
  }
  for (size_t i = 0; i < stacks.size(); ++i) {
    const auto& [task, count] = inspection.groups[i];
    const auto attributes =
        std::make_shared<Labels>(Labels{{kTaskNames, task.name}, {kTaskReason, task.reason}});
    attributes->insert(task.request.begin(), task.request.end());
    SetWaited(*attributes, task.waited);
    add({.weight = count,
         .thread_name = task.kind,
         .attributes = attributes,
         .stop = task.stop,
         .wait = {.state = task.state}},
        std::move(stacks[i]));
  }
  for (const auto& [reason, count] : inspection.omitted) blank.destination->Drop(reason, count);
  for (const auto& [name, text] : inspection.notes) blank.destination->Note(name, text);
  return batch;
}

}  // namespace brazier
