#include "agent/pipeline/detour.h"
#include "agent/runtimes/v8/script_maps.h"

namespace brazier {

std::unique_ptr<ScriptMaps> ScriptMaps::Create(ProcessHandle&, RuntimeFacts& facts) {
  facts.notes["JavaScript source maps"] = "not read by the small build";
  return nullptr;
}

// So no names are ever pending.
bool Detour::Needs(SampleInFlight&) { return false; }
void Detour::Hold(std::shared_ptr<SampleBatch>, size_t, std::function<void()>) {}
void Detour::After(std::function<void()> then) { then(); }

}  // namespace brazier
