#include "agent/events/event_kind.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "agent/events/event_names.h"
#include "agent/events/perf_features.h"
#include "agent/events/processor_events.h"
#include "agent/events/tracefs.h"
#include "base/fd.h"
#include "profile/memory.h"

namespace brazier {
namespace {

using Source = EventKind::Source;

constexpr size_t kLongestName = 4096;

size_t EditDistance(absl::string_view from, absl::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (letter != to[i]);
      diagonal = row[i + 1];
      row[i + 1] = std::min({replaced, row[i] + 1, diagonal + 1});
    }
  }
  return row.back();
}

// Empty if nothing is near. A tracepoint also matches without its group.
std::string Nearest(absl::string_view wrong, const std::vector<std::string>& names) {
  std::string nearest;
  size_t least = 2 * (wrong.size() / 3 + 1);
  for (const absl::string_view name : names) {
    if (wrong.size() > 2 * name.size()) continue;
    const absl::string_view compared =
        absl::StrContains(wrong, ':') ? name : name.substr(name.find(':') + 1);
    // People leave an ending off more often than they add a letter in the middle.
    const size_t distance = absl::StartsWith(compared, wrong) ? compared.size() > wrong.size()
                                                              : 2 * EditDistance(wrong, compared);
    if (distance < least) nearest = std::string(name);
    least = std::min(least, distance);
  }
  return nearest;
}

absl::Status Unknown(const std::string& name) {
  std::vector<std::string> names = {"cpu", "off-cpu", "wall"};
  names.insert(names.end(), std::begin(kMemoryEvents), std::end(kMemoryEvents));
  for (const auto& events : {GenericEvents(), PmuEvents()}) {
    for (const NamedEvent& event : events) names.push_back(event.name);
  }
  if (const absl::StatusOr<Tracefs> tracefs = Tracefs::Open(); tracefs.ok()) {
    for (std::string& tracepoint : tracefs->List()) names.push_back(std::move(tracepoint));
  }
  const std::string nearest = Nearest(name, names);
  return absl::NotFoundError(
      absl::StrCat("there is no event '", name, "'; ",
                   nearest.empty() ? "see 'brazier list'" : "did you mean '" + nearest + "'?"));
}

absl::StatusOr<EventKind> ReadProbe(Source source, absl::string_view rest, const char* form) {
  EventKind probe = {.source = source};
  if (source != Source::kKprobe) {
    const size_t colon = std::min(rest.find(':'), rest.size());
    probe.path = std::string(rest.substr(0, colon));
    rest.remove_prefix(std::min(colon + 1, rest.size()));
  }
  probe.symbol = std::string(rest);
  if (rest.empty() || (source != Source::kKprobe && probe.path.empty()) ||
      (source == Source::kUsdt && !absl::StrContains(rest, ':'))) {
    return absl::InvalidArgumentError(absl::StrCat("write the probe as ", form));
  }
  return probe;
}

// Takes perf's ":u", ":k" and ":p" off the end. After a PMU's closing slash the colon is optional.
void TakeModifiers(absl::string_view& name, EventKind& event) {
  const size_t mark = name.find_last_of(":/");
  if (mark == name.npos) return;
  const absl::string_view letters = name.substr(mark + 1);
  if (letters.empty() || letters.find_first_not_of("ukp") != letters.npos) return;
  const bool user = absl::StrContains(letters, 'u');
  const bool kernel = absl::StrContains(letters, 'k');
  event.exclude_kernel = user && !kernel;
  event.exclude_user = kernel && !user;
  event.precise = std::min<ptrdiff_t>(std::ranges::count(letters, 'p'), 3);
  name = name.substr(0, name[mark] == '/' ? mark + 1 : mark);
}

absl::StatusOr<EventKind> ReadEvent(absl::string_view name) {
  if (name == "off-cpu" || name == "wall" || name == "dump") {
    return EventKind{.type = PERF_TYPE_SOFTWARE,
                     .config = PERF_COUNT_SW_CPU_CLOCK,
                     .source = name == "wall"   ? Source::kWall
                               : name == "dump" ? Source::kDump
                                                : Source::kOffCpu};
  }
  if (std::ranges::count(kMemoryEvents, name) > 0) {
    return EventKind{.type = PERF_TYPE_SOFTWARE,
                     .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                     .source = name == kResident ? Source::kResident : Source::kHeap};
  }
  if (absl::ConsumePrefix(&name, "kprobe:")) {
    return ReadProbe(Source::kKprobe, name, "kprobe:SYMBOL");
  }
  if (absl::ConsumePrefix(&name, "uprobe:")) {
    return ReadProbe(Source::kUprobe, name, "uprobe:PATH:SYMBOL");
  }
  if (absl::ConsumePrefix(&name, "usdt:")) {
    return ReadProbe(Source::kUsdt, name, "usdt:PATH:PROVIDER:NAME");
  }

  EventKind event;
  TakeModifiers(name, event);
  if (name == "cpu") name = "cpu-clock";
  for (const NamedEvent& known : GenericEvents()) {
    if (name.empty() || (name != known.name && name != known.alias)) continue;
    event.type = known.type;
    event.config = known.config;
    return event;
  }
  if (absl::StartsWith(name, "r") && absl::SimpleHexAtoi(name.substr(1), &event.config)) {
    event.type = PERF_TYPE_RAW;
    return event;
  }
  if (absl::StrContains(name, '/')) {
    RETURN_IF_ERROR(EncodePmuEvent(name, event));
    return event;
  }
  if (absl::StrContains(name, ':')) {
    ASSIGN_OR_RETURN(const Tracefs tracefs, Tracefs::Open());
    const std::optional<uint64_t> id = tracefs.Find(name);
    if (!id) return absl::NotFoundError("");
    event.type = PERF_TYPE_TRACEPOINT;
    event.config = *id;
    return event;
  }
  for (const NamedEvent& known : PmuEvents()) {
    if (name == known.alias && EncodePmuEvent(known.name, event).ok()) return event;
  }
  if (EncodeProcessorEvent(std::string(name), event)) return event;
  return absl::NotFoundError("");
}

}  // namespace

