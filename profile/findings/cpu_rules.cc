#include <algorithm>

#include "absl/strings/str_cat.h"
#include "profile/accounts.h"
#include "profile/findings/blame.h"
#include "profile/findings/rules.h"
#include "profile/memory.h"

namespace brazier::findings {
namespace {

using Kind = Finding::Kind;

constexpr double kSaturated = 0.9;
constexpr double kEnoughThrottled = 0.2, kEnoughQueued = 0.4, kEnoughCollected = 0.2;  // threads
// A container that has this much of its CPUs queues behind itself.
constexpr double kSelfInflicted = 0.7;
constexpr double kBusyNode = 0.25;  // of its CPUs, for other work; and what a full node leaves idle

constexpr double kHot = 0.15;  // of its CPU time, for a function to be named

struct Allowance {
  double cores = 0;  // 0 if it is not known
  bool is_limit = false;
  double throttled = 0;
};

// Of an event's readings.
std::optional<double> MeanCores(const Evidence& evidence, const char* event) {
  Samples readings = evidence.Of(event);
  std::erase_if(readings, [](const Sample& sample) { return sample.stack == StackId{}; });
  if (readings.empty()) return std::nullopt;
  return Weight(readings) / kMillicores / static_cast<double>(readings.size());
}

Allowance AllowanceOf(const Evidence& evidence) {
  const auto mean = [&](const char* event) { return MeanCores(evidence, event).value_or(0); };
  const double limit = mean(kCpuLimit), cpus = mean(kCpusAllowed);
  if (limit > 0 && (cpus == 0 || limit <= cpus)) return {limit, true, mean(kCpuThrottled)};
  return {cpus};
}

std::string Cores(double cores) {
  const std::string figure = Figure(cores);
  return figure + (figure == "1" ? " core" : " cores");
}

Blamed Hottest(Stacks& stacks, const Samples& running) {
  const Blamed hot = Blame(stacks, running);
  return hot.share >= kHot ? hot : Blamed();
}

std::string HotFunction(const Blamed& hot) {
  if (hot.culprit.name.empty()) return "No function stands out by name.";
  return absl::StrCat(Percent(hot.share), " of its CPU time is in ", hot.culprit.Text(), ".");
}

std::optional<Finding> Collection(const Evidence& evidence) {
  static const Pattern kCollectors = *Pattern::Compile(kCollectorThreads);
  Stacks& stacks = evidence.stacks;
  const Profile& profile = stacks.profile;
  std::map<StringId, bool> collectors;
  const Samples collecting = Where(evidence.running, [&](const Sample& sample) {
    const StringId name = profile.thread(sample.thread).name;
    const auto [known, added] = collectors.try_emplace(name);
    if (added) known->second = kCollectors.FoundIn(profile.string(name));
    return known->second || stacks.Collects(sample.stack);
  });
  const double cores = evidence.Threads(collecting), all = evidence.Threads(evidence.running);
  if (cores < kEnoughCollected || cores < kEnoughShare * all) return std::nullopt;

  // Whoever allocates the most sets off the most collections, and is made to help with them.
  const Samples paused = evidence.InState(ReasonFrame(WaitReason::kGc));
  Samples allocating = evidence.Of(kAllocated);
  if (Weight(allocating) == 0) {
    allocating = Where(Joined(evidence.running, paused), [&](const Sample& sample) {
      return (stacks.Collects(sample.stack) || stacks.Has(sample.stack, Sign::kAllocation)) &&
             !stacks.Has(sample.stack, Sign::kSafepoint) && !stacks.Own(sample.stack).empty();
    });
  }
  const Blamed blamed = Blame(stacks, allocating);
  return evidence.About(
      collecting, {.kind = Kind::kGc,
                   .summary = absl::StrCat("Garbage collection takes ", Cores(cores), ", ",
                                           Percent(cores / all), " of its CPU time."),
                   .detail = blamed.culprit.name.empty()
                                 ? "No sample shows who allocates."
                                 : absl::StrCat(blamed.culprit.Text(), " sets off the most of it."),
                   .culprit = blamed.culprit,
                   .stake = all + evidence.Threads(paused)});
}

std::optional<Finding> Throttling(const Evidence& evidence, const Allowance& allowance) {
  const Samples waits = evidence.InState("[throttled]");
  const double held = evidence.has_waits ? evidence.Threads(waits) : allowance.throttled;
  const double cores = evidence.Threads(evidence.running);
  if (held < kEnoughThrottled || held < kEnoughShare * cores) return std::nullopt;
  const Blamed hot = Hottest(evidence.stacks, evidence.running);
  return evidence.About(
      evidence.running,
      {.kind = Kind::kThrottled,
       .summary = absl::StrCat(
           allowance.is_limit ? "Its CPU limit of " + Cores(allowance.cores) : "A CPU limit",
           " holds it back: ", Figure(held), " threads wait while it uses ", Cores(cores), "."),
       .detail = HotFunction(hot),
       .culprit = hot.culprit,
       .stake = held});
}

// A thread that spins for work yields its CPU, and nobody waits for it to come back.
Samples Queued(const Evidence& evidence) {
  return Where(evidence.InState("[run queue]"), [&](const Sample& sample) {
    return !evidence.stacks.Has(sample.stack, Sign::kYield);
  });
}

std::optional<Finding> Queueing(const Evidence& evidence, const Allowance& allowance) {
  const Samples waits = Queued(evidence);
  const double queued = evidence.Threads(waits), cores = evidence.Threads(evidence.running);
  if (queued < kEnoughQueued || queued < cores / 2 ||
      (allowance.cores > 0 && cores >= kSelfInflicted * allowance.cores))
    return std::nullopt;
  std::string cause;
  if (const std::optional<double> idle = MeanCores(evidence, kCpusIdle)) {
    const double cpus = MeanCores(evidence, kCpusAllowed).value_or(0);
    const double others = cpus - *idle - cores;
    // Threads that wake together queue behind each other, even on a node with room.
    if (others < kBusyNode * cpus || (*idle > kBusyNode * cpus && others < 2 * cores))
      return std::nullopt;
    cause = absl::StrCat("Other work takes ", Figure(others), " of the ", Cores(cpus),
                         " that it may use. ");
  }
  const Blamed hot = Hottest(evidence.stacks, evidence.running);
  return evidence.About(
      waits, {.kind = Kind::kRunQueue,
              .summary = absl::StrCat("It waits for a CPU: ", evidence.Amount(waits),
                                      " ready to run, while it gets ", Cores(cores), "."),
              .detail = cause + HotFunction(hot),
              .culprit = hot.culprit,
              .stake = queued});
}

// Many requests that add up to one core leave gaps, and overlap.
bool IsAlwaysOn(const Evidence& evidence, const Samples& samples) {
  constexpr double kWithoutGaps = 0.8;
  double covered = 0;
  for (const Stretch& stretch : Stretches(samples, 0))
    covered += static_cast<double>(stretch.until - stretch.from);
  return covered >= kWithoutGaps * evidence.seconds * 1e9;
}

std::optional<Finding> Saturation(const Evidence& evidence, const Allowance& allowance) {
  Stacks& stacks = evidence.stacks;
  const Profile& profile = stacks.profile;
  const Samples queued = Queued(evidence);
  const Samples wanted = Joined(evidence.running, queued);
  if (evidence.Threads(wanted) <
      kSaturated * std::min(allowance.is_limit ? allowance.cores : 1, 1.0))
    return std::nullopt;
  const auto finding = [&](const Samples& busy, const std::string& what, double behind = 0) {
    const Samples running = Where(
        busy, [&](const Sample& sample) { return stacks.Parts(sample.stack).kind() == kRunning; });
    const Blamed hot = Hottest(stacks, running);
    const double cores = evidence.Threads(running);
    return evidence.About(running, {.kind = Kind::kCpu,
                                    .summary = absl::StrCat(what, ": it uses ", Cores(cores), "."),
                                    .detail = HotFunction(hot),
                                    .culprit = hot.culprit,
                                    .stake = cores + behind});
  };

  const double cores = evidence.Threads(evidence.running);
  if (allowance.cores > 0 && cores >= kSelfInflicted * allowance.cores &&
      evidence.Threads(wanted) >= kSaturated * allowance.cores) {
    return finding(wanted,
                   allowance.is_limit ? "It is at its CPU limit of " + Cores(allowance.cores)
                                      : "It keeps all of its CPUs busy",
                   evidence.Threads(queued));
  }

  // Threads are told apart only by their ids.
  const Samples thread = HeaviestGroup(
      Where(wanted, [&](const Sample& sample) { return profile.thread(sample.thread).tid != 0; }),
      [&](const Sample& sample) { return profile.thread(sample.thread).tid; });
  if (evidence.Threads(thread) >= kSaturated) {
    return finding(
        thread, absl::StrCat("The thread '", profile.string(profile.thread(thread[0].thread).name),
                             "' never rests"));
  }

  const auto pid_of = [&](const Sample& sample) { return profile.thread(sample.thread).pid; };
  const Samples held = HeaviestGroup(evidence.InState(ReasonFrame(WaitReason::kGil)), pid_of);
  if (evidence.Threads(held) >= kEnoughThreads) {
    const Samples process =
        Where(wanted, [&](const Sample& sample) { return pid_of(sample) == pid_of(held[0]); });
    if (evidence.Threads(process) >= kSaturated) {
      return finding(process,
                     absl::StrCat("Its interpreter's lock allows one core, and holds up ",
                                  evidence.Amount(held)),
                     evidence.Threads(held));
    }
  }

  // One goroutine, or one job after another, moves between threads but is always on exactly one.
  const Blamed hot = Blame(stacks, evidence.running);
  const Samples under = Under(stacks, wanted, hot.culprit.name);
  if (hot.culprit.own && std::abs(evidence.Threads(under) - 1) <= 1 - kSaturated &&
      IsAlwaysOn(evidence, under))
    return finding(under, "One piece of work never rests");
  return std::nullopt;
}

}  // namespace

void FindCpuTrouble(const Evidence& evidence, Explanation& found) {
  const Allowance allowance = AllowanceOf(evidence);
  const std::optional<Finding> throttled = Throttling(evidence, allowance);
  const std::optional<Finding> collection = Collection(evidence);
  // Either is the cause of a busy core, and a throttled thread queues again with each period.
  for (const std::optional<Finding>& finding :
       {throttled, collection, throttled ? std::nullopt : Queueing(evidence, allowance),
        throttled || collection ? std::nullopt : Saturation(evidence, allowance)}) {
    if (finding) found.findings.push_back(*finding);
  }
}

}  // namespace brazier::findings
