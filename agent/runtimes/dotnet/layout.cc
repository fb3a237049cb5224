#include "agent/runtimes/dotnet/layout.h"

#include <pthread.h>

#include "absl/strings/str_cat.h"
#include "agent/containers/json.h"
#include "agent/unwind/host_walk.h"

namespace brazier {
namespace {

constexpr size_t kMaxDescriptorBytes = 256 << 10;

// LoaderAllocator::m_nLoaderAllocator is in no descriptor, but lies this far beyond a field that
// is.
constexpr uint16_t kNumberAfterReferences = 16;

// An offset on x86-64, after so many locks. A mutex is a word larger on arm64.
constexpr uint16_t After(int locks, uint16_t offset) {
  constexpr size_t kMutexOnX86 = 40;
  return offset + locks * (sizeof(pthread_mutex_t) - kMutexOnX86);
}

struct ContractDescriptor {
  char magic[8];
  uint32_t flags;
  uint32_t text_size;
  uint64_t text;
  uint32_t pointer_count;
  uint32_t padding;
  uint64_t pointers;
};

struct FixedField {
  const char* type;
  const char* field;  // "!" for the type's size
  uint64_t offset;
};

constexpr FixedField kFixedFields[] = {
    {"RangeSectionMap", "TopLevelData", 0},
    {"RangeSectionFragment", "Next", BZ_NET_FRAGMENT_NEXT},
    {"RangeSectionFragment", "RangeBegin", BZ_NET_FRAGMENT_START},
    {"RangeSectionFragment", "RangeEndOpen", BZ_NET_FRAGMENT_END},
    {"RangeSectionFragment", "RangeSection", BZ_NET_FRAGMENT_SECTION},
    {"RangeSection", "RangeBegin", BZ_NET_SECTION_START},
    {"RangeSection", "RangeEndOpen", BZ_NET_SECTION_END},
    {"RangeSection", "Flags", BZ_NET_SECTION_FLAGS},
    {"RangeSection", "R2RModule", BZ_NET_SECTION_MODULE},
    {"RangeSection", "HeapList", BZ_NET_SECTION_HEAP},
    {"CodeHeapListNode", "MapBase", BZ_NET_HEAP_MAP_BASE},
    {"CodeHeapListNode", "HeaderMap", BZ_NET_HEAP_MAP},
    {"RealCodeHeader", "DebugInfo", BZ_NET_HEADER_DEBUG_INFO},
    {"RealCodeHeader", "MethodDesc", BZ_NET_HEADER_METHOD},
    {"RealCodeHeader", "NumUnwindInfos", BZ_NET_HEADER_FUNCTION_COUNT},
    {"RealCodeHeader", "UnwindInfos", BZ_NET_HEADER_FUNCTIONS},
    {"RuntimeFunction", "!", BZ_NET_FUNCTION_SIZE},
    {"MethodDesc", "Flags3AndTokenRemainder", BZ_NET_METHOD_TOKEN},
    {"MethodDesc", "ChunkIndex", BZ_NET_METHOD_CHUNK_INDEX},
    {"MethodDesc", "Flags", BZ_NET_METHOD_FLAGS},
    {"MethodDescChunk", "MethodTable", BZ_NET_CHUNK_TYPE},
    {"MethodDescChunk", "FlagsAndTokenRange", BZ_NET_CHUNK_TOKENS},
    {"MethodDescChunk", "!", BZ_NET_CHUNK_SIZE},
    {"MethodTable", "Module", BZ_NET_TYPE_MODULE},
};

// A value may come in a list with its type, and an index of a pointer in a list of its own.
std::optional<uint64_t> NumberIn(const Json& value) {
  const Json* inner = &value;
  while (inner->is_array() && !inner->empty()) inner = &inner->front();
  return inner->is_number_unsigned() ? std::optional(inner->get<uint64_t>()) : std::nullopt;
}

}  // namespace

DotnetLayout DotnetLayout::Of(int major) {
  switch (major) {
    case 8:
      return {.major = major,
              .stepper = {.thread_frame = 16,
                          .dynamic_name = 24,
                          .module_allocator = After(1, 248),
                          .allocator_number = After(3, 2136)},
              .suspender_index = 18,
              .module_file = After(1, 272),
              .module_image = After(5, 1152),
              .image_entry_points = After(1, 432)};
    case 9:
      return {.major = major,
              .stepper = {.thread_frame = 8,
                          .dynamic_name = 32,
                          .module_allocator = After(1, 248),
                          .allocator_number = After(4, 2456)},
              .suspender_index = 18,
              .module_base = After(1, 288),
              .module_path = After(1, 272),
              .module_emitted = After(4, 1120),
              .module_image = After(4, 984),
              .image_entry_points = After(1, 432)};
    default:
      return {.major = major,
              .stepper = {.thread_frame = 8,
                          .dynamic_name = 32,
                          .module_allocator = After(1, 176),
                          .allocator_number = After(3, 1856)},
              .suspender_index = 17,
              .module_base = After(1, 224),
              .module_path = After(1, 200),
              .module_emitted = After(4, 840),
              .module_image = After(4, 704),
              .image_entry_points = After(1, 360)};
  }
}

absl::Status DotnetLayout::Apply(RemoteMemory& memory, uint64_t address) {
  const auto header = memory.Get<ContractDescriptor>(address);
  const std::string text =
      memory.Bytes(header.text, std::min<size_t>(header.text_size, kMaxDescriptorBytes));
  // Its pointers are wrong until the dynamic linker has relocated it.
  if (text.empty()) return absl::UnavailableError("the runtime is starting");
  const Json json = ParseJson(text);
  if (absl::string_view(header.magic, 7) != "DNCCDAC" || !At(json, {"types"}).is_object())
    return absl::UnimplementedError("its contract descriptor is of an unknown form");

  const auto offset_of = [&](const char* type, const char* field) {
    return NumberIn(At(json, {"types", type, field}));
  };
  for (const auto& [type, field, offset] : kFixedFields) {
    if (offset_of(type, field).value_or(offset) != offset) {
      return absl::UnimplementedError(
          absl::StrCat("this build of .NET ", major, " has changed the layout of ", type));
    }
  }
  const auto take = [&](const char* type, const char* field, uint16_t& own, uint16_t beyond = 0) {
    if (const auto offset = offset_of(type, field)) own = *offset + beyond;
  };
  take("Thread", "Frame", stepper.thread_frame);
  take("DynamicMethodDesc", "MethodName", stepper.dynamic_name);
  take("Module", "LoaderAllocator", stepper.module_allocator);
  take("LoaderAllocator", "ReferenceCount", stepper.allocator_number, kNumberAfterReferences);
  take("Module", "Base", module_base);
  take("Module", "Path", module_path);
  take("Module", "DynamicMetadata", module_emitted);
  take("Module", "ReadyToRunInfo", module_image);
  take("ReadyToRunInfo", "ReadyToRunHeader", image_header);
  take("ReadyToRunInfo", "CompositeInfo", image_composite);
  take("ReadyToRunInfo", "EntryPointToMethodDescMap", image_entry_points);
  take("HashMap", "Buckets", map_buckets);
  const auto take_address = [&](const char* global, __u64& own) {
    const std::optional<uint64_t> index = NumberIn(At(json, {"globals", global}));
    if (index && *index < header.pointer_count) own = memory.Get(header.pointers + 8 * *index);
  };
  take_address("ExecutionManagerCodeRangeMapAddress", stepper.range_map);
  take_address("GCThread", stepper.suspender);
  return absl::OkStatus();
}

}  // namespace brazier
