#include "agent/pipeline/process_runtimes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"

namespace brazier {

bool ProcessRuntimes::Has(const Runtime& runtime) const {
  return std::ranges::count(attached_, &runtime, &Attached::runtime) > 0;
}

bool ProcessRuntimes::Attach(const Runtime& runtime, const LoadedRuntime& binary, uint64_t bias,
                             KernelTables* kernel) {
  if (absl::IsNotFound(binary.status())) return false;
  has_kernel_ = kernel != nullptr;
  Attached added = {.runtime = &runtime, .refusal = binary.status()};
  if (runtime.stepper != BZ_STEPPER_NATIVE &&
      std::ranges::count_if(attached_, &Attached::steps) == BZ_MAX_RUNTIMES) {
    added.refusal.Update(absl::UnimplementedError(
        absl::StrCat("the process has ", BZ_MAX_RUNTIMES, " other runtimes")));
  }
  if (added.refusal.ok()) {
    added.binary = *binary;
    added.process = added.binary->Attach({process_, bias, runtime.stepper});
    if (auto* list = dynamic_cast<CodeList*>(added.process.get())) code_list_ = list;
    has_heap_frames_ |= runtime.frames_on_heap;
  } else {
    LogDebug("%s is not followed: %s", runtime.name, added.refusal.message());
  }
  // Without its programs, the kernel hands these frames to the host.
  if (added.steps() && kernel != nullptr)
    added.in_kernel = kernel->AddStepper(runtime.stepper, runtime.bpf_code());
  attached_.insert(std::ranges::upper_bound(attached_, &runtime, {}, &Attached::runtime),
                   std::move(added));
  GatherFacts();
  return true;
}

void ProcessRuntimes::GatherFacts() {
  RuntimeFacts all = {.frames_on_heap = has_heap_frames_};
  status_ = absl::OkStatus();
  for (const Attached& each : attached_) {
    const absl::Status& status = each.status();
    status_.Update(Annotate(status, each.runtime->name));
    // Starting up is soon over, and not worth a line in a summary.
    if (!status.ok() && !absl::IsUnavailable(status)) {
      all.notes[each.runtime->name] = absl::StrCat("not followed: ", status.message());
    } else if (!each.in_kernel.ok()) {
      all.notes[absl::StrCat(each.runtime->name, " frames")] =
          absl::StrCat("read after each sample, and some missed: ", each.in_kernel.message());
    } else if (each.runtime->frames_on_heap && !has_kernel_) {
      all.notes[absl::StrCat(each.runtime->name, " frames")] =
          "read after each sample, so marked, and often missed; the BPF sampler has them all";
    }
    if (each.process == nullptr) continue;
    const RuntimeFacts& facts = each.process->facts;
    all.notes.insert(facts.notes.begin(), facts.notes.end());
    all.thread_groups.insert(all.thread_groups.end(), facts.thread_groups.begin(),
                             facts.thread_groups.end());
  }
  const bool none = all.notes.empty() && all.thread_groups.empty() && !has_heap_frames_;
  facts_ = none ? nullptr : std::make_shared<RuntimeFacts>(std::move(all));
}

std::vector<KernelRuntime> ProcessRuntimes::ForKernel() const {
  std::vector<KernelRuntime> runtimes;
  for (const Attached& each : attached_) {
    if (!each.steps()) continue;
    runtimes.push_back(
        {each.runtime->stepper, each.process->layout.settings, each.process->layout.stand_in});
    if (each.runtime->frames_on_heap && each.status().ok() && each.in_kernel.ok())
      runtimes.back().stepper |= BZ_ON_HEAP;
  }
  return runtimes;
}

// Where ranges overlap, the first in the table wins.
std::vector<bz_mapping> ProcessRuntimes::Ranges() const {
  std::vector<bz_mapping> ranges;
  for (const Attached& each : attached_) {
    if (!each.steps()) continue;
    for (const RuntimeLayout::Range& range : each.process->layout.ranges) {
      ranges.push_back({.start = range.start,
                        .end = range.end,
                        .base = range.callers,
                        .directory = range.callers_size,
                        .stepper = each.runtime->stepper,
                        .part = range.part});
    }
  }
  return ranges;
}

uint8_t ProcessRuntimes::StepperAt(uint64_t address) const {
  for (const Attached& each : attached_) {
    if (!each.steps()) continue;
    for (const RuntimeLayout::Range& range : each.process->layout.ranges) {
      if (address >= range.start && address < range.end) return each.runtime->stepper;
    }
  }
  return BZ_STEPPER_NATIVE;
}

ProcessRuntimes::Attached* ProcessRuntimes::OwnerOf(uint8_t kind) {
  const auto owner = std::ranges::find_if(attached_, [&](const Attached& each) {
    return each.steps() && each.runtime->stepper == kind % BZ_STEPPERS;
  });
  return owner != attached_.end() ? &*owner : nullptr;
}

bool ProcessRuntimes::Refresh(const ProcessImage& image, uint64_t time,
                              const SampledThread& thread) {
  process_.BeginSample(image.task, time, thread);
  bool changed = false;
  for (Attached& each : attached_) {
    each.walking = false;
    if (each.process != nullptr) changed |= each.process->Refresh(image);
  }
  if (changed) GatherFacts();
  return changed;
}

void ProcessRuntimes::Step(bz_env& env, bz_walk& walk) {
  Attached* owner = OwnerOf(walk.stepper);
  if ((walk.stepper & BZ_ON_HEAP) != 0) {
    walk.stepper = BZ_STEPPER_NATIVE;  // PlaceHeapFrames finds that the kernel took none
  } else if (owner == nullptr) {
    walk.stop = BZ_STOP_UNKNOWN_RUNTIME;
  } else {
    if (!std::exchange(owner->walking, true)) owner->process->BeginWalk(env);
    owner->process->Step(env, walk);
  }
}

void ProcessRuntimes::Arrange(const ProcessImage& image, std::vector<bz_frame>& frames,
                              uint8_t& stop) {
  for (const Attached& each : attached_) {
    if (each.process != nullptr) each.process->Review(frames, stop);
  }
  const auto on_stack = std::ranges::find_if(
      frames, [](const bz_frame& frame) { return (frame.kind & BZ_ON_HEAP) == 0; });
  const std::vector<bz_frame> from_heaps(frames.begin(), on_stack);
  // Before it has an identity, the kernel may take a process for the one that had its PID.
  std::erase_if(frames, [&](const bz_frame& frame) {
    return frame.kind != BZ_STEPPER_NATIVE &&
           ((frame.kind & BZ_ON_HEAP) != 0 || OwnerOf(frame.kind) == nullptr);
  });
  for (const Attached& each : attached_) {
    if (each.process == nullptr || !each.runtime->frames_on_heap) continue;
    std::vector<bz_frame> heap = from_heaps;
    std::erase_if(heap, [&](const bz_frame& frame) {
      return frame.kind % BZ_STEPPERS != each.runtime->stepper;
    });
    each.process->PlaceHeapFrames(heap, frames, stop);
  }
  if (!status_.ok() && stop != BZ_STOP_TOO_DEEP) MarkMissingFrames(image, frames, stop);
}

void ProcessRuntimes::MarkMissingFrames(const ProcessImage& image,
                                        const std::vector<bz_frame>& frames, uint8_t& stop) {
  const auto lacks_frames = [&](const bz_frame& frame) {
    const Mapping* mapping = frame.kind == BZ_STEPPER_NATIVE ? image.Find(frame.first) : nullptr;
    if (mapping == nullptr) return false;
    // Code that a runtime has made, now or ahead of time.
    if (mapping->anonymous() || (mapping->file != nullptr && !mapping->file->elf))
      return stop != BZ_STOP_ROOT;
    return std::ranges::any_of(attached_, [&](const Attached& each) {
      return each.runtime->hides_frames && !each.status().ok() && each.runtime->matches(*mapping);
    });
  };
  const auto is_in_perf_map = [&](const bz_frame& frame) {
    const Mapping* mapping = frame.kind == BZ_STEPPER_NATIVE ? image.Find(frame.first) : nullptr;
    return mapping != nullptr && mapping->anonymous() &&
           (Name(frame)->frames.front().flags & Frame::kUnnamed) == 0;
  };
  if (std::ranges::none_of(frames, lacks_frames)) return;
  if (stop == BZ_STOP_ROOT && std::ranges::any_of(frames, is_in_perf_map)) return;
  stop = absl::IsUnavailable(status_)        ? BZ_STOP_RUNTIME_STARTING
         : absl::IsPermissionDenied(status_) ? BZ_STOP_RUNTIME_UNREADABLE
                                             : BZ_STOP_UNKNOWN_RUNTIME;
}

bool ProcessRuntimes::ListCode(const RuntimeProcess::CodeVisitor& visit) {
  return std::ranges::any_of(attached_, [&](const Attached& each) {
    return each.process != nullptr && each.process->ListCode(visit);
  });
}

void ProcessRuntimes::Inspect(Inspection& inspection) {
  for (const Attached& each : attached_) {
    if (each.status().ok()) each.process->Inspect(inspection);
  }
}

SharedNames ProcessRuntimes::Name(const bz_frame& frame) {
  for (const Attached& each : attached_) {
    if (each.process == nullptr || each.runtime->stepper != frame.kind % BZ_STEPPERS) continue;
    if (SharedNames names = each.process->Name(frame)) return names;
  }
  static const SharedNames unknown =
      Placeholder("[anon]", FrameKind::kJit, Frame::kUnnamed | Frame::kCompiled);
  return unknown;
}

}  // namespace brazier
