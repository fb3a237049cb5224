// Follows the runtimes of one process, and calls them in the order that runtime.h gives. For one
// thread.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "agent/runtimes/code_list.h"
#include "agent/runtimes/runtime.h"
#include "agent/sampling/bpf/kernel_tables.h"

namespace brazier {

// What the kernel is told of one runtime of a process.
struct KernelRuntime {
  uint8_t stepper = 0;  // with BZ_ON_HEAP if it has frames there
  RuntimeLayout::Settings settings{};
  std::optional<RuntimeLayout::Settings> stand_in;

  bool operator==(const KernelRuntime&) const = default;
};

class ProcessRuntimes {
 public:
  explicit ProcessRuntimes(NameCache& cache, ProcessHandle::Reader reader = ReadProcessMemory)
      : process_(cache, std::move(reader)) {}

  const ProcessHandle& process() const { return process_; }
  ProcessHandle& process() { return process_; }
  bool empty() const { return attached_.empty(); }
  bool Has(const Runtime& runtime) const;
  bool has_heap_frames() const { return has_heap_frames_; }

  // Takes the result of Runtime::load, and loads the runtime's programs into `kernel`, if given.
  // False if the mapping was not this runtime after all.
  bool Attach(const Runtime& runtime, const LoadedRuntime& binary, uint64_t bias,
              KernelTables* kernel);

  // Of the runtimes with a stepper.
  std::vector<KernelRuntime> ForKernel() const;
  std::vector<bz_mapping> Ranges() const;
  uint8_t StepperAt(uint64_t address) const;

  bool HasLastingCallers(const bz_walk& frame) const {
    return std::ranges::any_of(attached_, [&](const Attached& each) {
      return each.steps() && each.process->HasLastingCallers(frame);
    });
  }

  // These four are for each sample, in this order. Refresh is true if some runtime has changed.
  bool Refresh(const ProcessImage& image, uint64_t time, const SampledThread& thread = {});
  void Step(bz_env& env, bz_walk& walk);
  // Also marks a walk that lacks frames because a runtime could not be followed.
  void Arrange(const ProcessImage& image, std::vector<bz_frame>& frames, uint8_t& stop);
  SharedNames Name(const bz_frame& frame);

  CodeList::Function FunctionAt(uint64_t address) {
    return code_list_ != nullptr ? code_list_->FunctionAt(address) : CodeList::Function();
  }

  bool ListCode(const RuntimeProcess::CodeVisitor& visit);
  void Inspect(Inspection& inspection);

  // These are as of the last Refresh. The facts are null if there are none, and have a note for
  // each runtime that cannot be followed. The status is that of the first such runtime.
  const std::shared_ptr<const RuntimeFacts>& facts() const { return facts_; }
  const absl::Status& status() const { return status_; }

 private:
  struct Attached {
    const Runtime* runtime;
    std::shared_ptr<RuntimeBinary> binary;
    std::unique_ptr<RuntimeProcess> process;  // null if this build is not supported
    absl::Status refusal;                     // and then, why
    absl::Status in_kernel;                   // why its programs could not be loaded
    bool walking = false;                     // the host has stepped it in this sample

    const absl::Status& status() const { return process != nullptr ? process->status : refusal; }
    bool steps() const { return process != nullptr && runtime->stepper != BZ_STEPPER_NATIVE; }
  };

  Attached* OwnerOf(uint8_t kind);
  void GatherFacts();
  void MarkMissingFrames(const ProcessImage& image, const std::vector<bz_frame>& frames,
                         uint8_t& stop);

  ProcessHandle process_;
  std::vector<Attached> attached_;  // in the table's order
  CodeList* code_list_ = nullptr;
  bool has_heap_frames_ = false;
  bool has_kernel_ = false;
  std::shared_ptr<const RuntimeFacts> facts_;
  absl::Status status_;
};

}  // namespace brazier
