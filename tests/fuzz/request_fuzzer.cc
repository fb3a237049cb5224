// The input is a process's memory, from the address 0: its process context, and at 32 a thread's
// pointer to a record or to a g. It is also tried as a copy, as a list of mappings, and as a
// program.
#include "absl/strings/match.h"
#include "agent/requests/copies.h"
#include "agent/requests/decoder.h"
#include "agent/requests/go_labels.h"
#include "agent/requests/process_context.h"
#include "base/bytes.h"
#include "profile/attributes.h"
#include "tests/unit/memory_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace brazier;  // NOLINT(google-build-using-namespace)
  const absl::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string memory = std::string(input).append(4096, '\0');
  NameCache names(0);
  ProcessHandle process(names, [&](int, uint64_t address, void* out, size_t bytes) {
    return Fits(address, bytes, memory.size()) &&
           memcpy(out, memory.data() + address, bytes) == out;
  });

  const KeptAttributes kept = {.all = size % 2 == 0, .keys = {"tenant"}};
  const RecordKeys keys(ReadProcessContext(process, 0, 0).value_or(ProcessContext()).keys, kept);
  const auto decode = [&](absl::string_view copy) {
    const DecodedRequest decoded = DecodeRequest(copy, keys, kept, [&](uint64_t at, size_t bytes) {
      return process.memory().Bytes(at, bytes);
    });
    if (decoded.attributes.size() > kMaxAttributes) __builtin_trap();
    for (const auto& [name, value] : decoded.attributes) {
      if (!kept.all && name.starts_with("attribute.") && name != "attribute.tenant")
        __builtin_trap();
    }
  };
  for (const uint8_t form : {BZ_REQUEST_RECORD, BZ_REQUEST_GO_SLICE, BZ_REQUEST_GO_MAP}) {
    const bz_publisher publisher = {.offset = -8, .form = form, .labels_at = 8};
    const std::string copy = CopyRequest(process, publisher, {.thread_pointer = 40});
    if (copy.size() > BZ_MAX_REQUEST_BYTES) __builtin_trap();
    decode(copy);
  }
  decode(input);
  FindProcessContext(input);
  if (absl::StartsWith(input, "\177ELF")) {
    if (const absl::StatusOr<ElfFile> elf = ElfFile::Open(MemoryFile(input)); elf.ok())
      FindGoLabels(*elf);
  }
  return 0;
}
