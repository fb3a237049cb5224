// Where one running VM keeps its tables. A stripped build names none of them, so each is found by
// its shape among the VM's variables, and checked against the others.
#pragma once

#include <string>
#include <vector>

#include "agent/runtimes/beam/build.h"
#include "agent/runtimes/beam/frames.h"

namespace brazier {

struct BeamVm {
  // The error names what was not found, as happens while the VM starts.
  static absl::StatusOr<BeamVm> Survey(ProcessHandle& process, const BeamBuild& build,
                                       uint64_t bias);

  // The text of the atom with this index. Empty if it cannot be read.
  std::string Atom(RemoteMemory& memory, uint64_t index) const;

  // The native frames below process_main, innermost first. Empty unless they reach the root.
  std::vector<bz_frame> FindCallers(ProcessHandle& process, CodeMap& native) const;

  struct Fragment {
    uint64_t start = 0;
    uint64_t end = 0;
    std::string name;  // "global::garbage_collect"
  };

  int release = 0;
  SymbolPlace code;  // the VM's own, where it is loaded
  bz_beam_settings settings{};
  std::vector<Fragment> fragments;  // and stubs
  uint64_t atoms = 0;               // the table of their segments
  uint64_t processes = 0;           // an array of pointers
  uint32_t most_processes = 0;
  uint16_t resume = 0;  // these two are offsets in a Process
  uint16_t reductions = 0;
};

}  // namespace brazier
