// Names the code of one process's methods.
#pragma once

#include <optional>
#include <vector>

#include "agent/runtimes/dotnet/assemblies.h"
#include "agent/runtimes/dotnet/bounds.h"
#include "agent/runtimes/named_frames.h"

namespace brazier {

class DotnetMethods {
 public:
  // A method's body and funclets as they were compiled once, or one funclet of ReadyToRun's.
  struct Code {
    const SharedNames& At(uint32_t offset) const;

    uint64_t body = 0;
    SharedNames whole;                                    // null if it could not be read
    std::vector<std::pair<uint32_t, SharedNames>> lines;  // each from that offset in the body
    uint64_t next_try = 0;
    uint64_t uploads = 0;  // Uploads::Changes as it was read
  };

  DotnetMethods(ProcessHandle& process, const DotnetLayout& layout, Assemblies& assemblies)
      : process_(process), layout_(layout), assemblies_(assemblies) {}

  // For a frame that is no stub's. The result is valid until the next call.
  const Code& Find(const bz_frame& frame);

 private:
  bool Locate(uint64_t start, uint32_t stamp);
  Code Read(uint64_t start, uint32_t stamp);
  Code ReadPrecompiled();
  std::optional<uint64_t> MethodAtEntry(uint64_t buckets, uint64_t entry);
  uint64_t ModuleOf(uint64_t type);
  Code Describe(uint64_t method, uint8_t flags,
                const std::function<std::vector<IlBound>()>& read_bounds);

  ProcessHandle& process_;
  RemoteMemory& memory_ = process_.memory();
  const DotnetLayout& layout_;
  Assemblies& assemblies_;
  bz_net state_{};
  NameCache::Table<bz_net_section, uint64_t> sections_{process_.cache()};
  NameCache::Table<Code> known_{process_.cache()};
};

}  // namespace brazier
