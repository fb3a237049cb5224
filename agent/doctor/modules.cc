#include "agent/doctor/modules.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "agent/containers/tasks.h"
#include "agent/pipeline/inspect.h"
#include "agent/processes/process_table.h"
#include "agent/runtimes/runtime.h"
#include "agent/runtimes/table.h"
#include "agent/symbols/symbolizer.h"
#include "agent/unwind/tables/unwind_table.h"

namespace brazier {
namespace {

constexpr size_t kTableBytes = 16 << 20;
constexpr absl::string_view kGenerated = "[generated code]";
constexpr char kUnsupportedCure[] = "use a supported version, or have the runtime write a perf map";

void AddRuntimes(const Mapping& mapping, const ElfFile* elf, ModuleReport& report) {
  for (const Runtime& runtime : Runtimes()) {
    if (runtime.only_inspected || !runtime.matches(mapping)) continue;
    const absl::Status status = runtime.load(elf).status();
    report.runtime |= !absl::IsNotFound(status);
    if (status.ok()) {
      if (runtime.stepper != BZ_STEPPER_NATIVE) report.unwinding.emplace_back(runtime.name);
      report.names.emplace_back(runtime.name);
    } else if (!absl::IsNotFound(status)) {
      report.problem = absl::StrCat(runtime.name, ": ", status.message());
      report.cure = kUnsupportedCure;
    }
  }
}

ModuleReport Examine(const ProcessImage& image, const Mapping& mapping, Symbolizer& symbolizer) {
  if (mapping.anonymous()) {
    ModuleReport report = {.path = std::string(kGenerated), .unwinding = {"frame pointers"}};
    AddRuntimes(mapping, nullptr, report);
    return report;
  }
  ModuleReport report = {.path = mapping.area->path};
  if (mapping.file == nullptr) {
    report.problem = "it cannot be opened, so stacks end in it";
    report.cure =
        "add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, and CAP_CHECKPOINT_RESTORE for a "
        "file that was deleted";
    return report;
  }
  const std::optional<ElfFile>& elf = mapping.file->elf;
  const absl::StatusOr<UnwindTable> table =
      elf ? UnwindTable::Load(*elf, kTableBytes) : absl::InvalidArgumentError("it is not ELF");
  const absl::StatusOr<ContentId> id = table.ok() ? elf->Identify() : table.status();
  if (!id.ok()) {
    report.problem = absl::StrCat("stacks end in it: ", id.status().message());
    report.cure = "use an intact 64-bit build for this processor";
    return report;
  }
  report.build_id = elf->build_id();
  for (const char* source : table->sources()) report.unwinding.emplace_back(source);
  const auto open = [&](const std::string& path) -> absl::StatusOr<UniqueFd> {
    return image.view != nullptr ? image.view->Open(path) : absl::NotFoundError("no root");
  };
  report.names = symbolizer.Sources(
      {*elf, *id, report.path, open, image.view != nullptr ? image.view->serial() : 0});
  const auto only_exports = [](const std::string& source) { return source == ".dynsym"; };
  if (report.unwinding.empty()) {
    report.unwinding = {"its instructions", "frame pointers"};
    report.problem = "it has no frame information, so some stacks may end in it";
    report.cure = "build it with -fasynchronous-unwind-tables";
  } else if (std::ranges::all_of(report.names, only_exports) && report.path != "[vdso]") {
    report.problem = "it is stripped, so only exported functions have names";
    report.cure = "install its debug symbols, pass --debug-dir, or set DEBUGINFOD_URLS";
  }
  AddRuntimes(mapping, &*elf, report);
  return report;
}

// A runtime may map code that it has compiled ahead of time, from files of its own format.
void AddPrecompiled(const ProcessImage& image, const ProcessRuntimes& runtimes,
                    std::vector<ModuleReport>& modules) {
  for (const Mapping& mapping : image.mappings) {
    const auto report = std::ranges::find(modules, mapping.area->path, &ModuleReport::path);
    if (report == modules.end() || mapping.file == nullptr || mapping.file->elf) continue;
    const uint8_t stepper = runtimes.StepperAt(mapping.start);
    for (const Runtime& runtime : Runtimes()) {
      if (stepper == BZ_STEPPER_NATIVE || runtime.stepper != stepper) continue;
      *report = {.path = mapping.area->path};
      report->unwinding = report->names = {runtime.name};
    }
    if (!runtimes.status().ok()) report->cure = kUnsupportedCure;
  }
}

// Whether a runtime can be followed may also depend on what is in the process's memory.
void AddRuntimeState(const ProcessImage& image, std::vector<ModuleReport>& modules) {
  const auto is_runtime = [](const ModuleReport& module) {
    return std::ranges::any_of(Runtimes(), [&](const Runtime& runtime) {
      return std::ranges::count(module.unwinding, runtime.name) > 0;
    });
  };
  auto found = std::ranges::find(modules, kGenerated, &ModuleReport::path);
  if (found == modules.end()) found = std::ranges::find_if(modules, is_runtime);
  if (found == modules.end()) return;
  ModuleReport& report = *found;
  NameCache no_names(0);
  const absl::StatusOr<std::unique_ptr<ProcessRuntimes>> runtimes =
      InspectRuntimes(image.pid, no_names);
  if (!runtimes.ok()) return;
  AddPrecompiled(image, **runtimes, modules);
  const absl::Status& status = (*runtimes)->status();
  if (!status.ok()) {
    report.problem = std::string(status.message());
    report.cure = kUnsupportedCure;
    if (absl::IsUnavailable(status)) report.cure = "wait until it has started";
    if (absl::IsPermissionDenied(status)) report.cure = "add CAP_SYS_PTRACE";
    return;
  }
  const std::vector<bz_mapping> ranges = (*runtimes)->Ranges();
  for (const Runtime& runtime : Runtimes()) {
    if (std::ranges::count(ranges, runtime.stepper, &bz_mapping::stepper) == 0) continue;
    for (std::vector<std::string>* sources : {&report.unwinding, &report.names}) {
      std::erase(*sources, runtime.name);
      sources->insert(sources->begin(), runtime.name);
    }
  }
}

}  // namespace

std::vector<ProcessReport> ExamineProcesses(const std::vector<int>& pids,
                                            const std::vector<std::string>& debug_dirs) {
  ProcessTable table({[](int) { return false; }, [](uint64_t) {}});
  Symbolizer symbolizer({.debug_dirs = debug_dirs});
  std::vector<ProcessReport> reports;
  for (const int pid : pids) {
    const std::vector<int> threads = ListThreads(pid);
    const auto image = table.Image(pid, threads.empty() ? pid : threads.back());
    ProcessReport& report = reports.emplace_back(ProcessReport{pid, image->name});
    std::set<std::string> seen = {"[vsyscall]", "[uprobes]"};  // the kernel's stubs
    for (const Mapping& mapping : image->mappings) {
      if (seen.contains(mapping.area->path)) continue;
      if (!seen.insert(mapping.anonymous() ? "" : mapping.area->path).second) continue;
      report.modules.push_back(Examine(*image, mapping, symbolizer));
    }
    AddRuntimeState(*image, report.modules);
  }
  return reports;
}

}  // namespace brazier
