// Where one runtime keeps what differs between versions. state.h has what does not.
#pragma once

#include <cstdint>

#include "agent/runtimes/dotnet/state.h"
#include "agent/runtimes/remote_memory.h"
#include "base/status.h"

namespace brazier {

struct DotnetLayout {
  static constexpr int kOldest = 8;
  static constexpr int kNewest = 10;

  // As Microsoft builds that version.
  static DotnetLayout Of(int major);

  // Takes all that the contract descriptor at `address` gives. Unavailable if it cannot be read.
  absl::Status Apply(RemoteMemory& memory, uint64_t address);

  int major = 0;
  bz_net_settings stepper{};
  uint16_t suspender_index = 0;  // in the table of variables for debuggers, on x86-64

  // In a Module. Those of .NET 8 have their base and path in a PEAssembly.
  uint16_t module_base = 0;
  uint16_t module_path = 0;
  uint16_t module_file = 0;
  uint16_t module_emitted = 0;  // the metadata of Reflection.Emit's, from .NET 9
  uint16_t module_image = 0;    // its ReadyToRunInfo

  // In a ReadyToRunInfo.
  uint16_t image_header = 16;
  uint16_t image_composite = 40;
  uint16_t image_entry_points = 0;

  uint16_t map_buckets = 16;  // in a HashMap
};

}  // namespace brazier
