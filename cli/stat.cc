#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/output.h"
#include "base/stop_signal.h"
#include "cli/commands.h"
#include "cli/support/child.h"
#include "cli/support/event_flags.h"
#include "cli/support/sampling_flags.h"
#include "cli/support/stat_table.h"
#include "cli/support/target_flags.h"

namespace brazier {
namespace {

constexpr char kDefaultEvents[] =
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,"
    "branch-misses,cache-references,cache-misses";

// What each use of perf's -d adds.
constexpr const char* kDetails[] = {
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses"};

constexpr char kFigures[] = R"(What the figures mean:
  task-clock        CPU time. Over the elapsed time it gives CPUs utilized: 2 is two busy cores
  context-switches  Times that a thread left a CPU, to wait or because its turn was over
  cpu-migrations    Times that a thread moved to another CPU, and so lost its caches
  page-faults       First touches of memory, and pages read back from disk
  cycles            Ticks of the processor's clock; GHz is its speed while it ran the target
  instructions      Under about 1 insn per cycle, the code mostly waits for memory
  branch-misses     Branches that the processor guessed wrong; each wastes 10 to 20 cycles
  cache-misses      Accesses that missed the cache, usually the last level
  /sec              Rates are per second of CPU time
  ( +- 1.20% )      With -r, the standard error of the mean
  (62.50%)          Events took turns on the counters: this one had that share, and is scaled up
  <not supported>   This machine has no such counter, as most virtual machines have no cycles
For a container, pod or cgroup:
  cpu-limit         Its CPU quota, in cores; cpu-limit:NAME is that of a container within it
  throttled         The share of quota periods in which it used the quota up and was stopped
  memory            In use at the end, with the page cache; memory-limit is the most it may use
  *-pressure        The share of time for which some task waited for CPU, memory or I/O

  brazier stat --container cart -d 10s
  brazier stat -r 5 -e '{cycles,instructions}' gzip -kf data)";

struct StatRequest {
  Target target;
  std::vector<std::string> command;
  std::vector<CountedEvent> events;
  absl::Duration duration = absl::InfiniteDuration();
  int64_t repeats = 1;
  int64_t interval_milliseconds = 0;
  StatStyle style;
};

// Standard error, or what -o names. A file is replaced only when there is something to put in it.
class Output {
 public:
  explicit Output(std::string path) : path_(std::move(path)) {}

  absl::Status Check() const { return is_file() ? CheckWritable(path_) : absl::OkStatus(); }

  absl::Status Write(absl::string_view text) {
    if (!is_file()) return WriteOutput(path_.empty() ? STDERR_FILENO : STDOUT_FILENO, text);
    if (!file_.valid()) {
      ASSIGN_OR_RETURN(file_, OpenFile(path_, O_WRONLY | O_CREAT | O_TRUNC));
    }
    return WriteOutput(file_.get(), text);
  }

 private:
  bool is_file() const { return !path_.empty() && path_ != "-"; }

