#include <elf.h>

#include "agent/unwind/tables/risc_tracer.h"
#include "agent/unwind/tables/traced_rules.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view code(reinterpret_cast<const char*>(data), size);
  const auto end = static_cast<uint32_t>(size);
  for (const uint16_t machine : {EM_AARCH64, EM_RISCV}) {
    brazier::TraceRiscStacks(machine, code, {{0, end / 2}, {end / 2 + end / 8, end}}, {0});
    brazier::TraceGeneratedFunction(machine, code);
  }
  return 0;
}
