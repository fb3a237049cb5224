#include "agent/sampling/bpf/bpf_object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>

#include <algorithm>
#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/bpf/narrowing.h"
#include "agent/events/rights.h"
#include "agent/sampling/bpf/few_types.h"
#include "agent/unwind/registers.h"
#include "base/compress.h"
#include "base/log.h"
#include "base/without.h"

namespace brazier {
namespace {

constexpr size_t kMaxObjectBytes = 16 << 20;

constexpr const char* kSharedMaps[] = {"scratch",        "records",        "dropped",
                                       "processes",      "announced",      "edition",
                                       "arena",          "perf_steppers",  "trace_steppers",
                                       "probe_steppers", "sched_steppers", "heap_steppers"};

// libbpf's messages name helpers and instructions, not causes, so they are for debugging only.
int LogLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || !LogEnabled(LogLevel::kDebug)) return 0;
  return vfprintf(stderr, format, arguments);
}

// It is the last thing that the steppers' full build needs. Asking spares a load that must fail.
bool HasBpfLoop() {
  static const bool has =
      !Without("bpf_loop") &&
      libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, nullptr) != 0;
  return has;
}

}  // namespace

void BpfObject::Close::operator()(bpf_object* object) const { bpf_object__close(object); }

absl::StatusOr<BpfObject> BpfObject::Load(const BpfCode& code, const Options& options) {
  libbpf_set_print(LogLibbpf);
  BpfObject loaded;
  const bool full = HasBpfLoop();
  if (!full && code.baseline.empty())
    return absl::UnimplementedError("its BPF program needs Linux 5.17 or later");
  if (!full) LogDebug("loading the baseline programs");
  absl::Status status = loaded.LoadBuild(full ? code.full : code.baseline, options);
  if (full && absl::IsUnimplemented(status) && !code.baseline.empty()) {
    LogDebug("trying the baseline programs: %s", status.message());
    status = loaded.LoadBuild(code.baseline, options);
  }
  RETURN_IF_ERROR(status);
  return loaded;
}

absl::Status BpfObject::LoadBuild(absl::string_view packed, const Options& options) {
  ASSIGN_OR_RETURN(const std::string bytes, Inflate(packed, kMaxObjectBytes));
  object_.reset(bpf_object__open_mem(bytes.data(), bytes.size(), nullptr));
  // Without the few, libbpf goes through all of them, or says why it cannot.
  const absl::StatusOr<UniqueFd> types = object_ != nullptr && options.reads_kernel_types
                                             ? FewKernelTypes(*bpf_object__btf(object_.get()))
                                             : absl::NotFoundError("none are wanted");
  if (types.ok()) {
    const std::string path = absl::StrCat("/proc/self/fd/", types->get());
    const bpf_object_open_opts with_types = {.sz = sizeof with_types,
                                             .btf_custom_path = path.c_str()};
    object_.reset(bpf_object__open_mem(bytes.data(), bytes.size(), &with_types));
  }
  if (object_ == nullptr) return ErrnoError("cannot read a built-in BPF program");
  const auto find = [&](const char* name) {
    return bpf_object__find_map_by_name(object_.get(), name);
  };
  for (const auto& [name, entries] : options.map_sizes) {
    if (bpf_map* own = find(name.c_str())) bpf_map__set_max_entries(own, entries);
  }
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, object_.get()) {
    if (options.one_walk_a_cpu && bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY &&
        std::ranges::count(kSharedMaps, absl::string_view(bpf_map__name(map))) == 0) {
      bpf_map__set_max_entries(map, 1);
    }
  }
  if (bpf_map* own = find(".rodata.mask")) {
    const uint64_t mask = bz_strip_signature(~0ULL);
    bpf_map__set_initial_value(own, &mask, sizeof mask);
  }
  for (const auto& [section, constants] :
       {std::pair(".rodata", options.constants), {BZ_NARROWING_SECTION, options.narrowing}}) {
    if (!constants.empty() &&
        bpf_map__set_initial_value(find(section), constants.data(), constants.size()) != 0) {
      return absl::InternalError("a BPF program's constants are not as declared");
    }
  }
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, object_.get()) {
    bpf_program__set_autoload(each,
                              std::ranges::count(options.programs, bpf_program__name(each)) > 0);
    if (absl::EndsWith(bpf_program__name(each), "_heap"))
      bpf_program__set_expected_attach_type(each, static_cast<bpf_attach_type>(kManyUprobes));
  }
  for (const char* name : kSharedMaps) {
    bpf_map* own = options.shared != nullptr ? find(name) : nullptr;
    if (own != nullptr && bpf_map__reuse_fd(own, options.shared->map(name)) != 0) {
      return ErrnoError("cannot share a BPF map");
    }
  }
  const int result = bpf_object__load(object_.get());
  malloc_trim(0);  // libbpf has just parsed, and freed, megabytes of the kernel's BTF
  return result == 0 ? absl::OkStatus() : ExplainBpfError("cannot load a BPF program", -result);
}

int BpfObject::map(const char* name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name);
}

int BpfObject::program(const std::string& name) const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name.c_str()));
}

absl::StatusOr<UniqueFd> BpfObject::AttachRaw(const std::string& name,
                                              const char* tracepoint) const {
  const int link = bpf_raw_tracepoint_open(tracepoint, program(name));
  if (link < 0) return ExplainBpfError("cannot attach the BPF program " + name, -link);
  return UniqueFd(link);
}

}  // namespace brazier
