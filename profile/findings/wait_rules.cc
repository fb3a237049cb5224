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

// Of DNS, HTTP and databases, where a client that reads has asked. Redis is a queue too.
constexpr int kReplyPorts[] = {53,   80,   443,  1433, 1521,  3306, 5432,
                               8080, 8443, 9042, 9200, 11211, 27017};
constexpr int64_t kShortestLongPoll = 900'000'000;

// 0 for a client's, which is ephemeral. A server's may be too, but then the wait's frames must
// tell.
int ServerPort(const std::string& peer) {
  int port = 0;
  return absl::SimpleAtoi(peer.substr(peer.rfind(':') + 1), &port) && port < kFirstEphemeralPort
             ? port
             : 0;
}

// Waits for an answer, as opposed to those for a client or for news.
Samples Calls(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  const Profile& profile = stacks.profile;
  const Samples waits = evidence.InState(ReasonFrame(WaitReason::kNetwork));
  return Where(waits, [&](const Sample& sample) {
    const std::string& peer = LabelValue(profile.attributes(sample.attributes), kPeer);
    const bool is_call = stacks.Has(sample.stack, Sign::kClient);
    const int port = ServerPort(peer);
    if (stacks.Has(sample.stack, Sign::kRequest)) return is_call || port != 0;
    if (stacks.Has(sample.stack, Sign::kSubscription)) return false;
    // Any other read may be a consumer's, or that of a client library's own thread.
    return is_call ||
           (std::ranges::count(kReplyPorts, port) > 0 && sample.weight < kShortestLongPoll &&
            !profile.notes.contains(kCoarseWaits) && !stacks.Own(sample.stack).empty());
  });
}

// Whether it has what awaits replies without a thread, and is in no dump as asyncio's tasks are.
bool AwaitsUnseen(const Evidence& evidence) {
  Stacks& stacks = evidence.stacks;
  std::set<StackId> seen;
  return std::ranges::any_of(Joined(evidence.running, evidence.resting), [&](const Sample& sample) {
    if (!seen.insert(sample.stack).second) return false;
    const auto has = [&](FrameKind kind) {
      return std::ranges::any_of(stacks.Parts(sample.stack).code, [&](FrameId frame) {
        return stacks.profile.frame(frame).kind == kind;
      });
    };
    return has(kHidesItsTasks) ||
           (stacks.Has(sample.stack, Sign::kEventLoop) && !has(kShowsItsTasks));
  });
}

}  // namespace

void FindSlowPeer(const Evidence& evidence, Explanation& found) {
  Stacks& stacks = evidence.stacks;
  if (evidence.has_waits && !stacks.profile.notes.contains(kCoarseWaits)) {
    if (AwaitsUnseen(evidence)) {
      found.why_not[Subject::kReplies] =
          "it may await them without a thread, which no sample shows; explain what it calls";
    } else {
      found.checked.insert(Subject::kReplies);
    }
  }
  const Samples tasks = Where(evidence.tasks, [&](const Sample& sample) {
    const auto has = [&](Sign sign) { return stacks.Has(sample.stack, sign); };
    return (has(Sign::kClient) || (has(Sign::kStream) && !has(Sign::kSubscription))) &&
           has(Sign::kRequest) && !stacks.AwaitsMutex(sample.stack);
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
  const auto heaviest = [&](absl::FunctionRef<bool(const Sample&)> test) {
    return HeaviestGroup(Where(Joined(evidence.waiting, evidence.tasks), test),
                         [&](const Sample& sample) { return stacks.Parts(sample.stack).kind(); });
  };
  Samples waits =
      heaviest([&](const Sample& sample) { return stacks.Has(sample.stack, Sign::kRequest); });
  const bool in_request = evidence.Threads(waits) >= kEnoughThreads;
  if (!in_request && found.remarks.empty()) {
    waits = heaviest([&](const Sample& sample) {
      const absl::string_view reason = stacks.Parts(sample.stack).reason;
      return (reason == ReasonFrame(WaitReason::kLock) ||
              reason == ReasonFrame(WaitReason::kNetwork)) &&
             stacks.profile.thread(sample.thread).tid != 0 && !stacks.Own(sample.stack).empty();
    });
  }
  if (evidence.Threads(waits) < kEnoughThreads) return;
  found.remarks.push_back(absl::StrCat(
      in_request ? "Requests" : "Threads", " wait the most in ",
      Blame(stacks, waits).culprit.Text(), in_request ? "" : ", perhaps for work", ": ",
      evidence.Amount(waits), ", ", Unbracketed(stacks.Parts(waits[0].stack).kind()), "."));
}

}  // namespace brazier::findings
