#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "profile/accounts.h"
#include "profile/findings/blame.h"
#include "profile/findings/rules.h"
#include "profile/memory.h"
#include "profile/views/wait_summary.h"

namespace brazier::findings {
namespace {

constexpr double kMebibyte = 1 << 20;
constexpr double kMinute = 60, kHour = 3600;
constexpr size_t kFewestReadings = 9;

// Over this long, growth is no runtime's warming up.
constexpr double kLong = 10 * kMinute;

struct Growth {
  double seconds = 0;  // that were watched
  double rate = 0;     // in bytes a second
  double size = 0, limit = 0;
  int64_t from = 0, until = 0;

  double left() const { return limit > 0 ? std::max(limit - size, 0.0) / rate : HUGE_VAL; }
};

std::string Size(double bytes) { return FormatSize(static_cast<uint64_t>(bytes)); }

std::optional<Growth> GrowthOf(const Evidence& evidence, Explanation& found) {
  const Profile& profile = evidence.stacks.profile;
  std::map<int64_t, double> by_time;
  for (const Sample& sample : evidence.Of(kMemoryUsed)) {
    const absl::Span<const FrameId> stack = profile.stack(sample.stack);
    if (!stack.empty() && evidence.stacks.Name(stack.back()) != kPageCacheFrame)
      by_time[sample.time] += static_cast<double>(sample.weight);
  }
  Growth growth;
  std::vector<double> sizes;
  for (const auto& [time, size] : by_time) {
    if (!sizes.empty() && size < sizes.back() / 2) sizes.clear();  // it has started again
    if (sizes.empty()) growth.from = time;
    growth.until = time;
    sizes.push_back(size);
  }
  if (sizes.size() < kFewestReadings) return std::nullopt;
  found.checked.insert(Subject::kMemory);
  const double grown = SteadyGrowth(sizes) * static_cast<double>(sizes.size() - 1);
  growth.seconds = static_cast<double>(growth.until - growth.from) / 1e9;
  growth.rate = grown / growth.seconds;
  growth.size = sizes.back();
  for (const Sample& sample : evidence.Of(kMemoryLimit)) {
    if (sample.weight > 0) growth.limit = static_cast<double>(sample.weight);
  }
  const double least =
      growth.seconds < kLong ? kMebibyte : std::max(8 * kMebibyte, growth.size / 20);
  return grown >= least ? std::optional(growth) : std::nullopt;
}

// The last snapshot less the first, or the only one.
Samples Gained(const Samples& snapshots) {
  if (snapshots.empty()) return {};
  const auto [first, last] = std::ranges::minmax(snapshots, {}, &Sample::time);
  Samples gained;
  for (Sample sample : snapshots) {
    if (sample.time != last.time) sample.weight = sample.time == first.time ? -sample.weight : 0;
    gained.push_back(sample);
  }
  return gained;
}

// Of the first event that has a function to blame for much of `bytes`.
std::pair<Blamed, Samples> BlameMemory(const Evidence& evidence,
                                       std::initializer_list<const char*> events, double bytes,
                                       absl::FunctionRef<Samples(const Samples&)> prepare) {
  Stacks& stacks = evidence.stacks;
  for (const char* event : events) {
    const Samples samples = Where(prepare(evidence.Of(event)), [&](const Sample& sample) {
      return !stacks.Telling(sample.stack).empty();
    });
    const Blamed blamed = Blame(stacks, samples);
    if (!blamed.culprit.name.empty() && blamed.share * Weight(samples) >= bytes / 10)
      return {blamed, samples};
  }
  return {};
}

}  // namespace

void FindMemoryGrowth(const Evidence& evidence, Explanation& found) {
  const std::optional<Growth> growth = GrowthOf(evidence, found);
  if (!growth) return;
  Stacks& stacks = evidence.stacks;
  const auto& notes = stacks.profile.notes;
  const bool probed = notes.contains(kRetained), brief = growth->seconds < kLong;
  found.growing.insert(ContainerKey(evidence.labels));

  const std::string pace =
      absl::StrCat("Memory grows by ", Size(growth->rate * kMinute), " a minute");
  const double grown = growth->rate * growth->seconds;
  Samples kept = Where(evidence.Of(kRetained),
                       [&](const Sample& sample) { return !stacks.Telling(sample.stack).empty(); });
  Blamed blamed = Blame(stacks, kept);
  std::string detail;
  if (const double bytes = blamed.share * Weight(kept);
      bytes >= std::min(grown / 8, 8 * kMebibyte)) {
    detail =
        absl::StrCat(blamed.culprit.Text(), " allocated ", Size(bytes), " that is still live.");
    if (bytes < 4 * kMebibyte && growth->left() > 24 * kHour)
      return found.remarks.push_back(absl::StrCat(pace, ". ", detail));
  } else if (probed && !notes.contains(kNotFollowed) &&
             Weight(evidence.Of(kRetained)) < grown / 8) {
    return found.remarks.push_back(pace +
                                   ", but little of what it allocates stays live, as when a "
                                   "runtime's heap fills.");
  } else {
    const bool matters = growth->limit > 0 ? growth->left() < (brief ? kHour : 24 * kHour)
                         : brief           ? growth->rate >= kMebibyte
                                           : grown >= growth->size / 5;
    if (!matters) return found.remarks.push_back(pace + ", which may be no more than warming up.");
    std::tie(blamed, kept) = BlameMemory(evidence, {kInUse, kResident}, grown / 2, Gained);
    detail = absl::StrCat(
        kept.empty() ? "No sample shows who takes it."
                     : absl::StrCat(blamed.culprit.Text(), " took the most of what is new."),
        brief ? " A heap that is still filling up looks the same." : "");
  }

  const double left = growth->left();
  Finding finding = evidence.About(
      kept,
      {.kind = Finding::Kind::kMemoryGrowth,
       .summary = absl::StrCat(
           pace, ", to ", Size(growth->size), " so far",
           growth->limit == 0
               ? ""
               : absl::StrCat(
                     ", and would reach its limit of ", Size(growth->limit), " within ",
                     FormatLength(std::llround(std::min(std::ceil(left), 1e9)) * 1'000'000'000)),
           "."),
       .detail = detail,
       .culprit = blamed.culprit,
       .stake = std::clamp(10 * kMinute / std::max(left, 1.0), kEnoughThreads, 50.0),
       .event = kept.empty() ? kMemoryUsed : ""});
  finding.source.from = growth->from, finding.source.until = growth->until;
  found.findings.push_back(std::move(finding));
}

void ExplainOomKill(const std::vector<Evidence>& all, const std::string& kill, Explanation& found) {
  constexpr double kDead = 1000;
  const Profile& profile = all.front().stacks.profile;
  const size_t named = kill.rfind("(PID ");
  const int64_t pid = named != kill.npos ? strtoll(&kill[named + 5], nullptr, 10) : -1;
  const auto of_victim = [&](const Samples& samples) {
    return Where(samples,
                 [&](const Sample& each) { return profile.thread(each.thread).pid == pid; });
  };
  const Evidence& evidence = *std::ranges::max_element(all, {}, [&](const Evidence& each) {
    return std::pair(Weight(of_victim(each.Of(kResident))), Weight(of_victim(each.running)));
  });
  const auto [blamed, samples] = BlameMemory(evidence, {kResidentGrowth, kInUse, kResident},
                                             Weight(of_victim(evidence.Of(kResident))), of_victim);
  const size_t end = std::min(kill.find(". "), kill.size());
  std::string detail = samples.empty() ? "No sample shows who took the memory."
                                       : absl::StrCat(blamed.culprit.Text(), " took ",
                                                      Size(blamed.share * Weight(samples)), ".");
  if (end < kill.size()) absl::StrAppend(&detail, kill.substr(end + 1), ".");
  found.findings.push_back(
      evidence.About(samples, {.kind = Finding::Kind::kOomKill,
                               .summary = absl::StrCat("Out of memory: ", kill.substr(0, end), "."),
                               .detail = detail,
                               .culprit = blamed.culprit,
                               .stake = kDead,
                               .event = samples.empty() ? kResident : ""}));
}

}  // namespace brazier::findings
