#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "profile/findings/blame.h"
#include "profile/findings/rules.h"

namespace brazier::findings {
namespace {

using Kind = Finding::Kind;

// A healthy service spends much of its time on quick replies. Those are trouble only when they are
// nearly all that many threads do.
constexpr int64_t kSlowReply = 50'000'000;
constexpr double kManyThreads = 4, kNearlyAll = 0.9;

constexpr int kFirstEphemeralPort = 32768;

// A client's port is ephemeral. A server's may be too, but then the wait's own frames must tell.
bool IsServer(const std::string& peer) {
  int port = 0;
  return absl::SimpleAtoi(peer.substr(peer.rfind(':') + 1), &port) && port < kFirstEphemeralPort;
}

// Waits for an answer, as opposed to those for a client or for news.
Samples Calls(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  const Profile& profile = stacks.profile;
  std::set<ThreadId> moving;
  for (const Sample& sample : Joined(evidence.running, evidence.InState("[run queue]")))
    moving.insert(sample.thread);
  const Samples waits = evidence.InState(ReasonFrame(WaitReason::kNetwork));
  return Where(waits, [&](const Sample& sample) {
    const std::string& peer = LabelValue(profile.attributes(sample.attributes), kPeer);
    if (stacks.Has(sample.stack, Sign::kSubscription) && !stacks.Has(sample.stack, Sign::kRequest))
      return false;
    if (stacks.Has(sample.stack, Sign::kClient)) return true;
    // A client library's own threads read their connections all the time.
    return IsServer(peer) &&
           (stacks.Has(sample.stack, Sign::kRequest) ||
            (moving.contains(sample.thread) && !stacks.Own(sample.stack).empty()));
  });
}

}  // namespace

void FindSlowPeer(const Evidence& evidence, Explanation& found) {
  Stacks& stacks = evidence.stacks;
  const Samples tasks = Where(evidence.tasks, [&](const Sample& sample) {
    return stacks.Has(sample.stack, Sign::kClient) && stacks.Has(sample.stack, Sign::kRequest) &&
           !stacks.AwaitsMutex(sample.stack);
  });
  const Samples calls = HeaviestGroup(Joined(Calls(evidence), tasks), [&](const Sample& sample) {
    return PeerOf(stacks.profile, sample);
  });
  const double threads = evidence.Threads(calls);
  if (threads < kEnoughThreads) return;
  const double outside = evidence.Threads(Where(Calls(evidence), [&](const Sample& sample) {
    return !stacks.Has(sample.stack, Sign::kRequest);
  }));
  const double share = threads / (evidence.Active() + outside + evidence.Threads(tasks));
  const double slow = evidence.Threads(Where(calls, [&](const Sample& sample) {
    return sample.weight >= kSlowReply && stacks.profile.thread(sample.thread).tid != 0;
  }));
  if (!(!stacks.profile.notes.contains(kCoarseWaits) && slow >= kEnoughThreads &&
        share >= kEnoughShare) &&
      !(threads >= (tasks.empty() ? kManyThreads : 1) && share >= kNearlyAll))
    return;

  const std::string peer = PeerOf(stacks.profile, calls[0]);
  const Culprit caller = Blame(stacks, calls).culprit;
  found.findings.push_back(evidence.About(
      calls,
      {.kind = Kind::kNetwork,
       .summary = absl::StrCat(evidence.Who(calls), " wait on ", peer.empty() ? "a peer" : peer,
                               ": ", evidence.Amount(calls), ", in ", caller.Text(), "."),
       .detail = absl::StrCat("That is ", Percent(std::min(share, 1.0)),
                              " of the time that is spent on work."),
       .culprit = caller,
       .stake = threads}));
}

void FindSlowDisk(const Evidence& evidence, Explanation& found) {
  Stacks& stacks = evidence.stacks;
  // The state also covers the kernel's own locks, and a vfork.
  const Samples waits = Where(evidence.InState("[disk]"), [&](const Sample& sample) {
    return stacks.Has(sample.stack, Sign::kDiskIo);
  });
  const double threads = evidence.Threads(waits);
  if (threads < kEnoughThreads || threads < kEnoughShare * evidence.Active()) return;
  const Culprit caller = Blame(stacks, waits).culprit;
  found.findings.push_back(evidence.About(
      waits, {.kind = Kind::kDisk,
              .summary = absl::StrCat(evidence.Who(waits), " wait for the disk: ",
                                      evidence.Amount(waits), ", in ", caller.Text(), "."),
              .culprit = caller,
              .stake = threads}));
}

void RemarkOnOtherWaits(const Evidence& evidence, Explanation& found) {
  Stacks& stacks = evidence.stacks;
  if (!found.findings.empty()) return;
  const Samples waits = HeaviestGroup(
      Where(Joined(evidence.waiting, evidence.tasks),
            [&](const Sample& sample) { return stacks.Has(sample.stack, Sign::kRequest); }),
      [&](const Sample& sample) { return stacks.Parts(sample.stack).kind(); });
  if (evidence.Threads(waits) < kEnoughThreads) return;
  found.remarks.push_back(absl::StrCat(
      "Requests wait the most in ", Blame(stacks, waits).culprit.Text(), ": ",
      evidence.Amount(waits), ", ", Unbracketed(stacks.Parts(waits[0].stack).kind()), "."));
}

}  // namespace brazier::findings
