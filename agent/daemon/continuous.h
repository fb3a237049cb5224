// The continuous profile: one recording that follows the scope and is cut into windows.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "agent/daemon/held_samples.h"
#include "agent/daemon/history.h"
#include "agent/daemon/scope.h"

namespace brazier {

// The last multiple of `unit` up to `time`.
absl::Time RoundTime(absl::Time time, absl::Duration unit);

// Tick and Stop are for one thread; any may call LookBack. The arguments must outlive it.
class Continuous {
 public:
  // `recording` is of `selection`. `sink` takes each window.
  Continuous(const AgentOptions& options, Scope& scope, Selection selection,
             std::unique_ptr<Recording> recording, std::function<void(Profile)> sink);

  // Updates the kernel's filter and ends the window, each if it is due. Gives when to call again,
  // unless the scope's bell rings first.
  absl::Time Tick(absl::Time now);

  // Ends the sampling and gives the sink all that is left.
  void Stop();

  const std::string& event() const { return options_.recording.event; }

  // Of its own event. With `cut`, it includes the window that is still open.
  absl::StatusOr<Profile> LookBack(const Target& target, absl::Duration length, bool cut = true);

 private:
  void FollowScope(absl::Time now);
  void Cut(bool last);
  absl::StatusOr<Candidates> Remembered(const Target& target, absl::Time since);

  const AgentOptions& options_;
  Scope& scope_;
  const std::unique_ptr<Recording> recording_;
  const std::function<void(Profile)> sink_;
  History history_;

  Selection selection_;
  uint64_t scope_version_ = 0;
  absl::Time scope_changed_, next_follow_, next_cut_;

  std::mutex cut_mutex_;
  HeldSamples held_;
  std::deque<std::pair<absl::Time, Profile>> unnamed_;  // each with when it was taken
};

}  // namespace brazier
