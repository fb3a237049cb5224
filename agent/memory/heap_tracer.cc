#include "agent/memory/heap_tracer.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/containers/tasks.h"
#include "profile/memory.h"

namespace brazier {
namespace {

constexpr absl::Duration kLookEvery = absl::Milliseconds(100);
constexpr int kLooksInAsking = 20;
constexpr size_t kMaxGaps = 8;
constexpr size_t kMaxEnded = 8;

}  // namespace

HeapTracer::HeapTracer(const SamplingOptions& options)
    : follows_(options.event.name == kRetained),
      probes_(options.event.name != kInUse && !options.continuous),
      allows_(options.allows),
      profiles_({.allocated = options.event.name == kAllocated,
                 .from_first = options.event.name != kInUse,
                 .continuous = options.continuous}),
      selection_(options.selection),
      continuous_(options.continuous) {}

void HeapTracer::Open(SampleSource& source, const SamplingOptions& options) {
  if (!probes_) return;
  absl::StatusOr<std::unique_ptr<Sampling>> opened = source.Open(options);
  refusal_ = opened.status();
  if (opened.ok()) kernel_ = *std::move(opened);
}

bool HeapTracer::Allows(int pid) const {
  return !allows_ || allows_(ContainerOfProcess(pid), ReadComm(pid));
}

std::vector<int> HeapTracer::Processes(bool only_allowed) {
  std::unique_lock lock(mutex_);
  const Selection selection = selection_;
  lock.unlock();
  std::vector<int> pids = ListProcesses(selection);
  if (only_allowed) std::erase_if(pids, [this](int pid) { return !Allows(pid); });
  return pids;
}

absl::Status HeapTracer::Start() {
  if (continuous_) return absl::OkStatus();
  std::vector<int> pids = Processes();
  // A command that is to be recorded is a copy of us until it starts.
  const bool awaited = pids.empty() || std::ranges::count(pids, ProgramOf(getpid()), ProgramOf) > 0;
  if (probes_) ReadProfiles([](int, const std::vector<RawSample>&) {});
  if (!probes_) {
    HeapProfiles trial({.from_first = true});
    trial.Read(pids, nullptr);
    if (trial.any() || awaited) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat(trial.gaps.empty() ? "only Go programs keep the stacks of their live heap"
                                        : "cannot read " + absl::StrJoin(trial.gaps, ", nor "),
                     "; use -e retained for a leak, or -e resident for a spike"));
  }
  if (kernel_ == nullptr) {
    if (!profiles_.any()) return refusal_;
    gaps_.insert(absl::StrCat("native code (", refusal_.message(), ")"));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(kernel_->Start());
  std::vector<std::pair<int64_t, int>> by_size;
  by_size.reserve(pids.size());
  for (const int pid : pids) by_size.emplace_back(-AnonymousBytes(pid).value_or(0), pid);
  std::ranges::sort(by_size);
  bool followed = awaited || profiles_.any();
  for (const auto& [size, pid] : by_size) followed |= !absl::IsUnimplemented(Watch(pid));
  if (!followed) return absl::FailedPreconditionError(absl::StrCat("cannot follow ", Gaps()));
  for (const auto& [pid, watcher] : watchers_) {
    if (watcher != nullptr) watcher->AwaitStart();
  }
  supervisor_ = std::jthread([this] { Supervise(); });
  return absl::OkStatus();
}

// Unimplemented if there is nothing in it to probe.
absl::Status HeapTracer::Watch(int pid) {
  const ProgramKey program = tried_[pid] = ProgramOf(pid);
  const auto give_up = [this](const std::vector<std::string>& gaps) {
    const std::lock_guard lock(mutex_);
    if (gaps_.size() < kMaxGaps) gaps_.insert(gaps.begin(), gaps.end());
    return absl::UnimplementedError("");
  };
  if (program == ProgramKey() || program == ProgramOf(getpid())) return give_up({});
  const auto place = std::ranges::find(watchers_, 0, [](const auto& each) { return each.first; });
  if (place == watchers_.end())
    return give_up({absl::StrCat("smaller processes (", BZ_MAX_HEAPS, " are the limit)")});
  using enum ProcessHeap::Purpose;
  auto heap = ProcessHeap::Open(pid, follows_ ? kSurvival : kAllocations);
  if (absl::IsUnavailable(heap.status()) || absl::IsNotFound(heap.status())) {
    tried_.erase(pid);
    return heap.status();
  }
  if (!heap.ok()) return give_up({absl::StrCat(ReadComm(pid), " (", heap.status().message(), ")")});
  if ((*heap)->probes.empty()) return give_up((*heap)->gaps);
  const std::lock_guard lock(mutex_);
  *place = {pid, std::make_shared<HeapWatcher>(pid, *std::move(heap), *kernel_->heap_probes(),
                                               place - watchers_.begin(), follows_, busy_)};
  return absl::OkStatus();
}

// A new program is watched once it has lived from one look to the next, and so has its libraries.
void HeapTracer::Supervise() {
  std::map<int, ProgramKey> seen;
  std::set<int> refused;
  for (int look = 1; !stop_.Wait(kLookEvery); ++look) {
    const bool asks = look % kLooksInAsking == 0;  // a pod may opt out, or turn out not to have
    for (uint32_t place = 0; place < watchers_.size(); ++place) {
      const auto [pid, watcher] = watchers_[place];
      if (watcher != nullptr && watcher->ended()) {
        Retire(place);
      } else if (watcher != nullptr && asks && IsProcessAlive(pid) && !Allows(pid)) {
        watcher->Stop();
        const std::lock_guard lock(mutex_);
        watchers_[place] = {};
      }
    }
    std::map<int, ProgramKey> now;
    for (const int pid : Processes(/*only_allowed=*/false)) now[pid] = ProgramOf(pid);
    std::erase_if(tried_, [&](const auto& entry) { return !now.contains(entry.first); });
    for (const auto& [pid, program] : now) {
      const bool busy =
          std::ranges::any_of(watchers_, [&](auto& each) { return each.first == pid; });
      if (busy || seen[pid] != program || tried_[pid] == program ||
          (refused.contains(pid) && !asks))
        continue;
      Allows(pid) ? Watch(pid).IgnoreError() : void(refused.insert(pid));
    }
    std::erase_if(refused, [&](int pid) { return !now.contains(pid); });
    seen = std::move(now);
  }
}

void HeapTracer::Retire(uint32_t place) {
  HeapWatcher& watcher = *watchers_[place].second;
  watcher.Stop();
  const std::lock_guard lock(mutex_);
  unrecorded_ += static_cast<int64_t>(kernel_->heap_probes()->Counts(place).unrecorded);
  if (gaps_.size() < kMaxGaps) gaps_.insert(watcher.gaps().begin(), watcher.gaps().end());
  reports_.push_back(watcher.Report());
  if (!watcher.ended()) return;  // its classes' names may still be asked for
  watchers_[place] = {};
  if (reports_.size() > kMaxEnded && !stop_.cancelled())
    reports_.erase(std::ranges::min_element(reports_, {}, &HeapReport::growth));
}

void HeapTracer::Stop() {
  if (stop_.cancelled()) return;
  stop_.Cancel();
  supervisor_ = {};
  for (const auto& [pid, watcher] : watchers_) {
    if (watcher != nullptr) watcher->Cancel();
  }
  for (uint32_t place = 0; place < watchers_.size(); ++place) {
    if (watchers_[place].second != nullptr) Retire(place);
  }
  if (kernel_ != nullptr) kernel_->Stop();
}

absl::Status HeapTracer::SetCgroups(const CgroupFilter& filter) {
  const std::lock_guard lock(mutex_);
  selection_.cgroups = filter;
  return kernel_ != nullptr ? kernel_->SetCgroups(filter) : absl::OkStatus();
}

void HeapTracer::TakeDrops(std::map<std::string, int64_t>& drops) {
  if (kernel_ != nullptr) kernel_->TakeDrops(drops);
  const std::lock_guard lock(mutex_);
  if (unrecorded_ > 0) drops["too many live blocks"] += std::exchange(unrecorded_, 0);
}

void HeapTracer::ReadProfiles(const HeapProfiles::Visitor& visit) {
  const std::vector<int> pids = Processes();
  const std::lock_guard lock(profiles_mutex_);
  profiles_.Read(pids, visit);
}

std::string HeapTracer::ClassName(int pid, uint64_t klass) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(watchers_, pid, [](const auto& each) { return each.first; });
  const std::shared_ptr<HeapWatcher> watcher = found != watchers_.end() ? found->second : nullptr;
  lock.unlock();
  return watcher != nullptr ? watcher->ClassName(klass) : "";
}

std::vector<std::pair<int, uint64_t>> HeapTracer::TakeDead() {
  std::unique_lock lock(mutex_);
  const auto watchers = watchers_;
  lock.unlock();
  std::vector<std::pair<int, uint64_t>> dead;
  for (const auto& [pid, watcher] : watchers) {
    if (watcher == nullptr) continue;
    for (const uint64_t id : watcher->TakeDead()) dead.emplace_back(pid, id);
  }
  return dead;
}

std::vector<HeapReport> HeapTracer::TakeReports() {
  const std::lock_guard lock(mutex_);
  return std::exchange(reports_, {});
}

std::string HeapTracer::Gaps() {
  const std::scoped_lock lock(mutex_, profiles_mutex_);
  gaps_.merge(profiles_.gaps);
  if (!probes_ && !profiles_.any() && gaps_.empty()) gaps_.insert("any heap (no Go program ran)");
  if (gaps_.empty()) return "";
  return absl::StrCat(absl::StrJoin(gaps_, ", "), "; -e resident sees any memory that grows");
}

}  // namespace brazier
