#include "agent/runtimes/luajit/objects.h"

#include "agent/runtimes/script_names.h"
#include "base/byte_cursor.h"

namespace brazier {
namespace {

static_assert(sizeof(bz_lua_prototype) == 104 && sizeof(bz_lua_string) == 24);
static_assert(sizeof(bz_lua_thread) == 88 && sizeof(bz_lua_closure) == 48);

using enum LuaInstruction::Opcode;

constexpr size_t kMaxNameBytes = 64 << 10;  // of all a function's variables
constexpr size_t kMaxDefinitions = 4096;    // in one function. Each is sought among those variables

// Whether an instruction's first operand is a slot that it may change.
bool Writes(LuaInstruction instruction) {
  const uint8_t opcode = instruction.opcode;
  const auto within = [&](int first, int last) { return opcode >= first && opcode <= last; };
  return opcode > kLastComparison && !within(kIsTrue, kIsNumber) &&
         !within(kSetUpvalue, kCloseUpvalues) && opcode != kSetGlobal &&
         !within(kSetIndex, kLastSet) && opcode < kFirstLoop;
}

std::string Name(absl::string_view text) { return ValidUtf8(text.substr(0, kMaxScriptText)); }

absl::string_view TakeCString(ByteCursor& in) {
  const absl::string_view text = in.Take(in.rest().find('\0'));
  in.Byte();
  return text;
}

}  // namespace

std::string ReadLuaString(RemoteMemory& memory, uint64_t address) {
  const auto string = memory.Get<bz_lua_string>(address);
  if (string.type != BZ_LUA_STRING) return "";
  return Name(
      memory.Bytes(address + sizeof string, std::min<size_t>(string.length, kMaxScriptText)));
}

std::optional<LuaPrototype> LuaPrototype::Read(RemoteMemory& memory, uint64_t address) {
  LuaPrototype prototype(memory, address);
  const bz_lua_prototype& header = prototype.header_ = memory.Get<bz_lua_prototype>(address);
  // Its constants follow its bytecode, in the one block.
  if (header.type != BZ_LUA_PROTOTYPE || header.constants - address > header.size ||
      header.constants < prototype.code() + 4 * uint64_t{header.instructions})
    return std::nullopt;
  const auto chunk = memory.Get<bz_lua_string>(header.chunk);
  if (chunk.type != BZ_LUA_STRING) return std::nullopt;
  prototype.stamp_ = bz_lua_stamp(&header, &chunk);
  return prototype;
}

// Bytecode starts with a header instruction, and has no other.
std::optional<LuaPrototype> LuaPrototype::Holding(RemoteMemory& memory, uint64_t pc) {
  LuaInstruction instruction{};
  for (uint64_t at = pc; pc - at < 4 * kMaxInstructions; at -= 4) {
    if (!memory.Read(at, &instruction, sizeof instruction) || instruction.opcode > kLastHeader)
      break;
    if (instruction.opcode < kFirstHeader) continue;
    const auto prototype = Read(memory, at - sizeof(bz_lua_prototype));
    return prototype && prototype->Holds(pc) ? prototype : std::nullopt;
  }
  return std::nullopt;
}

std::vector<LuaInstruction> LuaPrototype::Bytecode() const {
  std::vector<LuaInstruction> bytecode(std::min(header_.instructions, kMaxInstructions));
  if (!memory_->Read(code(), bytecode.data(), 4 * bytecode.size())) bytecode.clear();
  return bytecode;
}

// The header instruction has no entry. The others have as many bytes as the last line needs.
std::vector<uint32_t> LuaPrototype::Lines() const {
  if (header_.lines == 0 || header_.instructions == 0) return {};
  const size_t width = header_.line_count < 1 << 8 ? 1 : header_.line_count < 1 << 16 ? 2 : 4;
  const std::string bytes =
      memory_->Bytes(header_.lines, width * (std::min(header_.instructions, kMaxInstructions) - 1));
  std::vector<uint32_t> lines(1 + bytes.size() / width);
  for (size_t i = 1; i < lines.size(); ++i) memcpy(&lines[i], &bytes[width * (i - 1)], width);
  for (uint32_t& line : lines) line += header_.first_line;
  return lines;
}

uint64_t LuaPrototype::Constant(uint32_t index) const {
  return index < header_.objects ? memory_->Get(header_.constants - 8 * (index + 1ULL)) : 0;
}

std::string LuaPrototype::Tail(uint64_t from) const {
  if (from - address_ >= header_.size) return "";
  return memory_->Bytes(from, std::min<size_t>(address_ + header_.size - from, kMaxNameBytes));
}

std::vector<std::string> LuaPrototype::UpvalueNames() const {
  const std::string bytes = header_.upvalues != 0 ? Tail(header_.upvalue_names) : "";
  std::vector<std::string> names(header_.upvalues);
  ByteCursor in(bytes);
  for (std::string& name : names) name = Name(TakeCString(in));
  return names;
}

std::string LuaPrototype::UpvalueName(uint32_t index) const {
  return index < header_.upvalues ? UpvalueNames()[index] : "";
}

// In the order of their slots. A loop's hidden variables have a number in place of a name.
std::vector<LuaPrototype::Local> LuaPrototype::Locals() const {
  constexpr uint8_t kLastHidden = 6;
  const std::string bytes = Tail(header_.local_names);
  std::vector<Local> locals;
  uint32_t start = 0;
  for (ByteCursor in(bytes); !in.done() && in.rest()[0] != '\0';) {
    const bool is_hidden = static_cast<uint8_t>(in.rest()[0]) <= kLastHidden;
    const absl::string_view name = is_hidden ? in.Take(1).substr(0, 0) : TakeCString(in);
    start += in.Unsigned();
    const uint32_t end = start + in.Unsigned();
    if (in.failed()) break;
    locals.push_back({Name(name), start, end});
  }
  return locals;
}

std::string LuaPrototype::LocalName(const std::vector<Local>& locals, uint32_t slot, size_t index) {
  for (const Local& local : locals) {
    if (local.start > index) break;
    if (index < local.end && slot-- == 0) return local.name;
  }
  return "";
}

std::vector<std::pair<uint64_t, std::string>> LuaPrototype::Definitions() const {
  constexpr uint8_t kHasChildren = 1;
  if ((header_.flags & kHasChildren) == 0) return {};
  const std::vector<LuaInstruction> bytecode = Bytecode();
  const std::vector<Local> locals = Locals();
  const std::vector<std::string> upvalues = UpvalueNames();
  std::vector<std::pair<uint64_t, std::string>> definitions;
  for (size_t i = 1; i + 1 < bytecode.size() && definitions.size() < kMaxDefinitions; ++i) {
    const LuaInstruction before = bytecode[i - 1], made = bytecode[i], next = bytecode[i + 1];
    if (made.opcode != kNewClosure) continue;
    std::string name = LocalName(locals, made.a, i + 1);
    if (name.empty() && next.opcode == kSetUpvalue && next.d() == made.a) {
      if (next.a < upvalues.size()) name = upvalues[next.a];
    } else if (name.empty() && next.a == made.a) {
      if (next.opcode == kSetGlobal) name = Text(next.d());
      if (next.opcode == kSetField) name = Text(next.c);
      // A key beyond the first 256 constants goes through a slot.
      if (next.opcode == kSetIndex && before.opcode == kLoadString && before.a == next.c)
        name = Text(before.d());
    }
    definitions.emplace_back(Constant(made.d()), std::move(name));
  }
  return definitions;
}

std::string LuaPrototype::CalleeName(const std::vector<LuaInstruction>& bytecode,
                                     size_t call) const {
  if (bytecode[call].opcode == kIterate) return "";
  for (size_t i = call; i-- > 1;) {
    const LuaInstruction load = bytecode[i];
    if (load.a != bytecode[call].a || !Writes(load)) continue;
    if (load.opcode == kMove) return LocalName(Locals(), load.d(), i);
    if (load.opcode == kGetUpvalue) return UpvalueName(load.d());
    if (load.opcode == kGetGlobal) return Text(load.d());
    return load.opcode == kGetField ? Text(load.c) : "";
  }
  return "";
}

}  // namespace brazier
