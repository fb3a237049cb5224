// Names an address in a loaded module, and says how large its frame is there.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent/runtimes/beam/lookup.h"
#include "agent/runtimes/beam/machine_code.h"
#include "agent/runtimes/beam/vm.h"

namespace brazier {

// "lists:map/2", or for one of Elixir's modules, "Enum.map/2".
std::string BeamFunctionName(absl::string_view module, absl::string_view function, uint64_t arity);

class BeamCode {
 public:
  struct Site {
    SharedNames names;
    int32_t frame_words = 0;  // as BeamFrameSizes::At
    uint32_t epoch = 0;       // in which it was last looked for
    bool in_header = false;   // no call returns there
  };

  BeamCode(ProcessHandle& process, const BeamVm& vm) : process_(process), vm_(vm) {}

  // The stamp of the module that has the address now, or 0.
  uint32_t StampAt(uint64_t address);

  // Null if that version of the module was gone before it could be read. A stamp does not cover
  // line numbers, so in another `epoch` they are read again.
  const Site* Find(uint64_t address, uint32_t stamp, uint32_t epoch);

  // Only what Find has given.
  SharedNames Recall(uint64_t address, uint32_t stamp);

  // For a BZ_BEAM_NATIVE. Null if its atoms cannot be read.
  SharedNames NameNative(const bz_frame& frame);

 private:
  struct Function {
    struct Line {
      uint64_t start;
      uint32_t location;
      SharedNames names;  // made when needed
    };
    uint32_t epoch = 0;
    SharedText name;
    uint64_t files = 0;       // an array of strings
    std::vector<Line> lines;  // the first is at 0, for code without any
    BeamFrameSizes sizes;
  };

  std::optional<Site> ReadSite(uint64_t address, uint32_t stamp, uint32_t epoch);
  std::optional<Function> ReadFunction(uint64_t header, uint64_t index, uint64_t start,
                                       uint64_t end);
  void ReadLines(uint64_t table, uint64_t index, Function& function);
  SharedNames NamesAt(Function& function, uint64_t address);

  ProcessHandle& process_;
  RemoteMemory& memory_ = process_.memory();
  const BeamVm& vm_;
  NameCache::Table<Site> sites_{process_.cache()};
  NameCache::Table<Function> functions_{process_.cache()};
  NameCache::Table<SharedNames> natives_{process_.cache()};
};

}  // namespace brazier
