#include <deque>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "agent/capture/capture_loop.h"
#include "base/log.h"
#include "base/output.h"
#include "base/stop_signal.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/support/capture_flags.h"
#include "cli/support/child.h"
#include "cli/support/sampling_flags.h"
#include "cli/tui/report_screen.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/views/naming_gaps.h"
#include "profile/views/summary.h"

namespace brazier {
namespace {

constexpr size_t kMaxWindowBytes = 64 << 20;

struct TopRequest {
  explicit TopRequest(Flags& flags) : capture(flags) {}

  CaptureFlags capture;
  std::vector<std::string> command;
  ReportScreen::Settings view = {.live = true};
  absl::Duration delay = absl::Seconds(2);
  absl::Duration window = absl::Seconds(10);
  int64_t entries = 20;
  bool stdio = false;
};

bool IsBareNumber(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789.") == text.npos;
}

// The newest samples.
class Window {
 public:
  explicit Window(absl::Duration length) : length_(absl::ToInt64Nanoseconds(length)) {}

  void Add(Profile part) {
    bytes_ += part.bytes();
    parts_.push_back(std::move(part));
    while (parts_.size() > 1 &&
           (bytes_ > kMaxWindowBytes || parts_.back().end_time - parts_[1].start_time >= length_)) {
      bytes_ -= parts_.front().bytes();
      parts_.pop_front();
    }
  }

  Profile Merged() const {
    Profile profile;
    for (const Profile& part : parts_) Merge(part, profile);
    return profile;
  }

