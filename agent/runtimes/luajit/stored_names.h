// A Lua function has no name of its own, and the name at a call is another function's after a tail
// call. So it goes by where it is stored: by its definition, while the code around that is still
// there, and otherwise by the variable or field that holds it.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "agent/runtimes/luajit/objects.h"

namespace brazier {

// A function that was found but has no name has an empty one.
using LuaStoredNames = absl::flat_hash_map<LuaFunctionKey, std::string>;

inline constexpr size_t kMaxLuaObjects = 50'000;  // that one search visits
inline constexpr size_t kMaxLuaFields = 4096;     // a larger table holds data, and is passed over

// Those that are defined within a function, at any depth.
LuaStoredNames FindDefinedNames(RemoteMemory& memory, const LuaPrototype& outer);

// Those that a VM's globals, modules and registry lead to, nearest first.
LuaStoredNames FindStoredNames(RemoteMemory& memory, const bz_lua_settings& settings,
                               uint64_t global);

}  // namespace brazier
