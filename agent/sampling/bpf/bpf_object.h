#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/bpf/code.h"
#include "base/fd.h"
#include "base/status.h"

struct bpf_object;

namespace brazier {

// BPF_TRACE_UPROBE_MULTI, of Linux 6.6. The programs of BZ_CONTEXT_HEAP are loaded for it.
inline constexpr uint32_t kManyUprobes = 48;

// One instance of a compiled BPF file. Unloads it when destroyed.
class BpfObject {
 public:
  struct Options {
    std::vector<std::string> programs;          // no others are loaded
    std::map<std::string, uint32_t> map_sizes;  // for those that the build has
    absl::string_view constants;
    absl::string_view narrowing;        // a bz_narrowing
    const BpfObject* shared = nullptr;  // has the maps of agent/bpf/maps.h
    bool one_walk_a_cpu = false;        // its own per-CPU arrays then need one entry
    bool reads_kernel_types = false;
  };

  // Loads the full build if the kernel accepts it, and otherwise the baseline. The two share maps.
  static absl::StatusOr<BpfObject> Load(const BpfCode& code, const Options& options);

  // The descriptors stay the object's.
  int map(const char* name) const;
  int program(const std::string& name) const;

  // Attaches a raw tracepoint program until the descriptor is closed. That needs no tracefs.
  // `tracepoint` is null for a tp_btf program, which names its own.
  absl::StatusOr<UniqueFd> AttachRaw(const std::string& name, const char* tracepoint) const;

 private:
  absl::Status LoadBuild(absl::string_view packed, const Options& options);

  struct Close {
    void operator()(bpf_object* object) const;
  };
  std::unique_ptr<bpf_object, Close> object_;
};

}  // namespace brazier