 private:
  const int64_t length_;
  std::deque<Profile> parts_;
  size_t bytes_ = 0;
};

// "396/s over 10s of container cart, 3 lost"
std::string Status(const Profile& profile, const std::string& event, const std::string& title) {
  const Summary summary = Summarize(profile, 0, event);
  const double seconds = static_cast<double>(std::max<int64_t>(summary.nanoseconds, 1)) / 1e9;
  return absl::StrFormat("%.0f/s over %.0fs of %s%s",
                         static_cast<double>(summary.samples) / seconds, seconds, Printable(title),
                         summary.lost > 0 ? ", " + FormatCount(summary.lost) + " lost" : "");
}

std::string PlainText(const Profile& profile, const std::string& event, const TopRequest& request,
                      const std::string& title) {
  ReportOptions options = request.view.report;
  options.event = event;
  const Report report(profile, options);
  const ReportTable table(report, request.view.show_samples);
  std::string text =
      absl::StrCat(absl::FormatTime("%H:%M:%S  ", absl::Now(), absl::LocalTimeZone()),
                   FormatCount(report.samples()), " samples of ", Printable(event), ", kernel ",
                   FormatShare(report.kernel_weight(), report.weight()), "  ",
                   Status(profile, event, title), "\n", table.Heading(), "\n");
  for (size_t i = 0; i < std::min<size_t>(report.rows().size(), request.entries); ++i) {
    absl::StrAppend(&text, table.Row(report.rows()[i]), "\n");
    if (!request.view.show_calls) continue;
    for (const CallLine& call : report.Calls(i, Report::Direction::kCallers, 0.5)) {
      absl::StrAppend(&text, table.Call(call), "\n");
    }
  }
  return text + "\n";
}

// Shows what `capture` takes until something ends it. Gives what remains to be said.
absl::StatusOr<std::vector<std::string>> Watch(const TopRequest& request, Capture& capture,
                                               StopSignal& stop, std::optional<Child>& child) {
  const CaptureSpec& spec = request.capture.spec;
  const std::string title = spec.target.empty() ? request.command[0] : DescribeTarget(spec.target);
  CaptureLoop loop = {.duration = spec.duration, .interval = request.delay};
  const Capture::State& state = loop.state;
  ASSIGN_OR_RETURN(loop.state, capture.Poll());
  ReportScreen::Settings view = request.view;
  view.events = state.events;
  view.filter = request.capture.filters.ForReading();
  if (!state.matched) LogInfo("nothing matches the target yet; waiting");
  // A command has the terminal too, and would write over a full screen.
  const std::unique_ptr<ReportScreen> screen =
      request.stdio || child ? nullptr : ReportScreen::Open(view);
  if (screen != nullptr) {
    SetLogLevel(LogLevel::kError);
    screen->Show({}, [](const Profile&, const std::string&) { return "starting"; });
    loop.first_interval = std::min(request.delay, absl::Seconds(1));
  }
  Window window(request.window);
  loop.rest = [&](absl::Duration wait) {
    if (screen != nullptr && !screen->Interact(std::exchange(wait, absl::ZeroDuration())))
      return false;
    return !stop.Wait(wait) && !(child && child->Poll());
  };
  const auto show = [&](Profile part) -> absl::Status {
    request.capture.filters.Select(part);
    if (screen == nullptr && state.matched) {
      const Profile shown = Filtered(view.filter, part);
      for (const std::string& event : state.events) {
        RETURN_IF_ERROR(Print(PlainText(shown, event, request, title)));
      }
    }
    window.Add(std::move(part));
    if (screen == nullptr) return absl::OkStatus();
    screen->Show(window.Merged(), [title, matched = state.matched](const Profile& profile,
                                                                   const std::string& event) {
      return matched ? Status(profile, event, title) : "nothing matches " + title + " yet";
    });
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(loop.Run(capture, show));
  if (!state.matched) return NothingMatched(spec.target);
  std::vector<std::string> remarks = NamingGaps(window.Merged());
  if (!state.ended.empty()) remarks.push_back(state.ended);
  return remarks;
}

absl::StatusOr<int> Top(const TopRequest& request) {
  StopSignal stop;
  std::optional<Child> child;
  if (!request.command.empty()) {
    ASSIGN_OR_RETURN(Child forked, Child::Fork(request.command, true));
    child.emplace(std::move(forked));
  }
  const CaptureFlags& wanted = request.capture;
  PipelineOptions for_child = wanted.pipeline;
  for_child.command = request.command;
  ASSIGN_OR_RETURN(const std::unique_ptr<Capture> capture,
                   wanted.spec.target.empty()
                       ? StartChildCapture(child->pid(), wanted.spec, for_child)
                       : wanted.Start());
  if (child) RETURN_IF_ERROR(child->Release());
  const absl::StatusOr<std::vector<std::string>> remarks = Watch(request, *capture, stop, child);
  SetLogLevel(LogLevel::kInfo);
  const bool interrupted = stop.Wait(absl::ZeroDuration());
  const int status = child && !interrupted ? child->Poll().value_or(kExitDone) : kExitDone;
  child.reset();  // before the capture, which may hold its cgroup
  RETURN_IF_ERROR(remarks.status());
  for (const std::string& remark : *remarks) LogInfo("%s", remark);
  return status;
}

}  // namespace

int RunTop(const Arguments& arguments) {
  Flags flags("top", "Shows a target's hottest functions as it runs, as perf top does.");
  TopRequest request(flags);
  ReportOptions& report = request.view.report;
  const auto sort = [&](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(report.keys, ParseSortKeys(text));
    return absl::OkStatus();
  };
  flags.AddJoined(
      "-s,--sort", "KEYS", ",", sort,
      "The columns: any of container,comm,pid,dso,symbol,srcline,endpoint,trace_id,span_id");
  flags.Add("--children", &report.children, "Rank by the time in a function and all it calls");
  flags.Add("-n,--show-nr-samples", &request.view.show_samples, "Show the number of samples");
  const auto delay = [&](const std::string& text) -> absl::Status {
    ASSIGN_OR_RETURN(request.delay, ParseDuration(IsBareNumber(text) ? text + "s" : text));
    return absl::OkStatus();
  };
  flags.AddParsed("--delay", "TIME", delay,
                  "Refresh this often (default 2s). As in perf, -d without a unit means this");
  flags.Respell([](std::string& word, const std::string& next) {
    if (word == "-d" && IsBareNumber(next)) word = "--delay";
    if (word.starts_with("-d") && IsBareNumber(word.substr(2))) word.replace(0, 2, "--delay=");
  });
  flags.Add("--window", &request.window, "How far back the full screen looks");
  flags.Add("--stdio", &request.stdio, "Print a table for each refresh, as on a pipe");
  flags.Add("-E,--entries", "N", &request.entries, "The rows of such a table");
  flags.Command(&request.command);
  flags.Footer(
      "With -g, callers are shown under each row. The last line of the screen lists the keys.\n\n"
      "  brazier top --pod shop/cart-0\n"
      "  brazier top --container db -e off-cpu -g --stdio -d 10s");
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;
  CaptureSpec& spec = request.capture.spec;
  if (spec.target.empty() && request.command.empty()) {
    return UsageError(
        "say what to watch: -p PID, -t TID, --comm NAME, --container ID, --pod NAME, "
        "--cgroup PATH, -a for the whole machine, or a command after --");
  }
  if (flags.Given("-F") && flags.Given("-c")) return UsageError("give -F or -c, not both");
  if (const auto level = std::ranges::find_if(spec.events, IsLevel); level != spec.events.end())
    return UsageError(*level + " is known only when a capture ends; use 'brazier record'");
  if (request.delay < absl::Milliseconds(100)) return UsageError("--delay is at least 100ms");
  if (request.entries < 1) return UsageError("-E is at least 1");
  if (!flags.Given("--sort")) {
    report.keys = {SortKey::kDso, SortKey::kSymbol};
    if (spec.target.all || spec.target.names_cgroups() || spec.target.uid ||
        !spec.target.cpus.empty()) {
      report.keys.insert(report.keys.begin(), SortKey::kContainer);
    }
  }
  request.view.show_calls = flags.Given("-g");
  if (!spec.target.empty()) TakeSleepAsDuration(request.command, spec.duration);
  const absl::StatusOr<int> status = Top(request);
  return status.ok() ? *status : Finish(status.status());
}

}  // namespace brazier
