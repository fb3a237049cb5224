#include "agent/daemon/scope.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "agent/daemon/held_samples.h"
#include "agent/requests/publication.h"
#include "profile/merge.h"
#include "profile/waits.h"

namespace brazier {
namespace {

constexpr size_t kMaxPublished = 256;

// A process's name is known only from its samples.
bool MayMatch(const Selector& selector, const Labels& labels) {
  return absl::c_all_of(selector.matchers(), [&](const Selector::Matcher& matcher) {
    return matcher.name == "process" || matcher.Matches(LabelValue(labels, matcher.name));
  });
}

// Figures of CPU use would mislead once the captures of several nodes were merged.
bool NamesOnePod(const Selector& selector) {
  return absl::c_any_of(selector.matchers(), [](const Selector::Matcher& matcher) {
    return !matcher.negated && !matcher.regular &&
           (matcher.name == "pod" || matcher.name == "pod_uid" || matcher.name == "container_id");
  });
}

}  // namespace

CapturePlan Scope::LabellingPlan(const std::function<bool(const Labels&)>& keep) {
  const auto held = std::make_shared<HeldSamples>(*this, held_bytes_);
  return {.edit =
              [this, held, keep](Profile& profile, bool last) {
                last ? held->Finish(profile) : held->Exchange(profile, absl::Now());
                Label(profile, keep);
              },
          .allows =
              [this, keep](const ContainerRef& ref, const std::string& process) {
                Labels labels = Describe(ref);
                labels["process"] = process;
                return ChoiceOf(ref) == Choice::kAllowed &&
                       (!keep || keep(labels) || AnyPublished([&](const Labels& own) {
                         return RefOf(own) == RefOf(labels) &&
                                LabelValue(own, "process") == process && keep(own);
                       }));
              }};
}

absl::StatusOr<CapturePlan> Scope::PlanMatching(const Selector& selector) {
  CapturePlan plan =
      LabellingPlan([selector](const Labels& labels) { return selector.Matches(labels); });
  if (NamesOnePod(selector))
    plan.describe = [this](const ContainerRef& ref) { return Describe(ref); };
  ASSIGN_OR_RETURN(plan.selection, Select());
  if (MayMatch(selector, Describe({}))) return plan;

  std::vector<Cgroup> matches;
  for (const Candidate& candidate : Containers()) {
    if (!MayMatch(selector, candidate.labels)) continue;
    if (!plan.selection.cgroups || candidate.cgroup.id == 0) return plan;
    const bool covered = absl::c_any_of(matches, [&](const Cgroup& parent) {
      return absl::StartsWith(candidate.cgroup.folder, parent.folder + "/");
    });
    if (!covered) matches.push_back(candidate.cgroup);
  }
  if (AnyPublished([&](const Labels& own) {
        return selector.Matches(own) && !MayMatch(selector, Describe(RefOf(own)));
      }))
    return plan;
  if (matches.empty()) {
    RETURN_IF_ERROR(Readiness());
    return absl::NotFoundError("nothing that this agent samples matches");
  }
  plan.selection.cgroups = {.hierarchy = plan.selection.cgroups->hierarchy, .include = matches};
  FindPerfEventFolders(ReadHierarchies(), *plan.selection.cgroups);
  return plan;
}

void Scope::Label(Profile& profile, const std::function<bool(const Labels&)>& keep) {
  EditSeries(profile, [this](Series& series) {
    for (auto& [name, value] : Describe(RefOf(series.labels))) {
      series.labels[name] = std::move(value);
    }
    if (!series.labels.contains(kOwnServiceName)) return;
    const std::lock_guard lock(published_mutex_);
    std::erase(published_, series.labels);
    published_.push_back(series.labels);
    if (published_.size() > kMaxPublished) published_.pop_front();
  });
  Extract(profile, [&](const Labels& labels) {
    return ChoiceOf(RefOf(labels)) != Choice::kAllowed || (keep && !keep(labels));
  });
  NamePeers(profile);
}

bool Scope::AnyPublished(const std::function<bool(const Labels&)>& test) {
  const std::lock_guard lock(published_mutex_);
  return absl::c_any_of(published_, test);
}

void Scope::NamePeers(Profile& profile) {
  if (profile.attributes_count() == 1) return;
  std::vector<std::optional<AttributesId>> named(profile.attributes_count());
  for (Sample& sample : profile.samples) {
    std::optional<AttributesId>& id = named[Index(sample.attributes)];
    if (const Labels& old = profile.attributes(sample.attributes);
        !id && old.contains(kPeer) && !old.contains(kPeerName)) {
      Labels attributes = old;
      attributes[kPeerName] = NameOfPeer(attributes[kPeer]);
      id = profile.AddAttributes(std::move(attributes));
    }
    sample.attributes = id.value_or(sample.attributes);
  }
}

void MergeEarlier(const Profile& earlier, Profile& later) {
  for (const Sample& sample : earlier.samples) {
    later.start_time = std::min(later.start_time, sample.time);
  }
  Merge(earlier, later);
}

Profile Extract(Profile& profile, const std::function<bool(const Labels&)>& test) {
  std::vector<std::optional<bool>> passes(profile.series_count());
  const auto passed = [&](const Sample& sample) {
    std::optional<bool>& known = passes[Index(sample.series)];
    if (!known) known = test(profile.series(sample.series).labels);
    return *known;
  };
  Profile taken;
  if (absl::c_none_of(profile.samples, passed)) return taken;
  Profile rest;
  MergeMetadata(profile, rest);
  Importer to_taken(profile, taken), to_rest(profile, rest);
  for (const Sample& sample : profile.samples) {
    if (passed(sample)) {
      taken.samples.push_back(to_taken.Import(sample));
    } else {
      rest.samples.push_back(to_rest.Import(sample));
    }
  }
  profile = std::move(rest);
  return taken;
}

}  // namespace brazier
