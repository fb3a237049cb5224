#include "agent/sampling/bpf/bpf_sampling.h"

#include <bpf/bpf.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/bpf/narrowing.h"
#include "agent/containers/tasks.h"
#include "agent/events/rights.h"
#include "agent/sampling/bpf/calls.h"
#include "agent/sampling/bpf/hooks.h"
#include "base/bytes.h"
#include "base/file.h"

BRAZIER_BPF_CODE(EntryCode, entry)
BRAZIER_BPF_CODE(MemoryCode, memory)

namespace brazier {
namespace {

#ifdef BZ_X86_64
constexpr bool kTracesFaults = true;
#else
constexpr bool kTracesFaults = false;  // it has no such tracepoints
#endif

// Every runtime puts a container in its own cgroup of the cpu controller. 0 if that is in v2.
int CpuHierarchy() {
  const std::string text = ReadFile("/proc/self/cgroup").value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ':');
    int id = 0;
    if (fields.size() > 2 && absl::StrContains(absl::StrCat(",", fields[1], ","), ",cpu,") &&
        absl::SimpleAtoi(fields[0], &id)) {
      return id;
    }
  }
  return 0;
}

absl::StatusOr<bz_settings> SettingsFor(const SamplingOptions& options) {
  struct stat pid_namespace{};
  if (stat("/proc/self/ns/pid", &pid_namespace) != 0) return ErrnoError("cannot read /proc/self");
  const Selection& selection = options.selection;
  const uint8_t pid_filter = selection.inherit ? BZ_PIDS_AND_CHILDREN : BZ_PIDS_ALONE;
  bz_settings settings = {
      .recording = options.recording,
      .pid_namespace = static_cast<uint32_t>(pid_namespace.st_ino),
      .filter_hierarchy = selection.cgroups ? selection.cgroups->hierarchy : -1,
      .label_hierarchy = CpuHierarchy(),
      .max_depth = options.max_depth,
      .filter_pids = selection.pids.empty() ? uint8_t{0} : pid_filter,
      .filter_tids = !selection.tids.empty(),
      .page_size = static_cast<uint32_t>(getpagesize()),
      .yields = options.yields,
      .continuous = options.continuous,
      .period = static_cast<uint64_t>(options.period),
      .interval =
          options.frequency > 0 ? 1'000'000'000 / static_cast<uint64_t>(options.frequency) : 0,
  };
  selection.comm.copy(settings.comm, sizeof settings.comm - 1);
  if (options.event.sees_waits()) ListCalls(settings);
  // A CPU's batch of changes to a count is twice the number of CPUs.
  const uint64_t huge_pages = settings.page_size / 8;
  if (2 * OnlineCpus().size() < huge_pages - huge_pages / 4) settings.huge_pages = huge_pages;
  return settings;
}

absl::StatusOr<bz_narrowing> NarrowingFor(const SamplingOptions& options) {
  const Selection& selection = options.selection;
  if (!options.event.filter.empty()) {
    return absl::InvalidArgumentError(
        "the kernel applies --filter only to the perf sampler's events; leave --sampler out");
  }
  if (!selection.cpus.empty() && (options.event.sees_waits() || options.event.is_memory())) {
    return absl::InvalidArgumentError(options.event.name + " is of no one CPU; leave -C out");
  }
  bz_narrowing narrowing = {.uid = selection.uid.value_or(0),
                            .filter_uid = selection.uid.has_value(),
                            .filter_cpus = !selection.cpus.empty()};
  for (const int cpu : selection.cpus) narrowing.cpus[cpu % BZ_MOST_CPUS / 8] |= 1 << cpu % 8;
  return narrowing;
}

template <typename Key, typename Value>
absl::Status Put(int map, Key key, Value value) {
  if (bpf_map_update_elem(map, &key, &value, BPF_ANY) == 0) return absl::OkStatus();
  return ErrnoError("cannot give the kernel its filter");
}

bz_context ContextOf(const EventKind& event) {
  if (event.source == EventKind::Source::kHeap) return BZ_CONTEXT_HEAP;
  if (event.is_probe()) return BZ_CONTEXT_PROBE;
  return event.is_tracepoint() ? BZ_CONTEXT_TRACEPOINT : BZ_CONTEXT_PERF_EVENT;
}

std::string EntryProgram(const EventKind& event, bool before_faults) {
  return before_faults ? "before_fault" : "on_" + Steppers::Suffix(ContextOf(event));
}

