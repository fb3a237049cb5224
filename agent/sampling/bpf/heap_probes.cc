#include "agent/sampling/bpf/heap_probes.h"

#include <bpf/bpf.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "agent/events/rights.h"
#include "base/file.h"
#include "base/without.h"

namespace brazier {
namespace {

// The part of bpf_attr for such a link, which Debian 12's headers lack.
struct LinkRequest {
  uint32_t program;
  uint32_t target = 0;
  uint32_t attach_type = kManyUprobes;
  uint32_t flags = 0;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* semaphores = nullptr;
  const bz_heap_probe* cookies;
  uint32_t count;
  uint32_t probe_flags = 0;
  int32_t pid;
  uint32_t unused = 0;
};
static_assert(sizeof(bz_heap_probe) == 8);

int Link(const LinkRequest& request) {
  return static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request));
}

uint64_t KeyOf(uint64_t heap, uint64_t low) {
  return heap << BZ_HEAP_SHIFT | low % (uint64_t{1} << BZ_HEAP_SHIFT);
}

}  // namespace

// The first kernels with such links took a PID for one thread. The mend also made them refuse a
// negative one as invalid, where they had looked for it.
absl::Status HeapProbes::Check() {
  if (!HasCapability(CAP_SYS_ADMIN))
    return absl::PermissionDeniedError(
        "probes on a heap need CAP_SYS_ADMIN (agent.sysAdmin in the chart); -e resident needs "
        "none");
  const bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
  const bpf_prog_load_opts options = {
      .sz = sizeof options, .expected_attach_type = static_cast<bpf_attach_type>(kManyUprobes)};
  const UniqueFd program(
      bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", nothing, std::size(nothing), &options));
  const uint64_t offset = 0;
  const auto refusal = [&](int pid) {
    Link({.program = static_cast<uint32_t>(program.get()),
          .path = "/",
          .offsets = &offset,
          .count = 1,
          .pid = pid});
    return errno;
  };
  if (program.valid() && !Without("bpf_loop") && refusal(0) == EBADF && refusal(-1) == EINVAL)
    return absl::OkStatus();
  return absl::UnimplementedError(
      "probes on a heap need Linux 6.6.35 or 6.10, with uprobes; -e resident works here");
}

absl::StatusOr<UniqueFd> HeapProbes::Plant(int pid, int file, const std::vector<uint64_t>& offsets,
                                           const std::vector<bz_heap_probe>& probes) const {
  const std::string path = DescriptorPath(file);
  UniqueFd link(Link({.program = static_cast<uint32_t>(programs_.program("on_heap")),
                      .path = path.c_str(),
                      .offsets = offsets.data(),
                      .cookies = probes.data(),
                      .count = static_cast<uint32_t>(offsets.size()),
                      .pid = pid}));
  if (link.valid()) return link;
  return ErrnoError("cannot plant probes");
}

void HeapProbes::SetPace(uint32_t heap, const bz_heap_pace& pace) const {
  bpf_map_update_elem(programs_.map("heap_paces"), &heap, &pace, BPF_ANY);
}

bz_heap_counts HeapProbes::Counts(uint32_t heap) const {
  bz_heap_counts counts{};
  bpf_map_lookup_elem(programs_.map("heap_counts"), &heap, &counts);
  return counts;
}

void HeapProbes::ForgetBlock(uint32_t heap, uint64_t address) const {
  const uint64_t key = KeyOf(heap, address);
  bpf_map_delete_elem(programs_.map("heap_blocks"), &key);
}

void HeapProbes::ForgetObject(uint32_t heap, uint64_t id) const {
  const uint64_t key = KeyOf(heap, id);
  bpf_map_delete_elem(programs_.map("heap_objects"), &key);
}

void HeapProbes::Clear(uint32_t heap) const {
  for (const bz_live_block& block : Blocks(heap)) ForgetBlock(heap, block.address);
  for (const bz_live_block& object : Objects(heap)) ForgetObject(heap, object.id);
  const bz_heap_counts none{};
  bpf_map_update_elem(programs_.map("heap_counts"), &heap, &none, BPF_ANY);
}

std::vector<bz_live_block> HeapProbes::List(const char* map, uint32_t heap) const {
  constexpr uint32_t kBatch = 1024;
  std::vector<uint64_t> keys(kBatch);
  std::vector<bz_live_block> values(kBatch), found;
  uint64_t place = 0;
  for (bool first = true, more = true; more; first = false) {
    uint32_t count = kBatch;
    more = bpf_map_lookup_batch(programs_.map(map), first ? nullptr : &place, &place, keys.data(),
                                values.data(), &count, nullptr) == 0;
    if (!more && errno != ENOENT) break;
    for (uint32_t i = 0; i < count; ++i) {
      if (keys[i] >> BZ_HEAP_SHIFT == heap) found.push_back(values[i]);
    }
  }
  return found;
}

}  // namespace brazier
