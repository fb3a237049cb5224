// What a runtime says of its own heap, for profiles of memory. One thread at a time calls it, and
// it must survive any garbage in the process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "agent/bpf/blocks.h"
#include "agent/unwind/registers.h"
#include "base/status.h"

namespace brazier {

struct HeapProbe {
  uint64_t address = 0;  // in its file's ELF address space
  bz_heap_probe what{};
};

// The operand that is a function's argument, counted from 0.
inline uint8_t Argument(int index) {
#ifdef BZ_X86_64
  constexpr uint8_t kRegisters[] = {5, 4, 1, 2, 8, 9};
  return bz_pt_regs_word(kRegisters[index]) + 1;
#elif defined(BZ_ARM64)
  return index + 1;
#else
  return index + 11;
#endif
}

// One stack and size of a runtime's own profile. The bytes are its estimates for all allocations.
struct HeapRecord {
  uint64_t key = 0;                  // the same at each reading
  absl::Span<const uint64_t> stack;  // innermost first, with an address for each inlined call too
  bool whole = false;
  int64_t allocated = 0;
  int64_t in_use = 0;
  int64_t sample = 0;  // what one of its samples stands for
};

class Heap {
 public:
  virtual ~Heap() = default;

  // What it knows of a sampled block, which may be its own or the C library's.
  struct Look {
    bool freed = false;
    std::string type;
    uint64_t header = 0;    // this many bytes at its start change while it lives
    bool recycled = false;  // it may have had other owners since, without the allocator's knowledge
  };
  virtual Look LookAt(const bz_live_block&) { return {}; }

  // Of its objects that have outlived a collection, by its own accounts.
  virtual std::optional<int64_t> SurvivingBytes() { return std::nullopt; }

  // Of the class that a probe has announced.
  virtual std::string ClassName(uint64_t /*klass*/) { return {}; }

  // If `keeps_profile`.
  virtual absl::Status ReadProfile(absl::FunctionRef<void(const HeapRecord&)>) {
    return absl::OkStatus();
  }

  std::vector<HeapProbe> probes;  // in the runtime's own file
  uint64_t least_fixed = 0;       // as in bz_heap_pace
  bool keeps_profile = false;
  // Its probes see blocks as an allocator's do, so the growth of the process is theirs to explain.
  bool is_allocator = false;
  // Why allocations cannot be followed, and why their survival cannot.
  absl::Status allocations, survival;
};

}  // namespace brazier