// Of an agent's continuous recordings, one is enough.
bool ReportsKills(const SamplingOptions& options) {
  return options.continuous ? options.event.is_memory() : !options.event.is_dump();
}

absl::Status RunAtEvent(const UniqueFd& event, int program) {
  if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program) != 0 ||
      ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0) != 0) {
    return ExplainBpfError("cannot attach to a perf event", errno);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<BpfSampling>> BpfSampling::Load(Steppers& steppers,
                                                               const SamplingOptions& options) {
  const Selection& selection = options.selection;
  ASSIGN_OR_RETURN(const bz_narrowing narrowing, NarrowingFor(options));
  const bool heap = ContextOf(options.event) == BZ_CONTEXT_HEAP;
  if (heap) RETURN_IF_ERROR(HeapProbes::Check());
  const bool before_faults = kTracesFaults && options.continuous && options.event.is_memory();
  const bool raw = before_faults || options.event.counts_waits();
  RETURN_IF_ERROR(steppers.AddContext(raw ? BZ_CONTEXT_SCHEDULER : ContextOf(options.event)));

  auto self = std::make_unique<BpfSampling>();
  self->steppers_ = &steppers;
  self->options_ = options;
  self->before_faults_ = before_faults;
  ASSIGN_OR_RETURN(const bz_settings settings, SettingsFor(options));
  BpfObject::Options load = {.programs = {EntryProgram(options.event, before_faults), "on_exec"},
                             .map_sizes = {{"target_tids", selection.tids.size() + 1}},
                             .constants = BytesOf(settings),
                             .narrowing = BytesOf(narrowing),
                             .shared = &steppers.shared(),
                             .reads_kernel_types = true};
  if (!settings.filter_pids) load.map_sizes["target_pids"] = 1;
  if (!selection.cgroups) load.map_sizes["target_cgroups"] = 1;
  if (settings.filter_pids) load.programs.emplace_back("on_fork");
  if (options.event.sees_waits()) WaitHooks::AddTo(load, options.event);
  if (ReportsKills(options)) load.programs.insert(load.programs.end(), {"on_signal", "on_victim"});
  if (heap) load.programs.emplace_back("count_fork");
  if (heap) load.map_sizes["watched"] = 1;
  for (const char* name : {"heap_blocks", "heap_objects", "heap_calls"}) {
    if (!heap) load.map_sizes[name] = 1;
  }
  ASSIGN_OR_RETURN(self->entry_,
                   BpfObject::Load(options.event.is_memory() ? MemoryCode() : EntryCode(), load));

  RETURN_IF_ERROR(Put(self->entry_.map("dropped"), options.recording, bz_drops{}));
  RETURN_IF_ERROR(self->SetTasks(selection));
  if (selection.cgroups) RETURN_IF_ERROR(self->SetCgroups(*selection.cgroups));
  return self;
}

absl::Status BpfSampling::SetTasks(const Selection& selection) {
  for (const int tid : selection.tids) RETURN_IF_ERROR(Put(entry_.map("target_tids"), tid, true));
  if (selection.pids.empty()) return absl::OkStatus();
  // The hook follows forks from here on. A process may fork between being listed and getting its
  // bit, and our write may undo the hook's, so look again until no bit is missing.
  ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("on_fork", "sched_process_fork"));
  const int map = entry_.map("target_pids");
  bool changed = true;
  for (int round = 0; changed && round < 8; ++round) {
    changed = false;
    for (const int pid : ListProcesses({.pids = selection.pids, .inherit = selection.inherit})) {
      const uint32_t index = pid / 64;
      const uint64_t bit = uint64_t{1} << pid % 64;
      uint64_t word = 0;
      bpf_map_lookup_elem(map, &index, &word);
      if ((word & bit) != 0) continue;
      RETURN_IF_ERROR(Put(map, index, word | bit));
      changed = true;
    }
  }
  return absl::OkStatus();
}

