// Where a Go program keeps its goroutines' pprof labels. That is read from its instructions, so it
// needs no symbols, and follows each release's changes to g.
#pragma once

#include <optional>

#include "agent/bpf/shared.h"
#include "agent/elf/elf_file.h"

namespace brazier {

struct GoLabels {
  bz_publisher publisher{};
  // In a library, the ELF address at which the dynamic linker puts `publisher.offset`; or 0.
  uint64_t offset_slot = 0;
};

// Empty if the program cannot set labels: its linker has then dropped the function that does.
std::optional<GoLabels> FindGoLabels(const ElfFile& elf);

}  // namespace brazier
