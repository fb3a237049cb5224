// The report as a full-screen view, for a file or for samples that keep coming.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "profile/filter.h"
#include "profile/views/report.h"

namespace brazier {

// Owns the terminal while it lives. For one thread.
class ReportScreen {
 public:
  struct Settings {
    ReportOptions report;
    Filter filter;  // a key goes through its choices of frames
    bool show_samples = false;
    bool show_calls = false;          // rows start expanded
    bool live = false;                // offers a key to pause
    std::vector<std::string> events;  // a key goes through them, if there are several
  };

  // Text for the top line, for the event that is shown.
  using Status = std::function<std::string(const Profile&, const std::string& event)>;

  // Null if there is no terminal, or none that ncurses knows; print plain text then.
  static std::unique_ptr<ReportScreen> Open(const Settings& settings);
  virtual ~ReportScreen() = default;

  // Replaces what is shown, unless the user has paused. The cursor, the expanded rows and the
  // filters stay.
  virtual void Show(Profile profile, Status status) = 0;

  // Answers keys and resizing for up to `timeout`. False once the user has quit.
  virtual bool Interact(absl::Duration timeout) = 0;
};

}  // namespace brazier
