#pragma once

#include <string>
#include <vector>

#include "agent/elf/find_symbols.h"
#include "agent/runtimes/ruby/frames.h"
#include "agent/runtimes/runtime.h"

namespace brazier {

// What differs between minor versions. No release so far has moved one of these within its series.
struct RubyLayout {
  uint8_t version;  // these four are as in bz_rb_settings
  uint8_t frame_bytes;
  uint16_t thread_context;
  uint16_t ractor_running;
  uint16_t body_lines;      // rb_iseq_constant_body.insns_info
  uint16_t last_operator;   // tLAST_OP_ID
  uint16_t singleton_flag;  // FL_SINGLETON
  uint16_t class_path;      // before 3.3, these two are among a class's instance variables
  uint16_t class_attached;
};

// The refusal of a build that fails a check.
absl::Status UnknownRubyShape(const std::string& version);

// What one Ruby program or library says of itself. Addresses are ELF addresses.
struct RubyBuild : RuntimeBinary {
  static LoadedRuntime Load(const ElfFile* file);
  std::unique_ptr<RuntimeProcess> Attach(const RuntimeSite& site) const override;

  struct Places {
    SymbolPlace code;
    SymbolPlace entry;    // rb_vm_exec, which is called once for each frame with BZ_RB_ENTERED
    SymbolPlace loop;     // vm_exec_core
    SymbolPlace symbols;  // ruby_global_symbols, or else the data that has it
    uint64_t object_class = 0;  // rb_cObject
    uint64_t thread_class = 0;  // rb_cThread, which is made much later
    uint64_t vm = 0;            // ruby_current_vm_ptr, in 3.2
    uint64_t first_local = 0;   // of `settings.locals`, within the file's thread-local block
  };

  std::string version;
  RubyLayout layout{};
  Places places;
  std::vector<SymbolPlace> collector;  // the functions by which it is entered, if they are named
  bz_rb_settings settings{};           // `locals` is a guess, for a process that is not known yet
};

}  // namespace brazier
