#pragma once

#include <string>

#include "agent/runtimes/php/frames.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

// What one PHP program or library says of itself. Addresses are ELF addresses.
struct PhpBuild : RuntimeBinary {
  static LoadedRuntime Load(const ElfFile* file);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  std::string version;
  bool is_library = false;
  bz_php_settings settings{};  // a thread-safe library's `locals` are left to each process
};

// The symbols of the variables that the settings point at.
struct PhpVariable {
  const char* symbol;
  __u64 bz_php_settings::* setting;
};
inline constexpr PhpVariable kPhpVariables[] = {
    {"executor_globals", &bz_php_settings::globals},
    {"executor_globals_offset", &bz_php_settings::globals},
    {"executor_globals_id", &bz_php_settings::globals_id},
    {"zend_flf_functions", &bz_php_settings::frameless},
};

}  // namespace brazier
