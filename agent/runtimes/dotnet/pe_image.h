// An assembly's PE file, as a process holds it: mapped section by section if it has ReadyToRun
// code, and otherwise as it is on disk. Reading it there serves single-file programs and assemblies
// that came from no file alike. It may hold anything.
#pragma once

#include <optional>
#include <string>

#include "agent/runtimes/dotnet/metadata.h"

namespace brazier {

struct PeImage {
  // `memory` must outlive the result.
  static std::optional<PeImage> Open(RemoteMemory& memory, uint64_t base);

  // Inflates the PDB that is embedded in it. Empty if that fails, or would be over `max_bytes`.
  std::string ReadEmbeddedPdb(RemoteMemory& memory, size_t max_bytes) const;

  CliMetadata metadata;
  std::string pdb_id;    // empty unless it was built with a portable PDB
  std::string pdb_name;  // without a folder
  uint64_t embedded_pdb = 0;
  uint32_t embedded_pdb_size = 0;
};

}  // namespace brazier
