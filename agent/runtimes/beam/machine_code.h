// What the VM's machine code tells. `machine` is EM_X86_64 or EM_AARCH64.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "agent/elf/find_symbols.h"
#include "agent/runtimes/remote_memory.h"

namespace brazier {

// How many words a compiled function has on the Erlang stack at each of its instructions. On arm64
// one of them is its return address.
class BeamFrameSizes {
 public:
  static constexpr int kUnknown = -1;
  static constexpr int kVeneer = -2;  // not the function's own code, but a jump to a fragment

  BeamFrameSizes() = default;

  // `code` starts at the function's entry. `is_entry` is for an offset outside it.
  BeamFrameSizes(uint16_t machine, absl::string_view code,
                 absl::FunctionRef<bool(int64_t offset)> is_entry);

  // Before the instruction that has this byte.
  int At(uint64_t offset) const;

  size_t bytes() const { return runs_.capacity() * sizeof runs_[0]; }

 private:
  std::vector<std::pair<uint32_t, int32_t>> runs_;  // an offset, and the size from there on
};

// What process_main's code says.
struct BeamMainLoop {
  uint16_t current = 0;  // these three are offsets in a Process
  uint16_t resume = 0;
  uint16_t state = 0;
  uint16_t registers = 0;  // as in bz_beam_settings
  uint64_t active_index = 0;
};

// `data` is where the VM's variables are.
std::optional<BeamMainLoop> ReadBeamMainLoop(uint16_t machine, absl::string_view code,
                                             SymbolPlace data);

// The addresses that the first few instructions of `code`, which is at `address`, may load.
std::vector<uint64_t> AddressesIn(uint16_t machine, absl::string_view code, uint64_t address);

// Whether the instruction at `pc` is in a short loop that calls `yield` and nothing else.
bool IsInSpinLoop(uint16_t machine, RemoteMemory& memory, uint64_t pc, uint64_t yield);

// Whether the instruction before `pc` is a call of `target`, or if that is 0, through a pointer.
bool FollowsCall(uint16_t machine, RemoteMemory& memory, uint64_t pc, uint64_t target);

}  // namespace brazier
