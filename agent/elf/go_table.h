// The table of functions that Go's runtime keeps for its own tracebacks (.gopclntab), which
// stripping leaves alone. For 64-bit binaries of Go 1.2 and later.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/elf/elf_file.h"
#include "agent/elf/source_frame.h"

namespace brazier {

// Where the parts of the table lie, as ELF addresses.
struct GoLayout {
  uint8_t release = 18;  // the first Go 1.x with this layout: 2, 13, 16, 18 or 20
  uint8_t quantum = 1;   // the unit of steps in the program counter
  uint64_t function_count = 0;
  uint64_t names = 0;
  uint64_t units = 0;
  uint64_t files = 0;
  uint64_t values = 0;
  uint64_t functions = 0;
  uint64_t text = 0;  // the start of Go's code, which follows C's when linked externally
  uint64_t function_data = 0;

  // Before Go 1.18, the table has whole addresses in place of offsets from those last two.
  uint64_t address_bytes() const { return release < 18 ? 8 : 4; }
};

bool IsGo(const ElfFile& elf);

// 26 for Go 1.26, and 17 for all before 1.18.
int GoRelease(const ElfFile& elf);

// NotFound when the binary is not Go's.
absl::StatusOr<GoLayout> FindGoLayout(const ElfFile& elf);

struct GoFunction {
  enum Flag : uint8_t {
    kOutermost = 1,
    kSwitchesStack = 2,  // writes the stack pointer in ways that the table does not describe
  };

  uint64_t start = 0;
  uint64_t end = 0;
  uint8_t flags = 0;
  uint32_t start_line = 0;
  // Offsets into the layout's parts.
  uint32_t name = 0;
  uint32_t unit = 0;
  uint32_t stack_sizes = 0;
  uint32_t files = 0;
  uint32_t lines = 0;
  uint32_t inline_indexes = 0;
  uint64_t inline_tree = 0;  // its address, or 0
};

// Reads the table in place through a small cache, for one thread. Corrupt parts read as absent,
// and once it has looked at `max_work` bytes everything does. `elf` must outlive it.
class GoTable {
 public:
  GoTable(const ElfFile& elf, const GoLayout& layout, int64_t max_work);

  bool exhausted() const { return work_left_ < 0; }

  std::optional<GoFunction> FunctionAt(uint64_t index);  // in the order of their addresses
  std::optional<GoFunction> Find(uint64_t address);
  std::string Name(const GoFunction& function) { return String(layout_.names + function.name); }
  InlineChain Resolve(uint64_t address);

  // Visits the ranges over which the table at `offset`, one of the function's, has one value,
  // until `visit` returns false.
  void ForEachValue(const GoFunction& function, uint32_t offset,
                    absl::FunctionRef<bool(uint64_t start, uint64_t end, int32_t value)> visit);

 private:
  struct Block {
    uint64_t address = 1;
    std::string bytes;
  };

  uint8_t Byte(uint64_t address);
  uint32_t Word(uint64_t address);
  uint64_t Address(uint64_t address);
  uint32_t Varint(uint64_t& address);
  std::string String(uint64_t address);
  int32_t ValueAt(const GoFunction& function, uint32_t offset, uint64_t address);
  SourceFrame Position(const GoFunction& function, uint64_t address);

  const ElfFile& elf_;
  GoLayout layout_;
  std::vector<Block> blocks_;
  int64_t work_left_;
};

}  // namespace brazier
