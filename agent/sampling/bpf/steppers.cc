#include "agent/sampling/bpf/steppers.h"

#include <bpf/bpf.h>

#include "agent/events/rights.h"

BRAZIER_BPF_CODE(NativeCode, native)

namespace brazier {
namespace {

struct ContextNames {
  const char* suffix;
  const char* table;
};
constexpr ContextNames kContexts[BZ_CONTEXTS] = {
    {"perf_event", "perf_steppers"}, {"tracepoint", "trace_steppers"}, {"probe", "probe_steppers"},
    {"scheduler", "sched_steppers"}, {"heap", "heap_steppers"},
};

// By their places in the context's table.
std::map<uint32_t, std::string> Programs(bz_context context, uint8_t stepper) {
  std::map<uint32_t, std::string> programs = {{stepper, "step_" + Steppers::Suffix(context)}};
  if (stepper == BZ_STEPPER_NATIVE) {
    programs[BZ_PROGRAM_FINISH] = "finish_" + Steppers::Suffix(context);
  }
  return programs;
}

BpfObject::Options OptionsFor(bz_context context, uint8_t stepper) {
  // Each pair has its own states and caches, and a perf event's walks use only the first of them.
  BpfObject::Options options = {.one_walk_a_cpu = context == BZ_CONTEXT_PERF_EVENT};
  for (const auto& [place, name] : Programs(context, stepper)) options.programs.push_back(name);
  return options;
}

}  // namespace

std::string Steppers::Suffix(bz_context context) { return kContexts[context].suffix; }

absl::StatusOr<std::unique_ptr<Steppers>> Steppers::Load(size_t ring_bytes) {
  // The steppers would load without it, but no recording could.
  RETURN_IF_ERROR(CheckKernelTypes());
  RETURN_IF_ERROR(MakeRoomForBpf());
  auto self = std::make_unique<Steppers>();
  BpfObject::Options options = OptionsFor(BZ_CONTEXT_PERF_EVENT, BZ_STEPPER_NATIVE);
  options.map_sizes["records"] = ring_bytes;
  options.programs.emplace_back("name_address");
  ASSIGN_OR_RETURN(self->shared_, BpfObject::Load(NativeCode(), options));
  RETURN_IF_ERROR(self->Install(self->shared_, BZ_CONTEXT_PERF_EVENT, BZ_STEPPER_NATIVE));
  self->edition_map_ = self->shared_.map("edition");
  self->contexts_.insert(BZ_CONTEXT_PERF_EVENT);
  self->steppers_[BZ_STEPPER_NATIVE] = NativeCode();
  return self;
}

void Steppers::ForgetMemos() {
  const uint32_t zero = 0;
  const uint64_t edition = ++edition_;
  bpf_map_update_elem(edition_map_, &zero, &edition, BPF_ANY);
}

std::string Steppers::KernelName(uint64_t address) {
  const int map = shared_.map("kernel_name");
  if (map < 0) return {};
  const std::lock_guard lock(name_mutex_);
  const uint32_t zero = 0;
  char name[BZ_KERNEL_NAME_SIZE];
  bpf_test_run_opts run = {.sz = sizeof run, .ctx_in = &address, .ctx_size_in = sizeof address};
  const bool named = bpf_prog_test_run_opts(shared_.program("name_address"), &run) == 0 &&
                     run.retval != 0 && bpf_map_lookup_elem(map, &zero, name) == 0;
  return named ? std::string(name, strnlen(name, sizeof name)) : "";
}

absl::Status Steppers::Install(const BpfObject& loaded, bz_context context, uint8_t stepper) {
  for (const auto& [place, name] : Programs(context, stepper)) {
    const int program = loaded.program(name);
    if (bpf_map_update_elem(shared_.map(kContexts[context].table), &place, &program, 0) != 0) {
      return ErrnoError("cannot install a BPF program");
    }
  }
  return absl::OkStatus();
}

// The table holds the programs, and they hold their maps, so the object itself can go.
absl::Status Steppers::LoadPair(bz_context context, uint8_t stepper, const BpfCode& code) {
  BpfObject::Options options = OptionsFor(context, stepper);
  options.shared = &shared_;
  ASSIGN_OR_RETURN(const BpfObject loaded, BpfObject::Load(code, options));
  return Install(loaded, context, stepper);
}

absl::Status Steppers::AddContext(bz_context context) {
  const std::lock_guard lock(mutex_);
  if (contexts_.contains(context)) return absl::OkStatus();
  for (const auto& [stepper, code] : steppers_) RETURN_IF_ERROR(LoadPair(context, stepper, code));
  contexts_.insert(context);
  return absl::OkStatus();
}

absl::Status Steppers::AddStepper(uint8_t stepper, const BpfCode& code) {
  const std::lock_guard lock(mutex_);
  if (steppers_.contains(stepper)) return absl::OkStatus();
  if (refusals_.contains(stepper)) return refusals_.at(stepper);
  for (const bz_context context : contexts_) {
    const absl::Status status = LoadPair(context, stepper, code);
    if (absl::IsUnimplemented(status)) refusals_[stepper] = status;  // as it would be next time
    RETURN_IF_ERROR(status);
  }
  steppers_[stepper] = code;
  return absl::OkStatus();
}

}  // namespace brazier
