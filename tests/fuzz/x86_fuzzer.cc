#include <elf.h>

#include "agent/elf/x86.h"
#include "agent/unwind/tables/return_tracer.h"
#include "agent/unwind/tables/stack_entries.h"
#include "agent/unwind/tables/stack_tracer.h"
#include "agent/unwind/tables/traced_rules.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view code(reinterpret_cast<const char*>(data), size);
  if (brazier::X86FunctionExtent(code) > size) __builtin_trap();
  const auto end = static_cast<uint32_t>(size);
  const std::vector<brazier::CodeSpan> spans = {{0, end / 2}, {end / 2 + end / 8, end}};
  brazier::TraceStacks(code, spans, {0});
  brazier::TraceReturns(code, spans);
  brazier::FindPlantedReturns(EM_X86_64, code, {}, spans);
  brazier::TraceGeneratedFunction(EM_X86_64, code);
  brazier::TraceToReturn(code, end / 2);
  return 0;
}
