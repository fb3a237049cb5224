#pragma once

#include <string>

#include "cli/support/collector_client.h"

namespace brazier {

// Gives the collector an ELF file with symbols or DWARF, or a portable PDB. An empty namespace
// means all.
absl::Status UploadDebugFile(const CollectorClient& client, const std::string& path,
                             const std::string& name_space);

}  // namespace brazier
