#pragma once

#include <string>

#include "agent/runtimes/early_tables.h"
#include "agent/runtimes/luajit/frames.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

// What one program or library with LuaJIT in it says of itself. Addresses are ELF addresses.
struct LuaBuild : RuntimeBinary, NeedsTablesEarly {
  static LoadedRuntime Load(const ElfFile* file);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  std::string version;
  bz_lua_settings settings{};

  // Why it cannot be followed. `settings` then only has the code where Lua frames go missing, since
  // the rest of a program that embeds it may never run Lua.
  absl::Status refusal;
};

// All settings but `start` and `size`, from the interpreter's instructions. NotFound if `code` is
// something else, and Unimplemented if it is an interpreter of another shape.
absl::StatusOr<bz_lua_settings> ReadLuaInterpreter(absl::string_view code, uint16_t machine);

}  // namespace brazier
