// A stripped LuaJIT has neither symbols for its interpreter nor a version that says much. But the
// interpreter is written in assembly, so each build has the same instructions but for offsets.
#include "agent/runtimes/luajit/build.h"

#include <elf.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "agent/elf/find_symbols.h"
#include "agent/unwind/tables/cfi_section.h"
#include "base/bytes.h"

namespace brazier {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kSmallestInterpreter = 12 << 10, kLargestInterpreter = 32 << 10;

// From the table of handlers to its unhooked copy: a word for each instruction and each built-in
// that is in assembly. Another number of instructions would move their opcodes.
constexpr uint32_t kHandlerBytes = 8 * (97 + 57);

absl::Status Unsupported(absl::string_view why) { return absl::UnimplementedError(why); }

absl::Status OtherShape() { return Unsupported("its interpreter has an unknown shape"); }

// Searches code, and remembers whether anything was missing.
class Finder {
 public:
  explicit Finder(absl::string_view code) : code_(code) {}

  size_t Start(std::string_view bytes, size_t from = 0) {
    const size_t at = code_.find(absl::string_view(bytes.data(), bytes.size()), from);
    failed_ |= at == code_.npos;
    return at != code_.npos ? at : 0;
  }

  size_t End(std::string_view bytes, size_t from = 0) { return Start(bytes, from) + bytes.size(); }

  // The first arm64 instruction that has these bits.
  size_t Instruction(uint32_t bits, uint32_t mask, size_t from) {
    for (size_t at = from; at + 4 <= code_.size(); at += 4) {
      if ((Word(at) & mask) == bits) return at;
    }
    failed_ = true;
    return 0;
  }

  uint32_t Word(size_t at) const { return LoadAt<uint32_t>(code_, at); }
  bool failed() const { return failed_; }

