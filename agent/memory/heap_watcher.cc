#include "agent/memory/heap_watcher.h"

#include <ctime>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/log.h"

namespace brazier {
namespace {

using Probes = ProcessHeap::Probes;

// Times are in nanoseconds.
constexpr double kBudget = 0.025;    // of a process's CPU time, or of its share of a core
constexpr double kOwnBudget = 0.07;  // of a core, for planting probes in all processes
constexpr double kMostCredit = 8e6;
constexpr double kPoll = 6e6;
constexpr double kWindow = 8e6;
constexpr double kAftermath = 4e6;  // in which a window's brief blocks are seen to be freed
constexpr double kLongestLead = 3e6;
constexpr double kLeastRest = 20e6;
constexpr double kLongestRest = 100e6;
constexpr double kCheckEvery = 1e9;
constexpr double kSettle = 0.5e9;  // a block must outlive its window by this much

constexpr double kFork = 5e6;        // what a child pays until it is rid of the probes
constexpr double kMapping = 25'000;  // what the probes add to a call of mmap, at most

constexpr size_t kMaxClosing = 64;
constexpr int kBusyHits = 64;
constexpr auto kOnAllocators = {Probes::kFreeing, Probes::kPooled, Probes::kAllocating};

constexpr uint64_t kBlockBytes = 2048;
constexpr uint64_t kObjectBytes = 256 << 10;
constexpr double kObjectsASecond = 500;  // at most
constexpr size_t kBlocksInFull = 2048;   // beyond these, blocks are sampled ever more thinly

double CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return absl::ToDoubleNanoseconds(absl::DurationFromTimespec(time));
}

double Between(uint64_t before, uint64_t after) { return static_cast<double>(after - before); }

}  // namespace

HeapWatcher::HeapWatcher(int pid, std::unique_ptr<ProcessHeap> heap, const HeapProbes& kernel,
                         uint32_t place, bool follows, std::atomic<int>& busy)
    : pid_(pid),
      heap_(std::move(heap)),
      kernel_(kernel),
      place_(place),
      follows_(follows),
      busy_(busy),
      thread_([this] { Run(); }) {}

void HeapWatcher::Stop() {
  Cancel();
  if (thread_.joinable()) thread_.join();
}

void HeapWatcher::Run() {
  pthread_setname_np(pthread_self(), "brazier-heap");
  kernel_.Clear(place_);
  pace_ = {.pid = static_cast<uint64_t>(pid_),
           .until = UINT64_MAX,
           .scale = 1,
           .object_bytes = kObjectBytes,
           .least_fixed = heap_->least_fixed,
           .follows = follows_};
  kernel_.SetPace(place_, pace_);
  first_anonymous_ = anonymous_ = AnonymousBytes(pid_).value_or(0);
  {
    const std::lock_guard lock(heap_mutex_);
    first_surviving_ = surviving_ = heap_->SurvivingBytes();
  }
  accounted_ = first_ = checked_ = Read();
  Plant({Probes::kRare, Probes::kMapping}, Sites::kAll);
  WatchAlways();
  if (!ended_ && !stop_.cancelled()) {
    ++busy_;
    EndWindow(0);
    windows_began_ = Read();
    windows_.push_back({windows_began_.time, Unexplained()});
    // A random rest keeps the windows out of step with the program.
    std::uniform_real_distribution<double> share(0.5, 1.5);
    for (double own = 0;
         Rest(std::max({-Account() / kBudget, own, kLeastRest}) * share(dice_), false);) {
      const double before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
      SampleWindow();
      // Other threads take about as long to remove the probes.
      own = 2 * (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before) * busy_ / kOwnBudget;
    }
    --busy_;
  }
  Check(windows_.empty());
  Unplant(kOnAllocators);
  Unplant({Probes::kRare, Probes::kMapping});
  closing_.clear();
}