absl::Status BpfSampling::SetCgroups(const CgroupFilter& filter) {
  std::map<uint64_t, bool> verdicts = {{BZ_UNLISTED_CGROUP, filter.include_unlisted}};
  for (const Cgroup& cgroup : filter.include) verdicts[cgroup.id] = true;
  for (const Cgroup& cgroup : filter.exclude) verdicts[cgroup.id] = false;
  if (verdicts.size() > BZ_MAX_CGROUP_RULES / 2) {  // the old and the new must fit together
    return absl::ResourceExhaustedError(
        absl::StrCat("a target may list at most ", BZ_MAX_CGROUP_RULES / 2 - 1, " cgroups"));
  }
  const std::lock_guard lock(events_->mutex);
  const int map = entry_.map("target_cgroups");
  const absl::Cleanup forget = [this] { steppers_->ForgetMemos(); };
  // Exclusions go in first and come out last, so that nothing unwanted is sampled in between.
  for (const bool pass : {false, true}) {
    for (const auto& [id, wanted] : verdicts) {
      if (wanted != pass) continue;
      RETURN_IF_ERROR(Put(map, id, wanted));
      listed_cgroups_.insert(id);
    }
  }
  std::erase_if(listed_cgroups_, [&](uint64_t id) {
    return !verdicts.contains(id) && bpf_map_delete_elem(map, &id) == 0;
  });
  return absl::OkStatus();
}

absl::Status BpfSampling::Start() {
  const SamplingOptions& options = options_;
  ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("on_exec", "sched_process_exec"));
  if (ReportsKills(options)) {
    ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("on_signal", "signal_generate"));
    ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("on_victim", "mark_victim"));
  }
  const EventKind& event = options.event;
  if (before_faults_) {
    for (const char* tracepoint : {"page_fault_user", "page_fault_kernel"}) {
      ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("before_fault", tracepoint));
    }
    return absl::OkStatus();
  }
  if (ContextOf(event) == BZ_CONTEXT_HEAP) {
    ASSIGN_OR_RETURN(links_.emplace_back(), entry_.AttachRaw("count_fork", "sched_process_fork"));
    return absl::OkStatus();  // others plant its probes
  }
  if (event.sees_waits()) {
    ASSIGN_OR_RETURN(waits_, WaitHooks::Attach(entry_, event));
    if (event.source == EventKind::Source::kOffCpu) return absl::OkStatus();
  }
  const int program = entry_.program(EntryProgram(event, false));
  if (ContextOf(event) == BZ_CONTEXT_PERF_EVENT) {
    perf_event_attr attr = SamplingAttr(options);
    attr.disabled = 1;
    const auto open = [attr, program, on = Selection{.cpus = options.selection.cpus}](
                          int cpu) -> absl::StatusOr<UniqueFd> {
      if (!on.takes_cpu(cpu)) return UniqueFd();
      ASSIGN_OR_RETURN(UniqueFd opened, OpenPerfEvent(attr, {}, cpu));
      RETURN_IF_ERROR(RunAtEvent(opened, program));
      return opened;
    };
    PerCpu<UniqueFd> per_cpu(open);
    RETURN_IF_ERROR(per_cpu.Follow(OnlineCpus()));
    const std::lock_guard lock(events_->mutex);
    events_->per_cpu = std::move(per_cpu);
    return absl::OkStatus();
  }
  hit_program_ = program;
  ASSIGN_OR_RETURN(std::vector<UniqueFd> hooks, OpenHooks(event, options.selection));
  for (UniqueFd& hook : hooks) {
    RETURN_IF_ERROR(RunAtEvent(links_.emplace_back(std::move(hook)), program));
  }
  return absl::OkStatus();
}

void BpfSampling::Stop() {
  const std::lock_guard lock(events_->mutex);
  waits_.reset();
  events_->per_cpu.reset();
  events_->stopped = true;
  links_.clear();
}

Sampling::Swept BpfSampling::SweepWaits(Sweep sweep, const WaitGuidance& guidance,
                                        const std::function<void()>& drain) {
  return waits_ ? waits_->Sweep(sweep, guidance, drain) : Swept();
}

void BpfSampling::TakeDrops(std::map<std::string, int64_t>& drops) {
  const auto report = [&](const std::string& reason, uint64_t total) {
    uint64_t& known = dropped_[reason];
    if (total > known) drops[reason] += static_cast<int64_t>(total - std::exchange(known, total));
  };
  bz_drops kernel{};
  bpf_map_lookup_elem(entry_.map("dropped"), &options_.recording, &kernel);
  report("ring full", kernel.ring_full);
  report("too many walks at once", kernel.no_scratch);
  report("no room for a thread's waits", kernel.no_waiter);
  // The kernel skips a program where another is running on the CPU.
  bpf_prog_info info{};
  uint32_t size = sizeof info;
  if (hit_program_ >= 0 && bpf_obj_get_info_by_fd(hit_program_, &info, &size) == 0) {
    report("skipped by the kernel", info.recursion_misses);
  }
}

}  // namespace brazier
