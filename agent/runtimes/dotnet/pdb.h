// A method's lines from a portable PDB, which may hold anything.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/runtimes/dotnet/metadata.h"
#include "base/shared_text.h"

namespace brazier {

struct SequencePoint {
  uint32_t il_offset;
  uint32_t line;
  SharedText file;
};

// By offset, without those that the compiler has hidden. `method` is a row of MethodDef.
std::vector<SequencePoint> ReadSequencePoints(const CliMetadata& pdb, uint32_t method);

// For metadata that is in no process. Each reads zeros past the end, and refers to its argument.
RemoteMemory::Fetch FetchFromFile(int fd);
RemoteMemory::Fetch FetchFromBytes(absl::string_view bytes);

}  // namespace brazier
