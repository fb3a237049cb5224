#include "agent/elf/refusals.h"

#include "base/log.h"
#include "base/metrics.h"

namespace brazier {
namespace {

Counter refused("brazier_agent_refused_inputs_total",
                "Sources of names that were corrupt or over a limit, by reason.", "reason");

const char* NameOf(Refusal refusal) {
  constexpr const char* kNames[] = {
      "symbol table", "go table", "debug file",    "minidebuginfo",  "dwarf",     "dwarf cpu",
      "changed file", "download", "perf map file", "perf map entry", "source map"};
  return kNames[static_cast<int>(refusal)];
}

}  // namespace

void Refuse(Refusal refusal, absl::string_view what, int64_t count) {
  refused.Add(static_cast<double>(count), NameOf(refusal));
  LogDebug("refused (%s): %s", NameOf(refusal), what);
}

int64_t RefusalCount(Refusal refusal) {
  return static_cast<int64_t>(refused.value(NameOf(refusal)));
}

}  // namespace brazier
