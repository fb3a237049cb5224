#include <algorithm>

#include "absl/strings/str_cat.h"
#include "profile/findings/blame.h"
#include "profile/findings/rules.h"
#include "profile/views/wait_summary.h"

namespace brazier::findings {
namespace {

constexpr int64_t kShortestStall = 50'000'000, kLongestBreak = 30'000'000;
constexpr int64_t kFewestSamples = 5;  // in a stall, so that chance does not make one
constexpr size_t kFewestStalls = 3;
constexpr double kDense = 0.7;        // else it is a run of short calls
constexpr double kMostDuty = 0.5;     // else it is the usual state
constexpr double kJitter = 0.25;      // of the period
constexpr double kMostOfThem = 0.75;  // gaps that must be regular

struct Rhythm {
  std::vector<Stretch> stalls;
  int64_t length = 0, period = 0;  // medians

  double duty() const { return static_cast<double>(length) / static_cast<double>(period); }
};

int64_t Median(std::vector<int64_t> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

bool IsDuring(const std::vector<Stretch>& stretches, const Sample& sample) {
  const auto found = std::ranges::lower_bound(stretches, sample.time, {}, &Stretch::until);
  return found != stretches.end() && found->from <= sample.time;
}

// A timer that beats against the sampling rate is hit many times in a row, at regular times. But
// its thread waits for work in between.
class Rests {
 public:
  explicit Rests(const Evidence& evidence) {
    if (evidence.stacks.profile.notes.contains(kCoarseWaits)) return;
    for (const Sample& sample : evidence.resting) by_thread_[sample.thread].push_back(sample);
    for (auto& [thread, rests] : by_thread_) std::ranges::sort(rests, {}, &Sample::time);
  }

  bool Break(ThreadId thread, const Stretch& stretch) const {
    const auto found = by_thread_.find(thread);
    if (found == by_thread_.end()) return false;
    const Samples& rests = found->second;
    double rested = 0;
    for (auto rest = std::ranges::upper_bound(rests, stretch.from, {}, &Sample::time);
         rest != rests.end() && rest->time - rest->weight < stretch.until; ++rest) {
      rested += static_cast<double>(std::min(rest->time, stretch.until) -
                                    std::max(rest->time - rest->weight, stretch.from));
    }
    return rested > (1 - kDense) * static_cast<double>(stretch.until - stretch.from);
  }

 private:
  std::map<ThreadId, Samples> by_thread_;
};

// `thread` is the one that stalls, if it is one.
std::optional<Rhythm> RhythmOf(const Evidence& evidence, const Rests& rests, const Samples& samples,
                               ThreadId thread) {
  if (Weight(samples) < kFewestStalls * kDense * kShortestStall) return std::nullopt;
  const int64_t tick = evidence.running.empty() ? 0 : evidence.running[0].weight;
  Rhythm rhythm = {Stretches(samples, kLongestBreak)};
  std::erase_if(rhythm.stalls, [&](const Stretch& stretch) {
    const int64_t length = stretch.until - stretch.from;
    return length < std::max(kShortestStall, kFewestSamples * tick - tick / 2) ||
           stretch.weight < kDense * static_cast<double>(length) || rests.Break(thread, stretch);
  });
  if (rhythm.stalls.size() < kFewestStalls) return std::nullopt;
  std::vector<int64_t> lengths, gaps;
  for (const Stretch& stall : rhythm.stalls) {
    lengths.push_back(stall.until - stall.from);
    if (&stall != rhythm.stalls.data()) gaps.push_back(stall.from - (&stall - 1)->from);
  }
  rhythm.length = Median(lengths);
  rhythm.period = Median(gaps);
  const auto period = static_cast<double>(rhythm.period);
  const auto regular = static_cast<double>(std::ranges::count_if(gaps, [&](int64_t gap) {
    return std::abs(static_cast<double>(gap) - period) <= kJitter * period;
  }));
  const bool goes_on = static_cast<double>(lengths.size()) * period >= evidence.seconds * 1e9 / 2;
  if (regular < kMostOfThem * static_cast<double>(gaps.size()) || !goes_on ||
      rhythm.duty() > kMostDuty)
    return std::nullopt;
  return rhythm;
}

// Work is a stall only if it has a victim: an event loop, or requests that it keeps waiting.
enum class Victim : uint8_t { kLoop, kLoopByCollector, kRequestsByLock, kAllByCollector };
using Suspect = std::tuple<Victim, ThreadId, absl::string_view>;  // and a function

// A sample is under many functions, so suspects share those of each thread and stack.
using Pile = std::shared_ptr<Samples>;

std::map<Suspect, std::vector<Pile>> Suspects(const Evidence& evidence) {
  using enum Victim;
  Stacks& stacks = evidence.stacks;
  std::map<std::pair<ThreadId, StackId>, Pile> piles;
  const auto add = [&](const Sample& sample) {
    Pile& pile = piles[{sample.thread, sample.stack}];
    if (pile == nullptr) pile = std::make_shared<Samples>();
    pile->push_back(sample);
  };
  for (const Sample& sample : evidence.running) {
    if (stacks.Has(sample.stack, Sign::kEventLoop)) add(sample);
  }
  // Short waits that were added up look like a long one, and at regular times.
  if (!stacks.profile.notes.contains(kCoarseWaits)) std::ranges::for_each(evidence.waiting, add);

  std::map<Suspect, std::vector<Pile>> suspects;
  for (const auto& [key, pile] : piles) {
    const auto [thread, stack] = key;
    if (stacks.Has(stack, Sign::kEventLoop) && stacks.Collects(stack)) {
      suspects[{kLoopByCollector, thread, ""}].push_back(pile);
    } else if (stacks.Has(stack, Sign::kEventLoop)) {
      if (!stacks.HoldsLoop(stack)) continue;
      for (const FrameId frame : stacks.Own(stack)) {
        std::vector<Pile>& own = suspects[{kLoop, thread, stacks.Name(frame)}];
        if (own.empty() || own.back() != pile) own.push_back(pile);
      }
    } else if (stacks.Parts(stack).reason == ReasonFrame(WaitReason::kGc)) {
      suspects[{kAllByCollector, {}, ""}].push_back(pile);
    } else if (stacks.AwaitsMutex(stack) && stacks.Has(stack, Sign::kRequest)) {
      suspects[{kRequestsByLock, {}, ""}].push_back(pile);
    }
  }
  return suspects;
}

// An event loop that is held up for long, though at no regular times.
void FindFreezes(const Evidence& evidence, const Rests& rests, Explanation& found) {
  constexpr int64_t kLongCall = 100'000'000, kLongRun = 400'000'000;
  constexpr double kUnbroken = 0.9, kEnoughOfTheTime = 0.2;
  Stacks& stacks = evidence.stacks;
  if (!found.findings.empty() || !evidence.has_waits || stacks.profile.notes.contains(kCoarseWaits))
    return;
  const auto in_loop = [&](const Sample& sample) { return stacks.HoldsLoop(sample.stack); };
  const auto thread_of = [](const Sample& sample) { return sample.thread; };
  const Samples busy =
      HeaviestGroup(Where(Joined(evidence.running, evidence.waiting), in_loop), thread_of);
  if (busy.empty()) return;
  std::vector<Stretch> runs = Stretches(busy, kLongestBreak);
  std::erase_if(runs, [&](const Stretch& run) {
    const int64_t length = run.until - run.from;
    return length < kLongRun || run.weight < kUnbroken * static_cast<double>(length) ||
           rests.Break(busy[0].thread, run);
  });
  const Samples frozen = Where(busy, [&](const Sample& sample) {
    return IsDuring(runs, sample) ||
           (sample.weight >= kLongCall && stacks.Parts(sample.stack).kind() != kRunning);
  });
  const double share = std::min(evidence.Threads(frozen), 1.0);
  if (share < kEnoughOfTheTime) return;
  int64_t longest = 0;
  for (const Stretch& each : Stretches(frozen, kLongestBreak))
    longest = std::max(longest, each.until - each.from);
  const Culprit culprit = Blame(stacks, frozen).culprit;
  found.findings.push_back(evidence.About(
      frozen, {.kind = Finding::Kind::kStall,
               .summary = absl::StrCat("Its event loop is held up for ", Percent(share),
                                       " of the time, in ", culprit.Text(), "."),
               .detail = absl::StrCat("That lasts for up to ", FormatLength(longest), "."),
               .culprit = culprit,
               .stake = share + kEnoughThreads}));
}

}  // namespace

void FindStalls(const Evidence& evidence, Explanation& found) {
  using enum Victim;
  const Rests rests(evidence);
  std::optional<Rhythm> worst;
  Victim victim{};
  Samples during;
  for (const auto& [suspect, piles] : Suspects(evidence)) {
    Samples samples;
    for (const Pile& pile : piles) samples = Joined(std::move(samples), *pile);
    std::optional<Rhythm> rhythm = RhythmOf(evidence, rests, samples, std::get<ThreadId>(suspect));
    if (!rhythm || (worst && rhythm->duty() <= worst->duty())) continue;
    worst = std::move(rhythm), victim = std::get<Victim>(suspect), during = std::move(samples);
  }
  if (!worst) return FindFreezes(evidence, rests, found);
  std::erase_if(during, [&](const Sample& sample) { return !IsDuring(worst->stalls, sample); });
  const std::string rhythm = absl::StrCat(" for about ", FormatLength(worst->length), " every ",
                                          FormatLength(worst->period));

  const bool collects = victim == kLoopByCollector || victim == kAllByCollector;
  const Culprit culprit = collects ? Culprit() : Blame(evidence.stacks, during).culprit;
  for (Finding& finding : found.findings) {
    if (collects ? finding.kind == Finding::Kind::kGc
        : victim == kRequestsByLock
            ? finding.kind == Finding::Kind::kLock
            : finding.culprit.name == culprit.name && finding.kind != Finding::Kind::kRunQueue)
      return absl::StrAppend(&finding.detail, finding.detail.empty() ? "" : " ", "That goes on",
                             rhythm, ".");
  }
  const char* what = victim == kRequestsByLock   ? "Requests stall on a lock"
                     : victim == kAllByCollector ? "Its threads stall"
                                                 : "Its event loop stalls";
  found.findings.push_back(evidence.About(
      during, {.kind = Finding::Kind::kStall,
               .summary = absl::StrCat(what, rhythm, ", in ",
                                       collects ? "garbage collection" : culprit.Text(), "."),
               .detail = absl::StrCat("That was seen ", worst->stalls.size(), " times."),
               .culprit = culprit,
               // All that the loop serves waits too.
               .stake = std::max(evidence.Threads(during), worst->duty()) + kEnoughThreads}));
}

}  // namespace brazier::findings
