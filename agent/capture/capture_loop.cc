#include "agent/capture/capture_loop.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/capture/sparing_importer.h"
#include "base/units.h"
#include "profile/fold.h"
#include "profile/merge.h"
#include "profile/waits.h"

namespace brazier {
namespace {

// Between looks at signals and at the target. The agent also drops a client that is silent.
constexpr absl::Duration kTick = absl::Milliseconds(250);

}  // namespace

absl::Status CaptureLoop::Run(Capture& capture, const std::function<absl::Status(Profile)>& take) {
  const absl::Time end = absl::Now() + duration;
  absl::Time next = absl::Now() + first_interval;
  const auto pass_on = [&](absl::StatusOr<Profile> part) {
    if (!part.ok()) return part.status();
    state.matched |= !part->samples.empty();
    return take(*std::move(part));
  };
  while (state.ended.empty()) {
    const bool goes_on =
        rest(std::clamp(std::min(next, end) - absl::Now(), absl::ZeroDuration(), kTick));
    ASSIGN_OR_RETURN(state, capture.Poll());
    const absl::Time now = absl::Now();
    if (!goes_on || now >= end) {
      state.ended.clear();
      break;
    }
    if (now < next || !state.ended.empty()) continue;
    // A last part of a few milliseconds would only mislead, so it joins the one before it.
    const bool near_the_end = end - now < interval / 4;
    next = near_the_end ? end : now + interval;
    if (near_the_end) continue;
    RETURN_IF_ERROR(pass_on(capture.Take()));
    progress();
  }
  const std::string ended = state.ended;  // the last part cuts nothing short
  const absl::Status status = pass_on(capture.Finish());
  state.ended = ended;
  return status;
}

// Parts are taken as they come, while the container runtime still knows their containers' names.
absl::Status CaptureLoop::Gather(Capture& capture, uint64_t max_bytes, Profile& profile) {
  const absl::Cleanup share = [&] {
    if (std::ranges::any_of(Events(profile), IsWaitEvent)) ShareReleases(profile);
  };
  return Run(capture, [&](const Profile& part) {
    SparingImporter importer(part, profile, std::min(max_bytes, state.max_bytes));
    for (const Sample& sample : part.samples) importer.Append(sample);
    MergeMetadata(part, profile);
    for (const auto& [name, text] : part.notes)
      profile.notes[name] = text;  // the last cover it all
    if (state.ended.empty() && profile.bytes() > std::min(max_bytes, state.max_bytes))
      state.ended = absl::StrCat(kFull, ", at ", FormatSize(profile.bytes()));
    return absl::OkStatus();
  });
}

}  // namespace brazier
