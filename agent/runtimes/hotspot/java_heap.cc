// HotSpot tells its flight recorder of each new allocation buffer, of each object outside one, and
// of each collection, whether or not that is running. See allocTracer.cpp and gcTrace.cpp.
#include "agent/runtimes/hotspot/java_heap.h"

#include "absl/strings/match.h"
#include "agent/elf/find_symbols.h"
#include "agent/runtimes/hotspot/methods.h"
#include "agent/runtimes/hotspot/objects.h"
#include "profile/java_names.h"

namespace brazier {
namespace {

class JavaHeap : public Heap {
 public:
  JavaHeap(RemoteMemory& memory, const Jvm& jvm, VmStructs tables, const ElfFile& library)
      : memory_(memory), jvm_(jvm), tables_(std::move(tables)), objects_(memory, jvm, tables_) {
    // Each takes the class, the object and the bytes that it stands for.
    const bz_heap_probe announces = {BZ_ANNOUNCES, Argument(2), Argument(0), Argument(1)};
    if (Probe(library, announces,
              {"_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassP*",
               "_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassP*",
               "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP*",
               "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP*"}) != 2) {
      probes.clear();
      allocations = absl::UnimplementedError("libjvm.so is stripped, or older than 8u262");
      return;
    }
    const std::set<std::string> on =
        FlagsOn(memory, jvm.layout, {"UseG1GC", "UseZGC", "UseShenandoahGC", "UseEpsilonGC"});
    spaces_ = {FindCounter(memory, jvm.layout, "sun.gc.generation.1.space.0.used"),
               FindCounter(memory, jvm.layout, "sun.gc.generation.0.space.1.used"),
               FindCounter(memory, jvm.layout, "sun.gc.generation.0.space.2.used")};
    const bool regions = on.contains("UseG1GC");
    if (regions) {
      least_fixed =
          memory.Get(objects_.PlaceOf({"G1HeapRegion::GrainBytes", "HeapRegion::GrainBytes"})) / 2;
    }
    // G1 calls a concurrent cycle an old collection too, though that moves nothing.
    std::vector<std::string> compactors = {"_ZNK11OldGCTracer17send_old_gc_eventEv"};
    if (regions)
      compactors = {"_ZN15G1FullCollector7collectEv", "_ZN11G1MarkSweep19invoke_at_safepointE*"};
    if ((!on.empty() && !regions) || Probe(library, {BZ_HAS_COMPACTED}, compactors) != 1 ||
        Probe(library, {BZ_HAS_COPIED}, {"_ZNK13YoungGCTracer19send_young_gc_eventEv"}) != 1) {
      survival = absl::UnimplementedError(
          "objects are followed only through the G1, parallel and serial collectors");
    }
  }

  std::string ClassName(uint64_t klass) override {
    const JvmLayout& vm = jvm_.layout;
    return StableTypeName(ReadSymbol(memory_, vm, memory_.Get(klass + vm.stepper.class_name)));
  }

  // The survivor spaces and the old generation.
  std::optional<int64_t> SurvivingBytes() override {
    if (spaces_[0] == 0) return std::nullopt;
    int64_t bytes = 0;
    for (const uint64_t counter : spaces_) bytes += memory_.Get<int64_t>(counter);
    return bytes;
  }

  Look LookAt(const bz_live_block& object) override {
    if (object.state != BZ_BLOCK_OLD) return {};
    memory_.Forget();
    return {.freed = objects_.ClassOf(object.address) != object.origin ||
                     (least_fixed != 0 && IsInFreeSpace(object.address))};
  }

 private:
  size_t Probe(const ElfFile& library, bz_heap_probe what, std::vector<std::string> names) {
    size_t found = 0;
    for (const auto& [name, place] : FindSymbols(library, std::move(names))) {
      if (absl::StrContains(name, '.')) continue;  // a part that the compiler split off
      probes.push_back({place.address, what});
      ++found;
    }
    return found;
  }

  // G1 frees whole regions, and leaves their contents. False if it cannot tell.
  bool IsInFreeSpace(uint64_t address) {
    const auto* top = tables_.Find({"G1HeapRegion::_top", "HeapRegion::_top",
                                    "G1ContiguousSpace::_top", "G1OffsetTableContigSpace::_top"});
    const uint64_t table =
        memory_.Get(jvm_.layout.statics.java_heap) + objects_.PlaceOf({"G1CollectedHeap::_hrm"});
    const auto* manager = tables_.Find({"G1CollectedHeap::_hrm"});
    if (top == nullptr || manager == nullptr) return false;
    const uint64_t regions =
        (absl::EndsWith(manager->type, "*") ? memory_.Get(table) : table) +
        objects_.PlaceOf({"G1HeapRegionManager::_regions", "HeapRegionManager::_regions"});
    const auto shift =
        memory_.Get<uint32_t>(regions + objects_.PlaceOf({"G1HeapRegionTable::_shift_by"}));
    if (uint64_t{1} << shift % 64 != 2 * least_fixed) return false;
    const uint64_t region =
        memory_.Get(memory_.Get(regions + objects_.PlaceOf({"G1HeapRegionTable::_biased_base"})) +
                    8 * (address >> shift));
    const uint64_t end = memory_.Get(region + top->place);
    return end != 0 && address >= end;
  }

  RemoteMemory& memory_;
  const Jvm& jvm_;
  const VmStructs tables_;
  JavaObjects objects_;
  std::array<uint64_t, 3> spaces_{};
};

}  // namespace

std::optional<bz_stand_in> FindStandIn(const VmStructs& tables, uint64_t operation) {
  bool complete = operation != 0;
  const auto place = [&](std::initializer_list<const char*> names) {
    const VmStructs::Member* member = tables.Find(names);
    complete &= member != nullptr;
    return member != nullptr ? static_cast<uint32_t>(member->place) : 0;
  };
  const uint32_t anchor = place({"JavaThread::_anchor"});
  const bz_stand_in found = {
      .operation = operation,
      .caller = 8,  // VM_Operation's first member
      .sp = anchor + place({"JavaFrameAnchor::_last_Java_sp"}),
      .fp = anchor + place({"JavaFrameAnchor::_last_Java_fp"}),
      .pc = anchor + place({"JavaFrameAnchor::_last_Java_pc"}),
      .stack_base = place({"JavaThread::_stack_base", "Thread::_stack_base"}),
      .stack_size = place({"JavaThread::_stack_size", "Thread::_stack_size"}),
      .threads = {{'G', 'C', ' ', 'T', 'h', 'r', 'e', 'a'},
                  {'V', 'M', ' ', 'T', 'h', 'r', 'e', 'a'}}};
  return complete ? std::optional(found) : std::nullopt;
}

std::unique_ptr<Heap> OpenJavaHeap(RemoteMemory& memory, const Jvm& jvm, VmStructs tables,
                                   const ElfFile& library) {
  return std::make_unique<JavaHeap>(memory, jvm, std::move(tables), library);
}

}  // namespace brazier