void HeapWatcher::WatchAlways() {
  Plant(kOnAllocators, Sites::kAll);
  started_.Cancel();
  credit_ = kMostCredit;
  const bool idle = !IsPlanted(Probes::kAllocating) && !IsPlanted(Probes::kPooled);
  while (Account() > 0 && Rest(idle ? kLongestRest : kPoll, true)) {
  }
}

void HeapWatcher::SampleWindow() {
  // Planting is slow, and holds up the program's calls to mmap, after which every window would
  // begin. So the few busy sites come last, a random time later.
  const bz_heap_counts earlier = kernel_.Counts(place_);
  Plant(kOnAllocators, Sites::kQuiet, earlier);
  absl::SleepFor(absl::Nanoseconds(std::uniform_real_distribution<>(0, kLongestLead)(dice_)));
  Plant(kOnAllocators, Sites::kBusy, earlier);
  const Reading before = Read();
  // Without `follows`, each sample is weighed at once, by what the earlier windows say.
  const Coverage::Scale scale = Report().coverage.scale();
  const double since = Between(windows_.back().time, before.time);
  pace_.scale = follows_ ? 1 : std::llround(since / kWindow * scale.likely / scale.low);
  // Where a stack costs much more than a hit, small blocks take turns, so that a window sees more.
  const auto& gaps = before.counts.least_gaps;
  if (gaps[BZ_WALKS] > 3 * (gaps[BZ_TAKES_POOLED] ?: gaps[BZ_RETURNS]))
    pace_.block_bytes = std::max<uint64_t>(pace_.block_bytes, kBlockBytes);
  pace_.until = before.time + static_cast<uint64_t>(kWindow);
  kernel_.SetPace(place_, pace_);
  absl::SleepFor(absl::Nanoseconds(kWindow));
  const Reading after = Read();
  EndWindow(static_cast<int>(windows_.size()));

  const double cores = std::max((after.cpu - first_.cpu) / Between(first_.time, after.time), 1.0);
  const double time = cores * Between(before.time, after.time);
  windows_.push_back({before.time,
                      Unexplained(),
                      {Between(before.counts.allocs, after.counts.allocs),
                       Between(before.counts.least_cost, after.counts.least_cost) / time,
                       Between(before.counts.most_cost, after.counts.most_cost) / time}});
  LogDebug("window: %.0f calls, of which probes took %.2f to %.2f", windows_.back().seen.calls,
           windows_.back().seen.least_overhead, windows_.back().seen.most_overhead);
}

void HeapWatcher::EndWindow(int window) {
  pace_.until = 0;
  kernel_.SetPace(place_, pace_);
  Unplant({Probes::kAllocating});
  if (follows_) {
    absl::SleepFor(absl::Nanoseconds(kAftermath));
    const std::lock_guard lock(heap_mutex_);
    survivors_.Admit(window);
  }
  Unplant(kOnAllocators, Sites::kBusy);
  if (window != 0) absl::SleepFor(absl::Nanoseconds(kLongestLead));
  Unplant(kOnAllocators);
  closing_.clear();
}

// A program that maps all the time would leave the windows no budget.
void HeapWatcher::LimitMappings() {
  const Reading now = Read();
  const double elapsed = std::max(Between(first_.time, now.time), kCheckEvery);
  if (!IsPlanted(Probes::kMapping) ||
      static_cast<double>(now.counts.maps) * kMapping < kBudget / 2 * elapsed)
    return;
  Unplant({Probes::kMapping});
  for (const bz_live_block& block : kernel_.Blocks(place_)) {
    if (block.state == BZ_BLOCK_MAPPING) kernel_.ForgetBlock(place_, block.address);
  }
  heap_->gaps.emplace_back("mmap (it is called too often)");
}