bool EventKind::is_clock() const {
  return type == PERF_TYPE_SOFTWARE &&
         (config == PERF_COUNT_SW_CPU_CLOCK || config == PERF_COUNT_SW_TASK_CLOCK);
}

bool EventKind::is_tracepoint() const { return type == PERF_TYPE_TRACEPOINT; }

bool EventKind::is_probe() const {
  return source == Source::kKprobe || source == Source::kUprobe || source == Source::kUsdt;
}

bool EventKind::counts_waits() const {
  return source == Source::kOffCpu || source == Source::kWall;
}

bool EventKind::has_hits() const {
  return is_probe() || is_tracepoint() || (type == PERF_TYPE_SOFTWARE && !is_clock());
}

void EventKind::Describe(perf_event_attr& attr) const {
  attr.size = sizeof attr;
  attr.type = type;
  attr.config = config;
  attr.config1 = config1;
  attr.config2 = config2;
  attr.exclude_user = exclude_user;
  attr.exclude_kernel = exclude_kernel;
  attr.precise_ip = precise;
}

absl::Status EventKind::SetFilter(int fd) const {
  if (filter.empty() || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter.c_str()) == 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "the kernel refuses the filter ", filter, " for ", name, "; its fields are in ",
      "/sys/kernel/tracing/events/", absl::StrReplaceAll(name, {{":", "/"}}), "/format"));
}

absl::StatusOr<EventKind> FindEvent(const std::string& name) {
  if (name.empty() || name.size() > kLongestName) {
    return absl::InvalidArgumentError(
        absl::StrCat("an event's name has 1 to ", kLongestName, " bytes"));
  }
  const size_t mark = name.find(kFilterMark);
  const std::string bare = name.substr(0, mark);
  absl::StatusOr<EventKind> event = ReadEvent(bare);
  if (absl::IsNotFound(event.status())) return Unknown(bare);
  RETURN_IF_ERROR(event.status());
  event->name = bare;
  if (mark == name.npos) return event;
  if (!event->is_tracepoint())
    return absl::InvalidArgumentError("--filter is for tracepoints, and " + bare + " is none");
  event->filter = name.substr(mark + strlen(kFilterMark));
  return event;
}

absl::StatusOr<EventKind> ForSampling(EventKind event) {
  if (event.is_clock() && !event.sees_waits()) {
    event.name = "cpu";
    event.config = PERF_COUNT_SW_CPU_CLOCK;
  }
  if (event.is_clock() || event.has_hits() || !MeansUnsupported(TryEvent(event, true)))
    return event;
  const EventKind cycles = {.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES};
  const char* why = "this processor does not have it; see 'brazier list'";
  if (TryEvent(event, false) == 0) {
    why = "it can only be counted, as 'brazier stat' does";
  } else if (MeansUnsupported(TryEvent(cycles, false))) {
    why = "this machine has no hardware counters, as most virtual machines have none";
  }
  return absl::UnimplementedError(absl::StrCat("cannot sample ", event.name, ": ", why,
                                               ". For where CPU time goes, use -e cpu"));
}

int TryEvent(const EventKind& event, bool sampling) {
  perf_event_attr attr{};
  event.Describe(attr);
  attr.disabled = 1;
  attr.sample_period = sampling ? 1'000'000 : 0;
  const auto open = [&](int task, int cpu) {
    const UniqueFd fd(PerfEventOpen(attr, task, cpu));
    return fd.valid() ? 0 : errno;
  };
  int error = open(0, -1);
  if (error == EACCES) {  // an ordinary user may still count outside the kernel
    attr.exclude_kernel = 1;
    error = open(0, -1);
  }
  // A PMU outside the cores knows no tasks.
  return error == EINVAL && open(-1, 0) == 0 ? 0 : error;
}

bool MeansUnsupported(int error) {
  return error == ENOENT || error == EOPNOTSUPP || error == ENODEV || error == EINVAL ||
         error == ENXIO;
}

}  // namespace brazier
