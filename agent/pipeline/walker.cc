#include "agent/pipeline/walker.h"

#include <algorithm>

#include "agent/pipeline/dump_accumulator.h"
#include "agent/runtimes/table.h"
#include "base/metrics.h"

namespace brazier {
namespace {

constexpr uint64_t kIdleProcess = 300'000'000'000;
constexpr uint64_t kIdleBinary = 30'000'000'000;

Counter copies("brazier_agent_stack_copies_total", "Walks that were finished in user space.");
Gauge processes("brazier_agent_processes", "Processes whose mappings are loaded.");
Gauge name_bytes("brazier_agent_runtime_name_bytes", "What runtimes remember of their code.");
Gauge arena_bytes("brazier_agent_kernel_table_bytes", "Unwind tables and mappings in the kernel.");

}  // namespace

Walker::Walker(KernelTables* kernel, size_t budget, KeptAttributes kept)
    : names_(budget / 8 * 3),
      requests_(Requests::Create(std::move(kept), kernel != nullptr)),
      binaries_(kernel, budget / 8 * 5) {}

void Walker::Walk(SampleInFlight& sample) {
  const RawSample& raw = sample.raw;
  if (raw.frames.empty() && raw.unfinished == nullptr) {
    const auto known = processes_.find(sample.image->serial);
    if (known != processes_.end()) sample.publication = known->second->publication();
    return;
  }
  if (raw.unfinished != nullptr) {
    copies.Add();
    UnfinishedWalk& unfinished = *raw.unfinished;
    if (unfinished.shared != nullptr) unfinished.stack = unfinished.shared->Assemble();
  }
  ProcessCode& code = CodeOf(*sample.image);
  code.Walk(sample);
  sample.publication = code.publication();
  names_.Trim();
}

void Walker::Prepare(const ProcessImage& image, uint64_t time) {
  const auto needs_it = [&](const Runtime& runtime) {
    return runtime.bpf_code != nullptr && std::ranges::any_of(image.mappings, runtime.matches);
  };
  const auto may_publish = [this](const Mapping& each) { return requests_->MayPublish(each); };
  if (std::ranges::any_of(Runtimes(), needs_it) || std::ranges::any_of(image.mappings, may_publish))
    CodeOf(image).Prepare(image, time);
}

SampleBatch Walker::Inspect(const SampleInFlight& blank) {
  std::vector<std::vector<LocatedFrame>> stacks;
  ProcessCode& code = CodeOf(*blank.image);
  const Inspection found = code.Inspect(*blank.image, blank.time, stacks);
  names_.Trim();
  SampleBatch batch = SamplesOf(found, std::move(stacks), blank);
  for (SampleInFlight& sample : batch) sample.publication = code.publication();
  return batch;
}

void Walker::Preload(const std::vector<Mapping>& files, uint64_t time) {
  for (const Mapping& mapping : files) {
    const std::shared_ptr<LoadedBinary> loaded = binaries_.Load(*mapping.file);
    if (loaded == nullptr) continue;
    loaded->last_used = time;
    KernelTables* kernel = binaries_.kernel();
    if (kernel == nullptr) continue;
    kernel->Store({});  // the arena's first chunk takes tens of milliseconds to add
    for (const Runtime& runtime : Runtimes()) {
      if (runtime.bpf_code == nullptr || !runtime.matches(mapping)) continue;
      const auto& binary = loaded->AsRuntime(runtime, *mapping.file->elf);
      if (!binary.ok()) continue;
      binaries_.executables().Learn(files, mapping, runtime, **binary);
      kernel->AddStepper(runtime.stepper, runtime.bpf_code()).IgnoreError();  // Attach says why
    }
  }
}

ProcessCode& Walker::CodeOf(const ProcessImage& image) {
  while ((processes_.size() >= BZ_MAX_PROCESSES || binaries_.over_budget()) && EvictSomething()) {
  }
  std::unique_ptr<ProcessCode>& process = processes_[image.serial];
  if (process == nullptr)
    process = std::make_unique<ProcessCode>(binaries_, names_, *requests_, image.pid);
  return *process;
}

void Walker::Forget(uint64_t serial) { processes_.erase(serial); }

// A process that is evicted costs one stack copy when it is next sampled.
bool Walker::EvictSomething() {
  if (binaries_.EvictUnused(UINT64_MAX)) return true;
  if (processes_.empty()) return false;
  processes_.erase(std::min_element(processes_.begin(), processes_.end(), [](auto& a, auto& b) {
    return a.second->last_used() < b.second->last_used();
  }));
  return true;
}

void Walker::Trim(uint64_t now) {
  absl::erase_if(processes_,
                 [&](const auto& entry) { return entry.second->last_used() + kIdleProcess < now; });
  while (now > kIdleBinary && binaries_.EvictUnused(now - kIdleBinary)) {
  }
  binaries_.Trim(now);
  KernelTables* kernel = binaries_.kernel();
  if (kernel != nullptr && kernel->TakeShortage()) {
    while (kernel->crowded() && EvictSomething()) {
    }
  }
  name_bytes.Set(static_cast<double>(names_.bytes()));
  processes.Set(static_cast<double>(processes_.size()));
  if (kernel != nullptr) arena_bytes.Set(static_cast<double>(kernel->used_bytes()));
}

}  // namespace brazier
