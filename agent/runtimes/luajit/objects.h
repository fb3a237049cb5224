// LuaJIT's strings and prototypes in another process, where anything may be in their place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/runtimes/frame_tag.h"
#include "agent/runtimes/luajit/frames.h"
#include "agent/runtimes/remote_memory.h"
#include "agent/unwind/host_walk.h"

namespace brazier {

// A prototype's address and stamp, or the two words of a bz_lua_c_frame.
using LuaFunctionKey = std::pair<uint64_t, uint64_t>;

inline LuaFunctionKey LuaKeyOf(const bz_frame& frame) {
  if (TagOf(frame) == BZ_LUA_C_FUNCTION) return {uint64_t{frame.first}, frame.second};
  return {bz_untagged(frame.first), frame.second >> BZ_LUA_PLACE_BITS};
}

// An instruction of the bytecode (lj_bc.h).
struct LuaInstruction {
  enum Opcode : uint8_t {
    kLastComparison = 11,
    kIsTrue = 14,
    kIsNumber = 17,
    kMove = 18,
    kLoadString = 39,
    kGetUpvalue = 45,
    kSetUpvalue = 46,
    kCloseUpvalues = 50,
    kNewClosure = 51,
    kGetGlobal = 54,
    kSetGlobal = 55,
    kGetField = 57,
    kSetIndex = 60,
    kSetField = 61,
    kLastSet = 64,
    kFirstCall = 65,
    kIterate = 69,
    kStartNext = 72,
    kStartFor = 77,
    kFirstLoop = 85,
    kJump = 88,
    kFirstHeader = 89,
    kLastHeader = 94,
  };

  uint32_t d() const { return b << 8 | c; }

  uint8_t opcode, a, c, b;
};

// Empty unless it is one. It is valid UTF-8, and cut at kMaxScriptText.
std::string ReadLuaString(RemoteMemory& memory, uint64_t address);

// A function's code, which its closures share.
class LuaPrototype {
 public:
  // Of a longer function, only this many instructions have lines and give names.
  static constexpr uint32_t kMaxInstructions = 1 << 16;

  static std::optional<LuaPrototype> Read(RemoteMemory& memory, uint64_t address);
  static std::optional<LuaPrototype> Holding(RemoteMemory& memory, uint64_t pc);

  uint64_t address() const { return address_; }
  uint64_t code() const { return address_ + sizeof header_; }
  uint64_t stamp() const { return stamp_; }
  const bz_lua_prototype& header() const { return header_; }

  bool Holds(uint64_t pc) const { return pc - code() < 4 * uint64_t{header_.instructions}; }
  bool is_main_chunk() const { return header_.first_line == 0 && header_.lines != 0; }
  bool is_built_in() const { return header_.first_line == ~0U; }

  // The top three bits of its flags count the closures that have been made of it, up to seven.
  bool has_several_closures() const { return header_.flags >> 5 > 1; }

  std::vector<LuaInstruction> Bytecode() const;

  // The line of each instruction. Empty for stripped bytecode.
  std::vector<uint32_t> Lines() const;

  std::vector<std::string> UpvalueNames() const;

  // The functions that it defines, each with the name that it first stores it under, if any.
  std::vector<std::pair<uint64_t, std::string>> Definitions() const;

  // What the source calls the function that this instruction calls. Empty if it has no name there.
  std::string CalleeName(const std::vector<LuaInstruction>& bytecode, size_t call) const;

 private:
  struct Local {
    std::string name;
    uint32_t start, end;
  };

  LuaPrototype(RemoteMemory& memory, uint64_t address) : memory_(&memory), address_(address) {}

  uint64_t Constant(uint32_t index) const;
  std::string Text(uint32_t index) const { return ReadLuaString(*memory_, Constant(index)); }
  std::string UpvalueName(uint32_t index) const;
  std::string Tail(uint64_t from) const;
  std::vector<Local> Locals() const;
  static std::string LocalName(const std::vector<Local>& locals, uint32_t slot, size_t index);

  RemoteMemory* memory_;
  uint64_t address_;
  uint64_t stamp_ = 0;
  bz_lua_prototype header_{};
};

}  // namespace brazier
