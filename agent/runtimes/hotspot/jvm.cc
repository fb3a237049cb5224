#include "agent/runtimes/hotspot/jvm.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr uint64_t kLargestCodeCache = 4ULL << 30;
constexpr uint64_t kMaxFlags = 8192;
constexpr uint32_t kMaxCounters = 2048;
constexpr int kMaxCodelets = 2048;

absl::Status Starting() { return absl::UnavailableError("the JVM is starting"); }

absl::Status FindHeaps(RemoteMemory& memory, Jvm& jvm) {
  JvmLayout& vm = jvm.layout;
  jvm.heaps.clear();
  if (vm.statics.only_heap != 0) {
    jvm.heaps.push_back(memory.Get(vm.statics.only_heap));
  } else {
    const uint64_t array = memory.Get(vm.statics.heaps);
    const auto count = memory.Get<uint32_t>(array + vm.array.length);
    if (count > BZ_HS_HEAPS) return absl::UnimplementedError("the JVM has too many code heaps");
    for (uint64_t i = 0; i < count; ++i) {
      jvm.heaps.push_back(memory.Get(memory.Get(array + vm.array.data) + 8 * i));
    }
  }
  for (size_t i = 0; i < jvm.heaps.size(); ++i) {
    const uint64_t object = jvm.heaps[i];
    const bz_hs_heap heap = {memory.Get(object + vm.heap.memory + vm.space.low),
                             memory.Get(object + vm.heap.memory + vm.space.high_boundary),
                             memory.Get(object + vm.heap.segment_map + vm.space.low)};
    const auto bits = memory.Get<uint32_t>(object + vm.heap.segment_bits);
    if (heap.start == 0 || heap.segment_map == 0 || heap.end - heap.start > kLargestCodeCache ||
        bits < 4 || bits > 16) {
      return Starting();
    }
    vm.stepper.heaps[i] = heap;
    vm.stepper.segment_bits = bits;
  }
  return jvm.heaps.empty() ? Starting() : absl::OkStatus();
}

// The interpreter is a queue of codelets. Those that enter methods are together. The last to be
// generated is for the last bytecode, or in later releases for deoptimisation.
absl::Status FindInterpreter(RemoteMemory& memory, JvmLayout& vm) {
  const uint64_t queue = memory.Get(vm.statics.interpreter);
  const uint64_t start = memory.Get(queue + vm.interpreter.buffer);
  const uint64_t used = start + memory.Get<uint32_t>(queue + vm.interpreter.end);
  uint64_t entries_start = 0;
  uint64_t entries_end = 0;
  int last_ones = 0;
  uint64_t codelet = start;
  for (int i = 0; i < kMaxCodelets && codelet < used; ++i) {
    const uint64_t next = codelet + memory.Get<uint32_t>(codelet + vm.interpreter.codelet_size);
    const std::string description =
        memory.CString(memory.Get(codelet + vm.interpreter.codelet_description), 200);
    if (absl::StartsWith(description, "method entry point")) {
      if (entries_start == 0) entries_start = codelet;
      entries_end = next;
    }
    if (description == "_shouldnotreachhere" || description == "deoptimization entry points")
      ++last_ones;
    codelet = next;
  }
  if (last_ones < 2) return Starting();
  vm.stepper.interpreter_start = start;
  vm.stepper.interpreter_end = used;
  vm.stepper.entries_start = entries_start;
  vm.stepper.entries_end = entries_end;
  return absl::OkStatus();
}

// The tables say nothing of these. They are in OpenJDK's frame_x86.hpp and frame_aarch64.hpp, and
// the registers in assembler_aarch64.hpp.
void SetFrameLayout(int release, bz_hs_settings& stepper) {
#ifdef BZ_X86_64
  stepper.bytecode_slot = release == 8 ? 7 : 8;
  stepper.sender_sp_register = 13;
#elif defined(BZ_ARM64)
  stepper.bytecode_slot = release == 8 ? 7 : 9;
  stepper.sender_sp_register = release < 20 ? 13 : 19;
#endif
}

}  // namespace

uint64_t FindCounter(RemoteMemory& memory, const JvmLayout& vm, absl::string_view name) {
  const uint64_t start = memory.Get(vm.statics.counters);
  const uint32_t count = std::min(memory.Get<uint32_t>(start + vm.counter.count), kMaxCounters);
  uint64_t entry = start + memory.Get<uint32_t>(start + vm.counter.first);
  for (uint32_t i = 0; i < count; ++i, entry += memory.Get<uint32_t>(entry + vm.counter.length)) {
    if (memory.CString(entry + memory.Get<uint32_t>(entry + vm.counter.name), 100) == name) {
      return entry + memory.Get<uint32_t>(entry + vm.counter.value);
    }
  }
  return 0;
}

std::set<std::string> FlagsOn(RemoteMemory& memory, const JvmLayout& vm,
                              const std::set<std::string>& wanted) {
  std::set<std::string> on;
  const uint64_t count = std::min(memory.Get(vm.statics.flag_count), kMaxFlags);
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t flag = memory.Get(vm.statics.flags) + i * vm.flag.size;
    const std::string name = memory.CString(memory.Get(flag + vm.flag.name), 100);
    if (wanted.contains(name) && memory.Get<uint8_t>(memory.Get(flag + vm.flag.value)) != 0) {
      on.insert(name);
    }
  }
  return on;
}

absl::Status Jvm::Survey(RemoteMemory& memory) {
  // Up to JDK 8, which alone has a single code heap, HotSpot had version numbers of its own.
  const auto major = memory.Get<int32_t>(layout.statics.major_version);
  release = layout.statics.only_heap != 0 ? major - 17 : major;
  version = Printable(memory.CString(memory.Get(layout.statics.release), 64));
  if (major == 0) return Starting();
  if (release < kOldestRelease) {
    return absl::UnimplementedError(
        absl::StrFormat("JDK %d is older than %d", release, kOldestRelease));
  }
  RETURN_IF_ERROR(FindHeaps(memory, *this));

  bz_hs_settings& stepper = layout.stepper;
  stepper.call_stub_return = memory.Get(layout.statics.call_stub_return);
  const uint64_t java_heap = memory.Get(layout.statics.java_heap);
  if (stepper.call_stub_return == 0 || java_heap == 0) return Starting();
  RETURN_IF_ERROR(FindInterpreter(memory, layout));
  SetFrameLayout(release, stepper);

  std::set<std::string> on = FlagsOn(
      memory, layout, {"DebugNonSafepoints", "UseG1GC", "UseParallelGC", "UseSerialGC", "UseZGC"});
  exact_inlining = on.erase("DebugNonSafepoints") > 0;
  // These collectors count a collection before they start to mark.
  stepper.collections = on.empty() ? 0 : java_heap + layout.collections;
  unloads = FindCounter(memory, layout, "java.cls.unloadedClasses");
  if (unloads == 0) unloads = stepper.collections;
  if (flushes == 0 && release >= 20) flushes = stepper.collections;  // which then free the code
  stepper.flushes = flushes;
  // From then on it counts the collections that mark, and only those unload classes.
  if (release >= 20 && stepper.collections != 0) stepper.collections = flushes;
  return absl::OkStatus();
}

}  // namespace brazier