// False once it is to stop.
bool HeapWatcher::Rest(double nanoseconds, bool watched) {
  do {
    if (stop_.Wait(absl::Nanoseconds(std::min(nanoseconds, kLongestRest)))) return false;
    nanoseconds -= kLongestRest;
    FreeChildren();
    LimitMappings();
    if (Between(checked_.time, MonotonicNow()) >= (watched ? kCheckEvery : kCheckEvery / 4))
      Check(watched);
  } while (nanoseconds > 0 && !ended_);
  return !ended_;
}

void HeapWatcher::Check(bool watched) {
  const std::lock_guard lock(heap_mutex_);
  const std::optional<int64_t> anonymous = AnonymousBytes(pid_);
  const std::optional<int64_t> surviving = heap_->SurvivingBytes();
  ended_ = ended_ || ProgramOf(pid_) != program_ || !anonymous ||
           (follows_ && !survivors_.Check(watched));
  if (ended_) return;
  const Reading before = std::exchange(checked_, Read());
  anonymous_ = *anonymous;
  surviving_ = surviving;
  const double rate = 1e9 * Between(before.counts.announced, checked_.counts.announced) /
                      Between(before.time, checked_.time);
  pace_.object_bytes = std::max<uint64_t>(kObjectBytes, std::llround(rate / kObjectsASecond));
  if (const size_t excess = survivors_.blocks() / kBlocksInFull; excess > 0)
    pace_.block_bytes =
        std::max<uint64_t>(pace_.block_bytes, kBlockBytes << std::min<size_t>(excess, 16));
  kernel_.SetPace(place_, pace_);
}

void HeapWatcher::Plant(std::initializer_list<Kind> kinds, Sites sites,
                        const bz_heap_counts& counts) {
  uint16_t site = 0;
  for (const Probes& group : heap_->probes) {
    std::vector<uint64_t> offsets;
    std::vector<bz_heap_probe> meanings;
    for (size_t i = 0; i < group.offsets.size(); ++i, site = (site + 1) % BZ_SITES) {
      const bool busy = counts.site_hits[site] >= kBusyHits;
      if (std::ranges::count(kinds, group.kind) == 0 || busy != (sites == Sites::kBusy)) continue;
      offsets.push_back(group.offsets[i]);
      meanings.push_back(group.meanings[i]);
      meanings.back().heap = place_;
      meanings.back().site = site;
    }
    if (offsets.empty()) continue;
    absl::StatusOr<UniqueFd> link = kernel_.Plant(pid_, group.file, offsets, meanings);
    if (link.ok()) {
      planted_.emplace(std::pair(group.kind, sites), *std::move(link));
    } else if (ProgramOf(pid_) == program_ && AnonymousBytes(pid_)) {
      heap_->gaps.push_back(absl::StrCat("a heap (", link.status().message(), ")"));
      heap_->explains_growth = false;
      // An allocator's blocks without their frees would all look leaked.
      for (Probes& other : heap_->probes) {
        if (other.file == group.file) other.offsets.clear();
      }
    }
  }
}

// Each on its own thread, since closing blocks long after the probes are gone.
void HeapWatcher::Unplant(std::initializer_list<Kind> kinds, Sites sites) {
  for (auto link = planted_.begin(); link != planted_.end();) {
    const auto [kind, its_sites] = link->first;
    if (std::ranges::count(kinds, kind) == 0 || (sites != Sites::kAll && sites != its_sites)) {
      ++link;
      continue;
    }
    closing_.emplace_back([](UniqueFd) {}, std::move(link->second));
    link = planted_.erase(link);
  }
}

// Taking any probe out clears its trap from every process that has no probe of its own there.
void HeapWatcher::FreeChildren() {
  const uint64_t now = MonotonicNow(), forks = kernel_.Counts(place_).forks;
  if (forks == forks_ || Between(freed_children_at_, now) < kLeastRest) return;
  forks_ = forks;
  freed_children_at_ = now;
  if (closing_.size() > kMaxClosing)
    closing_.erase(closing_.begin(), closing_.begin() + kMaxClosing / 2);
  for (const Probes& group : heap_->probes) {
    if (!IsPlanted(group.kind) || group.offsets.empty()) continue;
    const std::vector<bz_heap_probe> idle(group.offsets.size(), {.heap = BZ_MAX_HEAPS});
    closing_.emplace_back(
        [](UniqueFd) {}, kernel_.Plant(pid_, group.file, group.offsets, idle).value_or(UniqueFd()));
  }
}

