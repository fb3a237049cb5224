// Counts the input that was left unread, as brazier_agent_refused_inputs_total{reason}.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace brazier {

enum class Refusal {
  kSymbolTable,    // corrupt, or over the budget
  kGoTable,        // corrupt, or of a version that we do not know
  kDebugFile,      // unreadable, or not the binary's
  kMiniDebugInfo,  // corrupt, or over the budget
  kDwarf,          // corrupt, or over the helper's memory or time
  kDwarfCpu,       // DWARF has had its share of the CPU for now
  kChangedFile,    // written to while we read it
  kDownload,       // a debuginfod server failed, or sent another file
  kPerfMapFile,    // not a regular file, corrupt, or too large
  kPerfMapEntry,   // malformed, or pushed out by newer ones
  kSourceMap,      // corrupt, too large, or not the script's
};

// Any thread may call these. `what` goes to the debug log.
void Refuse(Refusal refusal, absl::string_view what, int64_t count = 1);
int64_t RefusalCount(Refusal refusal);

}  // namespace brazier
