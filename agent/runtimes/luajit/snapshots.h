// Which functions a place in a trace belongs to.
//
// A trace calls nothing: it runs straight through the functions that it has inlined. It describes
// their frames only in snapshots, from which the interpreter can take over. The code between two of
// those is surely in the frames that both have, and may be in others.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/runtimes/luajit/objects.h"
#include "agent/runtimes/name_cache.h"

namespace brazier {

// GCtrace
struct LuaTrace {
  uint8_t header[9];
  uint8_t type;
  uint16_t snapshot_count;
  uint32_t instructions_end;
  uint64_t unused[2];
  uint64_t instructions;  // by reference. Constants have those below 0x8000
  uint32_t first_constant;
  uint32_t entry_count;
  uint64_t snapshots;
  uint64_t entries;
  uint64_t start[2];
  uint32_t start_instruction;
  uint32_t code_size;
  uint64_t code;
  uint32_t loop_offset;
  uint16_t children;
  uint16_t stack_bytes;
};

struct LuaStretch {
  // Outermost first, as the stepper pushes frames. The first is in the place of the frame that the
  // trace was entered in.
  std::vector<bz_frame> frames;

  // The functions that it may be in besides: frames, and names at calls.
  std::vector<bz_frame> possible_frames;
  std::vector<std::string> possible_callees;

  std::optional<LuaFunctionKey> entered;  // that frame's, unless a tail call has replaced it
};

// The traces of one process.
class LuaTraces {
 public:
  LuaTraces(RemoteMemory& memory, NameCache& cache, const bz_lua_settings& settings)
      : memory_(memory), settings_(settings), lists_(cache) {}

  // `global` is the VM's state. An exit's stub is in no trace.
  std::optional<LuaTrace> Find(uint64_t global, uint64_t address);

 private:
  struct Listed {
    uint64_t trace, code, size;
  };

  RemoteMemory& memory_;
  const bz_lua_settings& settings_;
  NameCache::Table<std::vector<Listed>, uint64_t> lists_;  // by VM, and then by number
};

// Empty if the trace cannot be read.
std::optional<LuaStretch> ReadLuaStretch(RemoteMemory& memory, const LuaTrace& trace,
                                         uint64_t address);

}  // namespace brazier
