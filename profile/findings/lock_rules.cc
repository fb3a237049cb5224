#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "profile/dump.h"
#include "profile/findings/blame.h"
#include "profile/findings/rules.h"
#include "profile/views/dump_groups.h"
#include "profile/views/wait_summary.h"

namespace brazier::findings {
namespace {

using Kind = Finding::Kind;

constexpr double kLongEnough = 5;  // seconds, to say that something does not move
constexpr double kAllTheTime = 0.95;
constexpr double kStuck = 100;  // a stake beyond that of any slowness
constexpr size_t kMaxListed = 4;

Samples MutexWaits(const Evidence& evidence, const Samples& samples) {
  return Where(samples,
               [&](const Sample& sample) { return evidence.stacks.AwaitsMutex(sample.stack); });
}

bool Mostly(const Evidence& evidence, const Samples& samples, Sign sign) {
  const auto has = [&](const Sample& sample) { return evidence.stacks.Has(sample.stack, sign); };
  return 2 * Weight(Where(samples, has)) > Weight(samples);
}

// All that a holder may be doing.
Samples Work(const Evidence& evidence) {
  return Joined(evidence.running,
                Where(Joined(evidence.waiting, evidence.tasks), [&](const Sample& sample) {
                  return !evidence.stacks.AwaitsMutex(sample.stack);
                }));
}

// "waits on 10.4.0.9:5432"
std::string Activity(const Evidence& evidence, const Samples& work, const Culprit& holder) {
  Stacks& stacks = evidence.stacks;
  const Samples most = HeaviestGroup(work, [&](const Sample& sample) {
    const absl::string_view kind = stacks.Parts(sample.stack).kind();
    return kind == "[run queue]" || kind == ReasonFrame(WaitReason::kGil) ? kRunning : kind;
  });
  const WaitingStack parts = stacks.Parts(most[0].stack);
  const std::string peer =
      PeerOf(stacks.profile,
             HeaviestGroup(most, [](const Sample& sample) { return sample.attributes; })[0]);
  const Culprit inner = Blame(stacks, most).culprit;
  const std::string place = inner.name == holder.name ? "" : " in " + inner.Text();
  if (!peer.empty()) return absl::StrCat("waits on ", peer, place);
  if (parts.state == "[disk]") return "waits for the disk" + place;
  if (parts.state == "[throttled]") return "is throttled" + place;
  if (parts.state != kSleeping || parts.reason == ReasonFrame(WaitReason::kGil))
    return "computes" + place;
  if (parts.reason == ReasonFrame(WaitReason::kTimer)) return "sleeps" + place;
  if (parts.reason == ReasonFrame(WaitReason::kNetwork)) return "waits on the network" + place;
  return "waits" + place;
}

struct Holder {
  Samples work;  // empty if it is not known
  Culprit culprit;
  bool rests = false;  // it keeps the lock while it waits for work, as a pool's leader does
};

// The dump names the thread that has the lock.
Holder OwnerInDump(const Evidence& evidence, const Culprit& waiter) {
  if (evidence.dumps.empty()) return {};
  Stacks& stacks = evidence.stacks;
  const Samples& dump = evidence.dumps.back();
  for (const Sample& sample : Under(stacks, MutexWaits(evidence, dump), waiter.name)) {
    int32_t tid = 0;
    if (!absl::SimpleAtoi(LabelValue(stacks.profile.attributes(sample.attributes), kLockOwner),
                          &tid))
      continue;
    const Samples owner = Where(
        dump, [&](const Sample& each) { return stacks.profile.thread(each.thread).tid == tid; });
    if (!owner.empty())
      return {owner, Blame(stacks, owner).culprit, stacks.Parts(owner[0].stack).idle()};
  }
  return {};
}

// A lock is often released by a helper, or by a waiter that only passes it on. Its holder is the
// innermost of the releasing functions that is at work for much of the time in which somebody
// waits.
Holder HolderOf(const Evidence& evidence, const Samples& waits, const Culprit& waiter) {
  constexpr int kMostReleasers = 4;
  Stacks& stacks = evidence.stacks;
  Samples released =
      Where(waits, [&](const Sample& each) { return !stacks.Parts(each.stack).release.empty(); });
  if (Weight(released) < kEnoughShare * Weight(waits)) return OwnerInDump(evidence, waiter);

  double contended = 0;
  for (const Stretch& stretch : Stretches(waits, 0))
    contended += static_cast<double>(stretch.until - stretch.from);
  const double enough = kEnoughShare * std::min(contended, Weight(released));
  const Samples work = Work(evidence);
  const auto releaser = [&](const Sample& each) {
    return stacks.Name(stacks.Parts(each.stack).release.back());
  };
  for (int tried = 0; tried < kMostReleasers && !released.empty(); ++tried) {
    const Sample most = HeaviestGroup(released, releaser)[0];
    const absl::Span<const FrameId> callers = stacks.Parts(most.stack).release.subspan(1);
    for (auto frame = callers.rbegin(); frame != callers.rend(); ++frame) {
      const absl::string_view name = Unbracketed(stacks.Name(*frame), kReleasedIn);
      if (absl::StartsWith(name, "[")) continue;  // it has none
      Samples under = Under(stacks, work, name);
      if (under.empty() || Weight(under) < enough) continue;
      const Culprit culprit = HeaviestLine(stacks, under, name);
      return {std::move(under), culprit};
    }
    std::erase_if(released, [&](const Sample& each) { return releaser(each) == releaser(most); });
  }
  return {.rests = true};
}

std::optional<Finding> Cycle(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  const size_t dumps = evidence.dumps.size();
  // Java's owners are read while they run, so a cycle is to be seen twice if it can be.
  const auto cycles_in = [&](size_t dump) {
    std::vector<std::vector<DumpedProcess::Member>> cycles;
    for (DumpedProcess& process : GroupDump(stacks.profile, evidence.dumps[dump]))
      std::ranges::move(process.deadlocks, std::back_inserter(cycles));
    return cycles;
  };
  if (dumps == 0 || (dumps > 1 && cycles_in(dumps - 2).empty())) return std::nullopt;
  const auto cycles = cycles_in(dumps - 1);
  if (cycles.empty()) return std::nullopt;

  Samples members;
  std::vector<std::string> places;
  for (const DumpedProcess::Member& member : cycles[0]) {
    members.push_back(*member.sample);
    if (places.size() == kMaxListed) continue;
    places.push_back(absl::StrCat("'", stacks.profile.string(member.thread.name), "' (",
                                  member.thread.tid, ") in ",
                                  Blame(stacks, {*member.sample}).culprit.Text()));
  }
  const size_t behind = MutexWaits(evidence, evidence.dumps.back()).size();
  return evidence.About(
      members,
      {.kind = Kind::kDeadlock,
       .summary = members.size() == 1
                      ? "A thread waits for a lock that it holds itself: " + places[0] + "."
                      : absl::StrCat(members.size(), " threads wait for each other's locks: ",
                                     absl::StrJoin(places, ", and "), "."),
       .detail = behind > members.size()
                     ? absl::StrCat(behind - members.size(), " more wait for a lock.")
                     : "",
       .culprit = Blame(stacks, {members[0]}).culprit,
       .stake = kStuck + static_cast<double>(behind)});
}

Samples StuckThreads(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  std::map<int32_t, Samples> by_thread;
  for (const Sample& sample : MutexWaits(evidence, evidence.waiting))
    by_thread[stacks.profile.thread(sample.thread).tid].push_back(sample);
  // Whoever has run, or has been given a lock, has moved.
  for (const Sample& sample : Joined(evidence.running, evidence.waiting)) {
    const WaitingStack parts = stacks.Parts(sample.stack);
    if (parts.state != kSleeping || !parts.release.empty())
      by_thread.erase(stacks.profile.thread(sample.thread).tid);
  }
  Samples stuck;
  for (const auto& [tid, waits] : by_thread) {
    if (tid != 0 && evidence.Threads(waits) >= kAllTheTime) stuck = Joined(std::move(stuck), waits);
  }
  return stuck;
}

// Dumps cannot tell whether a task has moved between them. So it is stuck only if its runtime says
// for how long it has waited, or if nobody is at work who could release the lock.
Samples StuckTasks(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  const Samples waits = MutexWaits(evidence, evidence.tasks);
  if (waits.empty() || evidence.dumps.size() < 2) return {};
  const bool at_work = std::ranges::any_of(Work(evidence), [&](const Sample& sample) {
    const WaitingStack parts = stacks.Parts(sample.stack);
    const bool is_channel =
        parts.kind() == kSleeping || parts.reason == ReasonFrame(WaitReason::kLock);
    const bool is_go = LabelValue(stacks.profile.attributes(sample.attributes), kTaskReason) != "";
    return !(is_go && is_channel) && !stacks.Own(sample.stack).empty();
  });
  std::map<StackId, std::set<int64_t>> seen;
  for (const Sample& sample : waits) seen[sample.stack].insert(sample.time);
  return Where(waits, [&](const Sample& sample) {
    double millis = 0;
    const Labels& attributes = stacks.profile.attributes(sample.attributes);
    return seen[sample.stack].size() == evidence.dumps.size() &&
           (!at_work || (absl::SimpleAtod(LabelValue(attributes, kWaitedMillis), &millis) &&
                         millis >= 1000 * evidence.seconds));
  });
}

std::optional<Finding> Standstill(const Evidence& evidence, Explanation& found) {
  if (evidence.seconds < kLongEnough) return std::nullopt;
  const Samples stuck = Joined(StuckThreads(evidence), StuckTasks(evidence));
  // A holder in another process is out of sight, and restarting this one would not help.
  if (stuck.empty() || Mostly(evidence, stuck, Sign::kDatabaseLock)) return std::nullopt;
  const Culprit waiter = Blame(evidence.stacks, stuck).culprit;
  const Holder owner = OwnerInDump(evidence, waiter);
  const bool in_request = evidence.Who(stuck) == absl::string_view("Requests");
  // A holder that is at work is FindContention's to name.
  if (!owner.work.empty() && !(owner.rests && in_request)) return std::nullopt;
  // Idle workers and standbys wait like this too, but all in one place.
  std::set<FrameId> places;
  for (const Sample& sample : stuck) {
    const std::vector<FrameId>& own = evidence.stacks.Own(sample.stack);
    if (!own.empty()) places.insert(own.back());
  }
  if (!in_request && places.size() < 2) {
    found.remarks.push_back(absl::StrCat("Waiting for a lock throughout, perhaps for work: ",
                                         evidence.Amount(stuck), ", in ", waiter.Text(), "."));
    return std::nullopt;
  }
  if (Mostly(evidence, stuck, Sign::kFileLock)) return std::nullopt;
  return evidence.About(
      stuck,
      {.kind = Kind::kDeadlock,
       .summary = absl::StrCat(evidence.Who(stuck), " have waited for a lock for all of ",
                               FormatLength(evidence.until - evidence.from), ": ",
                               evidence.Amount(stuck), ", in ", waiter.Text(), "."),
       .detail = owner.rests ? "Its holder has gone back to waiting for work without releasing it."
                             : "Nobody released it in that time.",
       .culprit = waiter,
       .stake = kStuck + evidence.Threads(stuck),
       .event = evidence.dumps.empty() ? "" : kDumpEvent});
}

// A process of which every dump has a stopped thread.
std::optional<Finding> Stoppage(const Evidence& evidence) {
  const Profile& profile = evidence.stacks.profile;
  std::map<int32_t, Samples> stopped;  // a thread from each dump
  for (size_t i = 0; i < evidence.dumps.size(); ++i) {
    for (const Sample& sample : evidence.dumps[i]) {
      if (evidence.stacks.Parts(sample.stack).state != "[stopped]") continue;
      Samples& seen = stopped[profile.thread(sample.thread).pid];
      if (seen.size() == i) seen.push_back(sample);
    }
  }
  stopped.erase(0);
  if (stopped.empty()) return std::nullopt;
  // One that is being traced stops all the time, and runs in between.
  for (const Sample& sample : Joined(evidence.running, evidence.InState("[run queue]")))
    stopped.erase(profile.thread(sample.thread).pid);
  for (const auto& [pid, seen] : stopped) {
    if (seen.size() < std::max<size_t>(evidence.dumps.size(), 2)) continue;
    return evidence.About(
        seen, {.kind = Kind::kDeadlock,
               .summary = absl::StrCat("Process ", pid, " has been stopped, by a signal or a ",
                                       "debugger, for all of ",
                                       FormatLength(evidence.until - evidence.from), "."),
               // Beside others that work, it may be no more than somebody's suspended editor.
               .stake = evidence.running.empty() ? kStuck : 0,
               .step = absl::StrCat("let it go on, from its node: kill -CONT ", pid)});
  }
  return std::nullopt;
}

}  // namespace

void FindDeadlock(const Evidence& evidence, Explanation& found) {
  if (std::optional<Finding> stopped = Stoppage(evidence))
    found.findings.push_back(*std::move(stopped));
  std::optional<Finding> finding = Cycle(evidence);
  if (!finding) finding = Standstill(evidence, found);
  if (finding) found.findings.push_back(*std::move(finding));
}

void FindContention(const Evidence& evidence, Explanation& found) {
  Stacks& stacks = evidence.stacks;
  const Samples tasks = MutexWaits(evidence, evidence.tasks);
  Samples waits = Joined(MutexWaits(evidence, evidence.waiting), tasks);
  if (std::ranges::any_of(found.findings, [](const Finding& each) {
        return each.kind == Kind::kDeadlock && each.step.empty();
      })) {
    std::erase_if(waits,
                  [&](const Sample& sample) { return stacks.Parts(sample.stack).release.empty(); });
  }
  const double threads = evidence.Threads(waits);
  if (threads < kEnoughThreads ||
      threads < kEnoughShare * (evidence.Active() + evidence.Threads(tasks)))
    return;
  const Culprit waiter = Blame(stacks, waits).culprit;
  const Holder holder = HolderOf(evidence, waits, waiter);
  const bool may_be_idle =
      holder.rests || (holder.work.empty() && (tasks.empty() || !StuckTasks(evidence).empty()));
  const bool in_database = Mostly(evidence, waits, Sign::kDatabaseLock);
  if (may_be_idle && !in_database && evidence.Who(waits) != absl::string_view("Requests")) return;

  std::string detail =
      in_database ? "Another session holds it. Ask the database which, as with pg_blocking_pids."
      : Mostly(evidence, waits, Sign::kFileLock) ? "It is a file's. 'lslocks' shows who holds it."
                                                 : "Its holder is not known.";
  if (!holder.work.empty()) {
    detail = absl::StrCat("It is held by ", holder.culprit.Text(), ", which ",
                          Activity(evidence, holder.work, holder.culprit), ".");
  } else if (const Samples beside = Under(stacks, Work(evidence), waiter.name);
             evidence.Threads(beside) >= kEnoughThreads) {
    absl::StrAppend(&detail, " Meanwhile the same function ", Activity(evidence, beside, waiter),
                    ".");
  }
  found.findings.push_back(evidence.About(
      waits, {.kind = Kind::kLock,
              .summary = absl::StrCat(evidence.Who(waits), " wait for a lock: ",
                                      evidence.Amount(waits), ", in ", waiter.Text(), "."),
              .detail = detail,
              .culprit = holder.culprit.name.empty() ? waiter : holder.culprit,
              // What the holder does is part of this, and must not outrank it.
              .stake = threads + std::min(evidence.Threads(holder.work), 1.0)}));
}

}  // namespace brazier::findings