bool HeapWatcher::IsPlanted(Kind kind) const { return planted_.contains({kind, Sites::kAll}); }

HeapWatcher::Reading HeapWatcher::Read() const {
  clockid_t clock = 0;
  return {MonotonicNow(), clock_getcpuclockid(pid_, &clock) == 0 ? CpuTime(clock) : 0,
          kernel_.Counts(place_)};
}

// Gives the credit as of now.
double HeapWatcher::Account() {
  const Reading now = Read();
  const double allowed = std::max(Between(accounted_.time, now.time) / std::max(busy_.load(), 1),
                                  now.cpu - accounted_.cpu);
  const double forks = windows_.empty() ? Between(accounted_.counts.forks, now.counts.forks) : 0;
  credit_ = std::min(credit_ + kBudget * allowed - forks * kFork -
                         Between(accounted_.counts.most_cost, now.counts.most_cost),
                     kMostCredit);
  accounted_ = now;
  return credit_;
}

int64_t HeapWatcher::Unexplained() const {
  return AnonymousBytes(pid_).value_or(anonymous_) - survivors_.mapped_bytes();
}

HeapReport HeapWatcher::Report() const {
  const bz_heap_counts& counts = checked_.counts;
  HeapReport report = {.pid = pid_,
                       .name = name_,
                       .container = container_,
                       .ended = ended_,
                       .survivors = survivors_.list(),
                       .growth = anonymous_ - first_anonymous_,
                       .anonymous = anonymous_};
  if (surviving_ && first_surviving_) {
    report.expected = report.surviving = *surviving_ - *first_surviving_;
  } else if (!heap_->gaps.empty() || (heap_->explains_growth && !windows_.empty())) {
    report.expected = report.growth;
  }
  if (counts.announced > 0) {
    report.object_scale =
        counts.judged > 0 ? Between(0, counts.announced) / Between(0, counts.judged) : 0;
  }
  if (windows_.empty()) return report;
  Coverage& coverage = report.coverage;
  const Reading end = follows_ ? checked_ : Read();
  coverage.elapsed = std::max(Between(0, end.time) - Between(0, windows_began_.time), 0.0);
  coverage.cpu = end.cpu - windows_began_.cpu;
  const double settled =
      Between(0, end.time) - (follows_ ? std::min(kSettle, coverage.elapsed / 4) : 0);
  for (size_t i = 1; i < windows_.size() && Between(0, windows_[i].time) < settled; ++i)
    coverage.AddWindow(kWindow, windows_[i].seen);
  std::erase_if(report.survivors,
                [&](const Survivor& each) { return each.window > coverage.windows; });
  if (!heap_->explains_growth) return report;
  // The least of a few readings at each end leaves out what comes and goes.
  const auto least = [](auto first, size_t count) {
    return std::ranges::min_element(first, first + count, {}, &Window::anonymous);
  };
  const size_t few = windows_.size() / 8 + 1;
  const auto early = least(windows_.begin(), few), late = least(windows_.end() - few, few);
  if (late->time > early->time) {
    report.unexplained = std::llround(static_cast<double>(late->anonymous - early->anonymous) *
                                      coverage.elapsed / Between(early->time, late->time));
  }
  return report;
}

std::vector<uint64_t> HeapWatcher::TakeDead() {
  const std::lock_guard lock(heap_mutex_);
  return survivors_.TakeDead();
}

std::string HeapWatcher::ClassName(uint64_t klass) {
  const std::lock_guard lock(heap_mutex_);
  heap_->Forget();
  return heap_->ClassName(klass);
}

}  // namespace brazier
