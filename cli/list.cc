#include <fnmatch.h>
#include <linux/perf_event.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "agent/events/event_names.h"
#include "agent/events/processor_events.h"
#include "agent/events/tracefs.h"
#include "agent/sampling/bpf/heap_probes.h"
#include "agent/sampling/bpf/hooks.h"
#include "base/log.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/support/target_flags.h"
#include "profile/memory.h"

namespace brazier {
namespace {

struct Section {
  const char* word;  // that asks for it alone, as in perf
  const char* label;
};

constexpr Section kTime = {"time", "Time"};
constexpr Section kMemory = {"memory", "Memory"};
constexpr Section kHardware = {"hw", "Hardware event"};
constexpr Section kSoftware = {"sw", "Software event"};
constexpr Section kCache = {"cache", "Hardware cache event"};
constexpr Section kPmu = {"pmu", "Kernel PMU event"};
constexpr Section kProcessor = {"pmu", "Processor event"};
constexpr Section kTracepoint = {"tracepoint", "Tracepoint event"};
constexpr Section kProbe = {"probe", "Probe"};
constexpr Section kUsdt = {"usdt", "USDT probe"};

constexpr char kUnsupported[] = "not supported here";

std::string Verdict(const absl::StatusOr<EventKind>& event) {
  const int error = event.ok() ? TryEvent(*event, false) : ENOENT;
  if (error != 0) return MeansUnsupported(error) ? kUnsupported : "not permitted";
  return TryEvent(*event, true) == 0 ? "" : "for stat only";
}

class Listing {
 public:
  explicit Listing(std::vector<std::string> patterns) : patterns_(std::move(patterns)) {}

  bool Wants(const Section& section, const std::string& name) const {
    return patterns_.empty() || std::ranges::any_of(patterns_, [&](const std::string& pattern) {
             if (IsSection(pattern)) return pattern == section.word;
             return fnmatch(("*" + pattern + "*").c_str(), name.c_str(), FNM_CASEFOLD) == 0;
           });
  }

  void Add(const Section& section, const std::string& name, const std::string& verdict = "") {
    if (!Wants(section, name)) return;
    absl::StrAppendFormat(&text_, "  %-50s [%s]%s%s\n", Printable(name), section.label,
                          verdict.empty() ? "" : " ", verdict);
  }

  // Asks the kernel whether it works.
  void Try(const Section& section, const NamedEvent& event) {
    const std::string name = event.name + (event.alias.empty() ? "" : " OR " + event.alias);
    if (Wants(section, name)) Add(section, name, Verdict(FindEvent(event.name)));
  }

  const std::string& text() const { return text_; }

 private:
  static bool IsSection(const std::string& word) {
    return std::ranges::any_of(
        std::initializer_list<Section>{kTime, kMemory, kHardware, kSoftware, kCache, kPmu,
                                       kTracepoint, kProbe, kUsdt},
        [&](const Section& section) { return word == section.word; });
  }

  std::vector<std::string> patterns_;
  std::string text_;
};

void AddMachineEvents(Listing& listing) {
  listing.Try(kTime, {"cpu"});
  const bool has_btf = access("/sys/kernel/btf/vmlinux", F_OK) == 0;
  for (const char* name : {"off-cpu", "wall"})
    listing.Add(kTime, name, has_btf ? "" : kUnsupported);
  const char* probes = HeapProbes::Check().ok() ? "" : "for Go only here";
  listing.Add(kMemory, kRetained, probes);
  listing.Add(kMemory, kAllocated, probes);
  listing.Add(kMemory, kInUse, "for Go only");
  listing.Add(kMemory, kResident, has_btf ? "" : kUnsupported);
  for (const NamedEvent& event : GenericEvents()) {
    const bool hardware = event.type == PERF_TYPE_HARDWARE;
    listing.Try(event.type == PERF_TYPE_HW_CACHE ? kCache
                : hardware                       ? kHardware
                                                 : kSoftware,
                event);
  }
  for (const NamedEvent& event : PmuEvents()) listing.Try(kPmu, event);
  // libpfm4 goes by the processor's model, which a virtual machine shows without its counters.
  if (Verdict(FindEvent("cycles")) != kUnsupported) {
    for (const std::string& name : ProcessorEvents()) listing.Add(kProcessor, name);
  }
  // Tracepoints are not tried, since closing each takes the kernel tens of milliseconds.
  const absl::StatusOr<Tracefs> tracefs = Tracefs::Open();
  if (!tracefs.ok()) LogWarning("%s", tracefs.status().message());
  if (tracefs.ok()) {
    for (const std::string& name : tracefs->List()) listing.Add(kTracepoint, name);
  }
  listing.Add(kProbe, "kprobe:SYMBOL", HasProbes("kprobe") ? "" : kUnsupported);
  for (const char* form : {"uprobe:PATH:SYMBOL", "usdt:PATH:PROVIDER:NAME"}) {
    listing.Add(kProbe, form, HasProbes("uprobe") ? "" : kUnsupported);
  }
}

}  // namespace

int RunList(const Arguments& arguments) {
  Flags flags("list", "Lists the events that -e takes, and marks those that do not work here.");
  std::vector<std::string> patterns;
  Target target;
  flags.Positional(
      "PATTERN", &patterns,
      "Part of a name, with * and ?; or time, memory, hw, sw, cache, pmu, tracepoint, probe "
      "or usdt");
  AddTargetFlags(flags, &target);
  flags.Footer(
      "With a target, it adds the USDT probes of the files that the target maps.\n\n"
      "  brazier list 'sys_enter_*read'\n"
      "  brazier list usdt --container db");
  if (const std::optional<int> status = flags.Parse(arguments)) return *status;

  Listing listing(patterns);
  AddMachineEvents(listing);
  if (!target.empty()) {
    const absl::StatusOr<Selection> selection = ResolveTarget(target, Labeller());
    if (!selection.ok()) return Finish(selection.status());
    for (const std::string& name : ListUsdtProbes(*selection)) {
      listing.Add(kUsdt, name, HasProbes("uprobe") ? "" : kUnsupported);
    }
  }
  if (listing.text().empty()) LogInfo("no event matches");
  return Finish(Print(listing.text()));
}

}  // namespace brazier
