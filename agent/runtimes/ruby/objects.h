// Reads Ruby's strings, symbols and the names of its classes. Each is empty if it is not there.
#pragma once

#include <string>

#include "agent/runtimes/ruby/build.h"

namespace brazier {

class RubyObjects {
 public:
  RubyObjects(ProcessHandle& process, const RubyBuild& build, uint64_t bias)
      : process_(process), memory_(process.memory()), build_(build), bias_(bias) {}

  // Whether Ruby has made its core classes, as far as can be told.
  bool HasStarted();

  // Finds the tables that the rest needs, once Ruby has started. True if it can then read names
  // that every process has, which shows that the build has its version's layout.
  bool Open();

  std::string String(uint64_t address);
  std::string Symbol(uint64_t id);

  // Of an instruction sequence: the real one, if that is known.
  std::string Path(uint64_t address);

  // What comes before the name of one of its methods: "Cart#", or "Cart." for its singleton.
  std::string Qualifier(uint64_t owner);

 private:
  uint64_t Element(uint64_t array, uint64_t index);
  bool IsModule(uint64_t address);
  bool FindSymbols();
  bool FindShapes(uint64_t object_class);
  std::string NameOfModule(uint64_t module);
  uint64_t HiddenVariable(uint64_t module, absl::string_view name, uint64_t& id);

  ProcessHandle& process_;
  RemoteMemory& memory_;
  const RubyBuild& build_;
  const uint64_t bias_;
  uint64_t symbols_ = 0;  // where ruby_global_symbols points at its array of names
  uint64_t shapes_ = 0;   // in 3.2
  uint64_t path_id_ = 0;  // these two are for HiddenVariable
  uint64_t attached_id_ = 0;
};

}  // namespace brazier