 private:
  const absl::string_view code_;
  bool failed_ = false;
};

absl::StatusOr<bz_lua_settings> ReadX86(absl::string_view code) {
  Finder find(code);
  // movzx ebp, al; add rbx, 4; shr eax, 16
  find.Start("\x0f\xb6\xe8\x48\x83\xc3\x04\xc1\xe8\x10"sv);
  if (find.failed()) {
    if (absl::StrContains(code, "\x0f\xb6\xe8\x83\xc3\x04\xc1\xe8\x10"))
      return Unsupported("it is built with 32-bit references, not LJ_GC64");
    return absl::NotFoundError("no interpreter");
  }
  find.Start("\x55\x53\x41\x57\x41\x56\x48\x83\xec\x28"sv);  // the prologue
  find.Start("\x41\xff\xa4\xee\xd0\x04\0\0"sv);              // jmp [r14 + 8 * rbp + kHandlerBytes]
  static_assert(kHandlerBytes == 0x4d0);
  bz_lua_settings settings{};
  // mov r14, [rbp + glref]; add r14, DISPATCH
  settings.dispatch = find.Word(find.End("\x4c\x8b\x75\x10\x49\x81\xc6"sv));
  // mov dword [r14 + vmstate], STATE
  const uint32_t state = settings.dispatch + find.Word(find.End("\x41\xc7\x86"sv));
  if (find.failed() || state != BZ_LUA_VM_STATE) return OtherShape();

  // mov rcx, [r14 + traces]; mov rax, [rcx + 8 * rax]; mov rax, [rax + mcode]; ... sub rsp, 16
  const size_t jump = find.Start("\x48\x8b\x04\xc1\x48\x8b\x40\x58"sv);
  settings.traces = settings.dispatch + find.Word(jump - 4);
  settings.running = settings.dispatch + find.Word(find.End("\x49\x89\x96"sv, jump)) - 8;
  settings.entry = find.End("\x48\x83\xec\x10"sv, jump);
  settings.entry_size = find.End("\xff\xe0"sv, settings.entry) - settings.entry;
  // From push r13; push r12; push r11, to mov r12, [rcx]; mov rsp, rcx
  settings.exit = find.Start("\x41\x55\x41\x54\x41\x53"sv);
  settings.exit_size = find.End("\x4c\x8b\x21\x48\x89\xcc"sv, settings.exit) - settings.exit;
  if (find.failed()) return Unsupported("it is built without its compiler, or in an unknown way");
  return settings;
}

absl::StatusOr<bz_lua_settings> ReadArm64(absl::string_view code) {
  constexpr uint32_t kAll = ~0U, kButOffset = 0xffc003ff;
  Finder find(code);
  const auto offset = [&](size_t at) { return find.Word(at) >> 10 & 0xfff; };
  find.Start("\xb0\x46\x40\xb8"sv);                       // ldr w16, [x21], #4
  find.Instruction(0x8b3000c0 | 22 << 5, 0xfffff3e0, 0);  // add REGISTER, x22, w16, uxtb
  if (find.failed()) return absl::NotFoundError("no interpreter");
  // sub sp, sp, #208; stp x29, x30, [sp, #192]; add x29, sp, #192
  find.Start("\xff\x43\x03\xd1\xfd\x7b\x0c\xa9\xfd\x03\x03\x91"sv);
  if (find.failed()) return OtherShape();

  bz_lua_settings settings{};
  settings.entry = find.Start("\xff\x43\x00\xd1\x60\x03\x1f\xd6"sv) + 4;  // sub sp, sp, #16; br x27
  settings.entry_size = 4;
  const size_t jump = settings.entry - 32;
  settings.traces = 8 * offset(find.Instruction(0xf94002c0, kButOffset, jump));       // ldr x0
  settings.running = 8 * offset(find.Instruction(0xf90002d3, kButOffset, jump)) - 8;  // str x19
  const uint32_t state = 4 * offset(find.Instruction(0xb90002c0, kButOffset - 31, jump));
  find.Instruction(0xf9402f9b, kAll, jump);  // ldr x27, [x28, #mcode]
  // From sub sp, sp, #512, to and sp, x1, #-4
  settings.exit = find.Instruction(0xd10803ff, kAll, 0);
  settings.exit_size = find.Instruction(0x927ef43f, kAll, settings.exit) + 4 - settings.exit;
  if (find.failed()) return Unsupported("it is built without its compiler, or in an unknown way");
  // The first instruction ends in a load from the table of handlers, and another is from its copy.
  settings.dispatch = 8 * offset(find.Instruction(0xf9400128, kButOffset, 0));
  find.Instruction(0xf9400000 | (settings.dispatch + kHandlerBytes) / 8 << 10, 0xfffffc00, 0);
  if (find.failed() || state != BZ_LUA_VM_STATE) return OtherShape();
  return settings;
}

// Only a program has this symbol, and only some.
std::string VersionOf(const ElfFile& elf) {
  constexpr absl::string_view kPrefix = "luaJIT_version_";
  const auto found = FindSymbols(elf, {absl::StrCat(kPrefix, "*")});
  if (found.empty()) return "2.1";
  return absl::StrReplaceAll(found.begin()->first.substr(kPrefix.size(), 32), {{"_", "."}});
}

}  // namespace

absl::StatusOr<bz_lua_settings> ReadLuaInterpreter(absl::string_view code, uint16_t machine) {
  return machine == EM_X86_64 ? ReadX86(code) : ReadArm64(code);
}

// One entry of the frame information covers the interpreter, and few functions are as large.
LoadedRuntime LuaBuild::Load(const ElfFile* file) {
  if (file == nullptr) return absl::NotFoundError("not a file");
  const auto build = std::make_shared<LuaBuild>();
  build->version = VersionOf(*file);
  absl::StatusOr<bz_lua_settings> settings =
      absl::NotFoundError("its interpreter has no frame information");
  uint64_t first = UINT64_MAX, last = 0;
  if (const std::unique_ptr<FrameSource> source = OpenEhFrame(*file)) {
    source->ListFunctions([&](uint64_t start, uint64_t end, uint32_t) {
      first = std::min(first, start);
      last = std::max(last, end);
      if (end - start < kSmallestInterpreter || end - start > kLargestInterpreter) return true;
      std::string code(end - start, '\0');
      if (!file->ReadAddress(start, code.data(), code.size()).ok()) return true;
      auto read = ReadLuaInterpreter(code, file->machine());
      if (absl::IsNotFound(read.status())) return true;
      settings = std::move(read);
      first = start;
      last = end;
      return false;
    });
  }
  build->settings = settings.value_or(bz_lua_settings{});
  build->settings.start = first;
  build->settings.size = std::min<uint64_t>(last - std::min(first, last), UINT32_MAX);
  if (!settings.ok()) {
    build->refusal =
        Unsupported(absl::StrCat("this LuaJIT is not supported: ", settings.status().message()));
  }
  return build;
}

}  // namespace brazier
