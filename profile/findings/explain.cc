#include "profile/findings/explain.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "profile/accounts.h"
#include "profile/findings/rules.h"
#include "profile/findings/wording.h"
#include "profile/memory.h"

namespace brazier::findings {
namespace {

constexpr double kShortest = 2;  // seconds of evidence
constexpr size_t kMaxFindings = 100, kMaxRemarks = 10;

Explanation ExplainOne(const Evidence& evidence) {
  Explanation found;
  if (evidence.dumps.size() > 1) found.checked.insert(Subject::kTasks);
  FindDeadlock(evidence, found);
  const bool timed = evidence.has_waits || !evidence.running.empty();
  if (timed && evidence.seconds < kShortest) {
    const char* why = evidence.seconds == 0 ? "the profile does not say how long it lasted"
                                            : "under two seconds were seen, which is too little";
    found.why_not = {{Subject::kCpu, why},
                     {Subject::kGc, why},
                     {Subject::kWaits, why},
                     {Subject::kReplies, why}};
  } else if (timed) {
    const bool has_accounts = !evidence.Of(kCpusAllowed).empty();
    const bool has_threads = std::ranges::any_of(evidence.running, [&](const Sample& sample) {
      return sample.time != 0 && evidence.stacks.profile.thread(sample.thread).tid != 0;
    });
    // A live target that has no CPU samples was idle.
    if (has_threads || has_accounts) found.checked.insert(Subject::kCpu);
    if (!evidence.running.empty() || has_accounts) found.checked.insert(Subject::kGc);
    if (evidence.has_waits || has_accounts) found.checked.insert(Subject::kThrottling);
    if (evidence.has_waits) found.checked.insert(Subject::kWaits);
    FindCpuTrouble(evidence, found);
    FindContention(evidence, found);
    FindSlowPeer(evidence, found);
    FindSlowDisk(evidence, found);
    FindStalls(evidence, found);
    RemarkOnOtherWaits(evidence, found);
  }
  FindMemoryGrowth(evidence, found);
  return found;
}

void RemarkOnGaps(const Profile& profile, Explanation& found) {
  constexpr int64_t kTolerated = 10;  // one in this many
  int64_t samples = 0, lost = 0;
  for (const Sample& sample : profile.samples) samples += sample.count > 0;
  for (const auto& [reason, count] : profile.drops) lost += std::min<int64_t>(count, INT32_MAX);
  if (lost > samples / kTolerated)
    found.remarks.push_back(absl::StrCat(lost, " samples were lost, so figures may be too low."));
  for (const auto& [subject, note] : {std::pair(Subject::kWaits, kWithoutWaits),
                                      {Subject::kReplies, kWithoutWaits},
                                      {Subject::kTasks, kWithoutDumps}}) {
    if (profile.notes.contains(note)) found.why_not[subject] = profile.notes.at(note);
  }
}

}  // namespace

Explanation Explain(const Profile& profile, const OwnCodeRules& rules) {
  Stacks stacks(profile, rules);
  const std::vector<Evidence> all = SplitByContainer(stacks);
  Explanation whole;
  for (const Evidence& evidence : all) {
    Explanation found = ExplainOne(evidence);
    if (const std::string place = PlaceOf(evidence.labels); all.size() > 1 && !place.empty()) {
      for (std::string& remark : found.remarks) remark = absl::StrCat(place, ": ", remark);
    }
    whole.Add(std::move(found));
  }
  if (const auto kill = profile.notes.find(kOomKill); kill != profile.notes.end() && !all.empty())
    ExplainOomKill(all, kill->second, whole);
  // A sidecar's must not pass for the program's.
  if (whole.why_not.contains(Subject::kReplies)) whole.checked.erase(Subject::kReplies);
  RemarkOnGaps(profile, whole);
  return whole;
}

void Rank(Explanation& explanation) {
  std::vector<Finding>& findings = explanation.findings;
  std::ranges::stable_sort(findings, std::greater(), &Finding::stake);
  std::map<std::tuple<Finding::Kind, std::string, Labels>, size_t> firsts;
  std::vector<Finding> kept;
  for (Finding& finding : findings) {
    Labels workload;
    for (const char* name : {"namespace", "workload", "container"})
      workload[name] = LabelValue(finding.source.labels, name);
    const auto [first, added] =
        firsts.try_emplace({finding.kind, finding.culprit.name, workload}, kept.size());
    if (added || workload["workload"].empty() ||
        LabelValue(kept[first->second].source.labels, "pod") ==
            LabelValue(finding.source.labels, "pod")) {
      kept.push_back(std::move(finding));
    } else {
      kept[first->second].other_pods.push_back(LabelValue(finding.source.labels, "pod"));
    }
  }
  findings = std::move(kept);
  std::vector<std::string>& remarks = explanation.remarks;
  remarks.resize(std::min(remarks.size(), kMaxRemarks));
  if (findings.size() <= kMaxFindings) return;
  remarks.push_back(absl::StrCat(findings.size() - kMaxFindings, " lesser findings are left out."));
  findings.resize(kMaxFindings);
}

}  // namespace brazier::findings
