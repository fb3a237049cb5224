#include "profile/waits.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "profile/filter.h"
#include "profile/normalize.h"

namespace brazier {
namespace {

// Parts come in different batches, each of which reads the clock anew.
constexpr int64_t kSeamNanoseconds = 200'000;

// A sweep leaves out some of the scheduler's frames, which a thread that resumes has.
absl::Span<const FrameId> UserCode(const Profile& profile, const WaitingStack& stack) {
  absl::Span<const FrameId> code = stack.code;
  while (!code.empty() && profile.frame(code.back()).kind == FrameKind::kKernel)
    code.remove_suffix(1);
  return code;
}

}  // namespace

absl::string_view ReasonFrame(WaitReason reason) {
  constexpr absl::string_view kFrames[] = {"",           "[on lock]", "[on network]",
                                           "[on timer]", "[on pipe]", "[on child]",
                                           "[on GIL]",   "[on GC]",   "[for work]"};
  return kFrames[static_cast<size_t>(reason)];
}

// By names alone, since folded files have no kinds.
WaitingStack::WaitingStack(const Profile& profile, StackId stack) : code(profile.stack(stack)) {
  const auto last = [&] {
    return code.empty() ? absl::string_view() : profile.string(profile.frame(code.back()).name);
  };
  constexpr absl::string_view kStates[] = {kSleeping,   "[disk]",    "[run queue]", "[throttled]",
                                           "[stopped]", "[waiting]", kRunning};
  if (std::ranges::count(kStates, last()) == 0) return;
  state = last();
  code.remove_suffix(1);
  if (absl::StartsWith(last(), "[on ") || last() == ReasonFrame(WaitReason::kWork)) {
    reason = last();
    code.remove_suffix(1);
  }
  if (reason != ReasonFrame(WaitReason::kLock)) return;
  const auto* released = std::ranges::find_if(code, [&](FrameId frame) {
    return absl::StartsWith(profile.string(profile.frame(frame).name), kReleasedBy);
  });
  release = code.subspan(released - code.begin());
  code.remove_suffix(release.size());
}

absl::string_view WaitingStack::kind() const {
  return !reason.empty() ? reason : !state.empty() ? state : kRunning;
}

absl::string_view Unbracketed(absl::string_view name, absl::string_view opening) {
  return absl::StripSuffix(absl::StripPrefix(name, opening), "]");
}

void DropIdle(Profile& profile) {
  const size_t before = profile.samples.size();
  ApplyFilter({.no_idle = true}, profile);
  if (profile.samples.size() < before) AddClause(profile.notes[kFiltersNote], kNoIdleClause);
}

void ShareReleases(Profile& profile) {
  struct Released {
    StackId stack;
    int64_t began;
  };
  absl::flat_hash_map<std::pair<SeriesId, ThreadId>, Released> last;
  // A thread's samples are in order of time, but for a sweep's, which may come after the wait's
  // end.
  std::vector<Sample*> locked;
  for (Sample& sample : profile.samples) {
    if (WaitingStack(profile, sample.stack).reason == ReasonFrame(WaitReason::kLock))
      locked.push_back(&sample);
  }
  std::ranges::sort(locked, std::greater(), &Sample::time);
  for (Sample* sample : locked) {
    const WaitingStack own(profile, sample->stack);
    const std::pair thread(sample->series, sample->thread);
    const auto later = last.find(thread);
    if (own.release.empty()) {
      if (later == last.end() || std::abs(later->second.began - sample->time) > kSeamNanoseconds ||
          UserCode(profile, WaitingStack(profile, later->second.stack)) != UserCode(profile, own)) {
        continue;
      }
      sample->stack = later->second.stack;
    }
    last[thread] = {sample->stack, sample->time - sample->weight};
  }
}

}  // namespace brazier