  const std::string path_;
  UniqueFd file_;
};

std::pair<double, double> ChildrenSeconds() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return {absl::ToDoubleSeconds(absl::DurationFromTimeval(usage.ru_utime)),
          absl::ToDoubleSeconds(absl::DurationFromTimeval(usage.ru_stime))};
}

// Counts until the time is up, a signal comes, or the command or the target ends. Gives the
// command's exit status. Without -I it adds to `runs`.
absl::StatusOr<int> RunOnce(StatRequest& request, StopSignal& stop, Output& output,
                            std::vector<StatRun>& runs) {
  std::optional<Child> child;
  if (!request.command.empty()) {
    ASSIGN_OR_RETURN(Child forked, Child::Fork(request.command, false));
    child.emplace(std::move(forked));
  }
  const bool of_child = request.target.empty();
  Selection selection = request.target.tasks();
  if (of_child) {
    selection.pids = {child->pid()};
  } else {
    ASSIGN_OR_RETURN(selection, ResolveTarget(request.target, Labeller()));
  }
  // Only a whole cgroup's counters follow the processes that come later.
  bool matched = MatchesProcess(selection);
  if (!matched && selection.names_tasks()) {
    return NothingMatched(request.target);
  }
  ASSIGN_OR_RETURN(Counters counters, Counters::Open(request.events, selection, of_child));
  const auto [user, system] = ChildrenSeconds();
  Meter meter(std::move(counters), selection);
  TargetWatch watch(request.target, selection);
  LogDebug("counting has started");
  if (child) RETURN_IF_ERROR(child->Release());

  const absl::Duration interval = absl::Milliseconds(request.interval_milliseconds);
  const bool in_intervals = request.interval_milliseconds > 0;
  const absl::Time end = meter.start() + request.duration;
  absl::Time next = in_intervals ? meter.start() + interval : absl::InfiniteFuture();
  std::string heading =
      request.style.for_people() ? "#           time            counts unit  events\n" : "";
  for (bool done = false; !done;) {
    pollfd fds[] = {{stop.fd(), POLLIN}, {child ? child->fd() : -1, POLLIN}};
    const timespec wait = absl::ToTimespec(std::clamp(
        std::min(end, next) - absl::Now(), absl::ZeroDuration(), absl::Milliseconds(250)));
    ppoll(fds, std::size(fds), &wait, nullptr);
    const absl::Time now = absl::Now();
    done = fds[0].revents != 0 || now >= end || (child && child->Poll()) ||
           (!of_child && watch.Ended());
    matched = matched || meter.CountedAny() || MatchesProcess(selection);
    if (done && !matched) return NothingMatched(request.target);
    if (in_intervals && (done || now >= next)) {
      next += interval + absl::Floor(now - next, interval);
      const std::string lines = FormatStatInterval(
          meter.Take(request.events), absl::ToDoubleSeconds(now - meter.start()), request.style);
      if (matched) RETURN_IF_ERROR(output.Write(std::exchange(heading, "") + lines));
    } else if (!done) {
      meter.ReadAccounts();
    }
  }
  const std::optional<int> status = child ? child->Poll() : std::nullopt;
  if (!in_intervals) runs.push_back(meter.Take(request.events));
  if (!in_intervals && of_child && status) {
    runs.back().user = ChildrenSeconds().first - user;
    runs.back().system = ChildrenSeconds().second - system;
  }
  return stop.Wait(absl::ZeroDuration()) ? kExitDone : status.value_or(kExitDone);
}

absl::StatusOr<int> Stat(StatRequest& request, Output& output) {
  StopSignal stop;
  std::vector<StatRun> runs;
  int status = kExitDone;
  for (int64_t i = 0; i < request.repeats && !stop.Wait(absl::ZeroDuration()); ++i) {
    ASSIGN_OR_RETURN(const int last, RunOnce(request, stop, output, runs));
    if (last != kExitDone) status = last;
  }
  // A run that was cut short would spoil the mean.
  if (runs.size() > 1 && stop.Wait(absl::ZeroDuration())) runs.pop_back();
  if (runs.empty()) return status;
  const std::string title = request.target.empty()
                                ? absl::StrCat("'", absl::StrJoin(request.command, " "), "'")
                                : DescribeTarget(request.target);
  RETURN_IF_ERROR(output.Write(FormatStat(runs, title, request.style)));
  return status;
}

std::optional<std::string> Misuse(const StatRequest& request) {
  if (request.target.empty() && request.command.empty()) {
    return "say what to count: -p PID, -t TID, --comm NAME, --container ID, --pod NAME, "
           "--cgroup PATH, -a for the whole machine, or a command";
  }
  if (request.repeats < 1 || request.repeats > 10'000) return "-r takes 1 to 10,000 runs";
  if (request.repeats > 1 && request.interval_milliseconds > 0) return "give -r or -I, not both";
  if (request.repeats > 1 && request.command.empty() &&
      request.duration == absl::InfiniteDuration()) {
    return "-r needs a command or -d, to say when a run ends";
  }
  if (request.style.json && !request.style.separator.empty()) return "give -x or --json, not both";
  return std::nullopt;
}

}  // namespace

int RunStat(const Arguments& arguments) {
  StatRequest request;
  std::vector<ListedEvent> listed = *SplitEventList(kDefaultEvents);
  int details = 0;
  std::string path;
  Flags flags("stat", "Counts events for a target or a command, as perf stat does.");
  AddTargetFlags(flags, &request.target);
  AddUserAndCpuFlags(flags, &request.target);
  AddEventFlags(
      flags, [&](const std::vector<ListedEvent>& events) { listed = events; },
      "What to count; {A,B} counts a group together");
  flags.AddCounted(
      "--detailed", &details,
      "Add the caches' events; again for more. As in perf, -d without a time means this");
  flags.Respell([](std::string& word, const std::string& next) {
    const bool time_follows =
        word == "-d" && !next.empty() && strchr("0123456789.", next[0]) != nullptr;
    if (word.find_first_not_of('d', 1) == word.npos && !time_follows)
      word = absl::StrCat("--detailed=", word.size() - 1);
  });
  flags.Add("-r,--repeat", "N", &request.repeats, "Run N times, and give the mean and its spread");
  flags.Add("-I,--interval-print", "MS", &request.interval_milliseconds,
            "Print the counts of every so many milliseconds");
  flags.Add("-x,--field-separator", "SEP", &request.style.separator, "Print fields between SEP");
  flags.Add("-j,--json,--json-output", &request.style.json, "Print a JSON object for each figure");
  flags.Add("-o,--output", "FILE", &path,
            "Print here, or - for standard output, not standard error");
  AddDurationFlag(flags, &request.duration);
  flags.Command(&request.command);
  flags.Footer(kFigures);
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;
  if (flags.Given("-I") && request.interval_milliseconds < 1)
    return UsageError("-I takes 1 ms or more");
  if (!request.target.empty()) TakeSleepAsDuration(request.command, request.duration);
  if (const std::optional<std::string> misuse = Misuse(request)) return UsageError(*misuse);

  for (int level = 0; level < std::min<int>(details, std::size(kDetails)); ++level) {
    std::ranges::copy(SplitEventList(kDetails[level]).value(), std::back_inserter(listed));
  }
  absl::StatusOr<std::vector<CountedEvent>> events = FindCounters(listed);
  if (!events.ok()) return Finish(events.status());
  request.events = *std::move(events);
  Output output(path);
  if (const absl::Status status = output.Check(); !status.ok()) return Finish(status);
  const absl::StatusOr<int> status = Stat(request, output);
  return status.ok() ? *status : Finish(status.status());
}

}  // namespace brazier
