// What an agent may sample, and what those things are called.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "agent/capture/capture.h"
#include "agent/containers/matching.h"
#include "agent/daemon/options.h"
#include "base/doorbell.h"
#include "profile/selector.h"

namespace brazier {

// Whether a container may be profiled. Until the API has told us of its pod, nobody knows.
enum class Choice { kAllowed, kRefused, kUnknown };

// Thread-safe. Plans refer to it, so it must outlive their captures.
class Scope {
 public:
  virtual ~Scope() = default;

  // For the continuous profile. It may change as containers and pods come and go.
  virtual absl::StatusOr<Selection> Select() = 0;
  // Grows when Select may have something new to say.
  virtual uint64_t version() const { return 0; }
  // Rings then. Null if that never happens.
  virtual Doorbell* bell() { return nullptr; }

  // Any target that a local user names, less the pods that the policy refuses.
  virtual absl::StatusOr<CapturePlan> Plan(const Target& target) = 0;

  // What `selector` matches of the continuous profile's selection.
  absl::StatusOr<CapturePlan> PlanMatching(const Selector& selector);

  // The containers and pods in the continuous profile's selection. Their cgroups are of the
  // selection's hierarchy, and are unset where we cannot see them.
  virtual Candidates Containers() = 0;

  // All labels but `process`.
  virtual Labels Describe(const ContainerRef& ref) = 0;

  // What a value of the attribute `peer` is called, if that is known.
  virtual std::string NameOfPeer(const std::string&) { return ""; }

  // The kernel's filter lags behind a pod's birth, so samples are checked again with this.
  virtual Choice ChoiceOf(const ContainerRef&) const { return Choice::kAllowed; }

  // A failure says why no pod's choice is known yet.
  virtual absl::Status Readiness() const { return absl::OkStatus(); }

  // Whether that pod is an older one of our own pod's DaemonSet. A failure says why we cannot tell.
  virtual absl::StatusOr<bool> Replaces(const std::string& /*pod_uid*/) const { return false; }

  // Whether Describe is likely to say more of this series soon.
  virtual bool AwaitsNames(const Labels&) const { return false; }

  // How long such samples may wait.
  virtual absl::Duration Patience() const { return absl::ZeroDuration(); }

  // Names each series and peer, and drops the samples that are not allowed or that `keep` refuses.
  // Pass a new profile through HeldSamples first.
  void Label(Profile& profile, const std::function<bool(const Labels&)>& keep = nullptr);

 protected:
  // `held_bytes` is what each capture may hold back.
  explicit Scope(size_t held_bytes) : held_bytes_(held_bytes) {}

  // A plan that holds samples back while their pods are unknown, and passes the rest through Label.
  CapturePlan LabellingPlan(const std::function<bool(const Labels&)>& keep = nullptr);

 private:
  void NamePeers(Profile& profile);

  // Whether `test` holds for a series of late with labels that only its process could tell.
  bool AnyPublished(const std::function<bool(const Labels&)>& test);

  const size_t held_bytes_;
  std::mutex published_mutex_;
  std::deque<Labels> published_;
};

// A machine or a part of one, with pods from the Kubernetes API if the options say so.
std::unique_ptr<Scope> MakeNodeScope(const AgentOptions& options);

// The pod whose PID namespace we share.
absl::StatusOr<std::unique_ptr<Scope>> MakeSidecarScope(const AgentOptions& options);

// Takes the samples whose labels pass `test` out of `profile`. Neither half keeps the other's
// names.
Profile Extract(Profile& profile, const std::function<bool(const Labels&)>& test);

// Adds samples that have waited to a later profile, and widens its time range to cover them.
void MergeEarlier(const Profile& earlier, Profile& later);

}  // namespace brazier
