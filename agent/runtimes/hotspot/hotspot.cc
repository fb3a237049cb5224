// Java, and all else on HotSpot. docs/java.md says what it gives and how.
#include <elf.h>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "agent/elf/find_symbols.h"
#include "agent/runtimes/frame_tag.h"
#include "agent/runtimes/hotspot/build.h"
#include "agent/runtimes/hotspot/code_cache.h"
#include "agent/runtimes/hotspot/java_heap.h"
#include "agent/runtimes/hotspot/methods.h"
#include "agent/runtimes/hotspot/step.h"
#include "agent/runtimes/hotspot/threads.h"
#include "agent/runtimes/hotspot/wait_rules.h"

BRAZIER_BPF_CODE(HotSpotCode, hotspot)

namespace brazier {
namespace {

constexpr uint64_t kScopeKey = uint64_t{1} << 63;  // sets those keys apart from frames'
constexpr char kStubList[] = "_ZN12StubCodeDesc5_listE";
constexpr char kOperation[] = "_ZN8VMThread17_cur_vm_operationE";
constexpr char kSweeps[] = "_ZN14NMethodSweeper11_traversalsE";
constexpr char kMarkings[] = "_ZN9CodeCache9_gc_epochE";  // from JDK 20, which has no sweeper

// A JVM starts within a second. One that has been loaded and not started is looked at less often.
constexpr uint64_t kFirstRetryNanoseconds = 1'000'000;
constexpr uint64_t kLongestRetryNanoseconds = 1'000'000'000;

RuntimeFacts FactsOf(const Jvm& jvm) {
  RuntimeFacts facts;
  facts.notes["Java"] = "HotSpot " + jvm.version;
  if (!jvm.exact_inlining) {
    facts.notes["Java inlining"] =
        "approximate in the innermost compiled frame, without -XX:+DebugNonSafepoints";
  }
  // JDK 8 does not name its threads, and the serial collector runs on the VM thread.
  facts.thread_groups = {
      {"GC threads",
       {"GC Thread", "G1 ", "ZWorker", "ZDriver", "ZDirector", "XWorker", "XDriver", "Shenandoah",
        "CMS "},
       {"GCTaskThread::", "GangWorker::", "ConcurrentG1RefineThread::", "ConcurrentMarkThread::",
        "VM_GenCollect", "VM_Serial", "VM_Parallel", "VM_G1"}},
      {"JIT threads",
       {"C1 Compiler", "C2 Compiler", "JVMCI"},
       {"CompileBroker::compiler_thread_loop"}}};
  return facts;
}

SharedNames Wrap(std::vector<NamedFrame> frames) {
  return frames.empty() ? nullptr : std::make_shared<NamedFrames>(NamedFrames{std::move(frames)});
}

class HotSpotProcess : public RuntimeProcess {
 public:
  HotSpotProcess(const RuntimeSite& site, const JvmBuild& build)
      : RuntimeProcess(site),
        variables_(build.variables),
        library_{build.code_start + site.bias, build.code_end + site.bias} {
    for (auto& [name, address] : variables_) address += site.bias;
    status = absl::UnavailableError("the JVM is starting");
  }

  bool Refresh(const ProcessImage&) override {
    const uint64_t time = process_.time();
    if (!absl::IsUnavailable(status) || time < next_look_) return false;
    if (first_look_ == 0) first_look_ = time;
    next_look_ = time + std::clamp((time - first_look_) / 64, kFirstRetryNanoseconds,
                                   kLongestRetryNanoseconds);
    status = Survey();
    const RuntimeLayout before = std::exchange(layout, {});
    if (status.ok() || absl::IsUnavailable(status)) Describe();
    return layout != before || !absl::IsUnavailable(status);
  }

  void BeginWalk(bz_env& env) override { bz_hs_begin(&env, &state_, 0, process_.time()); }

  void Step(bz_env& env, bz_walk& walk) override {
    if (!status.ok()) {
      walk.stop = BZ_STOP_RUNTIME_STARTING;
      return;
    }
    bz_hotspot_step(&env, &state_, &walk);
    if (walk.stop == BZ_STOP_NO_MAPPING && !process_.CheckAccess(library_.start).ok()) {
      walk.stop = BZ_STOP_RUNTIME_UNREADABLE;
    }
  }

  void Review(std::vector<bz_frame>& frames, uint8_t& stop) override {
    for (size_t i = 0; i < frames.size(); ++i) {
      if (frames[i].kind != kind_) continue;
      if (TagOf(frames[i]) == BZ_HS_ON_HEAP) stop = BZ_STOP_FRAMES_ON_HEAP;
      if (TagOf(frames[i]) == BZ_HS_STUB && i + 1 < frames.size() &&
          TagOf(frames[i + 1]) == BZ_HS_INTERPRETED && Deoptimises(frames[i])) {
        // The frames beyond are being rewritten, and still hold whatever was on the stack.
        frames.resize(i + 1);
        stop = BZ_STOP_CODE_REPLACED;
      }
    }
    BlankUnproved(frames);
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames on_heap = Placeholder("[frames on the heap]", FrameKind::kState, 0);
    static const SharedNames unknown =
        Placeholder("[unknown Java code]", FrameKind::kJava, Frame::kUnnamed);
    if (TagOf(frame) == BZ_HS_ON_HEAP) return on_heap;
    // The key holds the code's identity, so an entry is right even when the code is gone.
    const std::pair<uint64_t, uint64_t> key(frame.first, frame.second);
    if (const SharedNames* known = names_.Find(key)) return *known;
    memory_.Forget();
    if (frame.second == 0) return unknown;
    const bool compiled = TagOf(frame) == BZ_HS_COMPILED || TagOf(frame) == BZ_HS_COMPILED_EDGE;
    const SharedNames names = compiled ? NameCompiled(frame) : Wrap(ReadNames(frame));
    return names != nullptr ? names_.Insert(key, names, names->bytes()) : unknown;
  }

  bool ListCode(const CodeVisitor& visit) override {
    if (status.ok()) code_.List(visit);
    return status.ok();
  }

  void Inspect(Inspection& inspection) override {
    memory_.Forget();
    const absl::StatusOr<VmStructs> tables = VmStructs::Read(memory_, variables_);
    if (tables.ok()) DescribeJavaThreads(memory_, jvm_, *tables, inspection);
  }

  std::unique_ptr<Heap> OpenHeap(const ElfFile& file) override {
    absl::StatusOr<VmStructs> tables = VmStructs::Read(memory_, variables_);
    return tables.ok() ? OpenJavaHeap(memory_, jvm_, *std::move(tables), file) : nullptr;
  }

 private:
  absl::Status Survey() {
    RETURN_IF_ERROR(process_.CheckAccess(library_.start));
    memory_.Forget();
    if (!has_layout_) {
      ASSIGN_OR_RETURN(const VmStructs tables, VmStructs::Read(memory_, variables_));
      // Until the JVM is created, the library's initialisers may still be filling the tables in.
      const auto version = tables.members.find("Abstract_VM_Version::_vm_major_version");
      if (version != tables.members.end() && memory_.Get<int32_t>(version->second.place) == 0) {
        return absl::UnavailableError("the JVM is starting");
      }
      ASSIGN_OR_RETURN(jvm_.layout, JvmLayout::From(tables));
      has_layout_ = true;
      stand_in_ = FindStandIn(tables, variables_[kOperation]);
      jvm_.layout.stepper.library_start = library_.start;
      jvm_.layout.stepper.library_end = library_.end;
      jvm_.stub_list = variables_[kStubList];
      jvm_.flushes = variables_[kSweeps] ?: variables_[kMarkings];
    }
    return jvm_.Survey(memory_);
  }

  // The code heaps are claimed even before they can be walked, so that the kernel asks the host.
  void Describe() {
    state_.settings = jvm_.layout.stepper;
    layout.Set(state_.settings);
    // The host reads a method when it may no longer be running, so it can keep no stamp for later.
    state_.settings.collections = 0;
    for (const bz_hs_heap& heap : state_.settings.heaps) {
      if (heap.start < heap.end) layout.ranges.push_back({heap.start, heap.end});
    }
    if (!status.ok()) return;
    facts = FactsOf(jvm_);
    if (stand_in_) memcpy(layout.stand_in.emplace().data(), &*stand_in_, sizeof *stand_in_);
    for (const uint64_t count : {jvm_.unloads, jvm_.flushes}) process_.CountIsUnchanged(count);
  }

  // An innermost frame is at a new address nearly every time, but seldom in a new scope.
  SharedNames NameCompiled(const bz_frame& frame) {
    const uint64_t blob = bz_untagged(frame.first);
    const uint32_t id = frame.second >> 32;
    const std::optional<uint32_t> scope =
        TagOf(frame) == BZ_HS_COMPILED ? code_.ScopeAt(blob, id, frame.second) : 0;
    if (!scope) return nullptr;
    const std::pair<uint64_t, uint64_t> key(kScopeKey | blob, uint64_t{id} << 32 | *scope);
    if (const SharedNames* known = names_.Find(key))
      return TagOf(frame) != BZ_HS_COMPILED || code_.StillHolds(blob, id) ? *known : nullptr;
    const SharedNames names = Wrap(code_.Methods(blob, id, *scope));
    return names != nullptr ? names_.Insert(key, names, names->bytes()) : nullptr;
  }

  // Of an interpreted frame or a stub.
  std::vector<NamedFrame> ReadNames(const bz_frame& frame) {
    const uint32_t id = frame.second >> 32;
    const uint32_t place = frame.second;
    if (TagOf(frame) == BZ_HS_INTERPRETED) {
      const auto method = JavaMethod::Read(memory_, jvm_, bz_untagged(frame.first));
      if (!method || method->stamp() != id) return {};
      return {method->At(static_cast<uint32_t>(place - method->bytecode()))};
    }
    std::string name = code_.StubName(bz_untagged(frame.first), id, place);
    if (name.empty()) return {};
    return {{.name = name, .kind = FrameKind::kJit, .flags = Frame::kCompiled}};
  }

  // A frame without its identity gets no name. One that has a name was there at an earlier sample.
  void BlankUnproved(std::vector<bz_frame>& frames) {
    std::optional<bool> kept[2];  // classes, and compiled methods
    for (size_t i = process_.thread().first_late; i < frames.size(); ++i) {
      bz_frame& frame = frames[i];
      if (frame.kind != kind_ || TagOf(frame) == BZ_HS_ON_HEAP ||
          names_.Find({uint64_t{frame.first}, frame.second}) != nullptr)
        continue;
      const bool compiled = TagOf(frame) != BZ_HS_INTERPRETED;
      if (!kept[compiled])
        kept[compiled] = process_.CountIsUnchanged(compiled ? jvm_.flushes : jvm_.unloads) ||
                         process_.thread().HasNotRun();
      if (!process_.WasThereAtSample(bz_untagged(frame.first), frame.second >> 32) &&
          kept[compiled] == false)
        frame.second = 0;
    }
  }

  bool Deoptimises(const bz_frame& stub) {
    const SharedNames names = Name(stub);
    const absl::string_view name = names->frames.front().name;
    return name == "DeoptimizationBlob" || name == "UncommonTrapBlob";
  }

  JvmVariables variables_;
  const RuntimeLayout::Range library_;
  RemoteMemory& memory_ = process_.memory();
  uint64_t first_look_ = 0;
  uint64_t next_look_ = 0;
  bool has_layout_ = false;
  Jvm jvm_;
  std::optional<bz_stand_in> stand_in_;
  CodeCache code_{process_, jvm_};
  bz_hs state_{};
  NameCache::Table<SharedNames> names_{process_.cache()};
};

// The name is for other JVMs, which are refused with a reason.
bool Matches(const Mapping& mapping) {
  return absl::EndsWith(absl::StripSuffix(mapping.area->path, " (deleted)"), "/libjvm.so") ||
         mapping.Exports("gHotSpotVMStructs");
}

}  // namespace

LoadedRuntime JvmBuild::Load(const ElfFile* elf) {
  if (elf == nullptr) return absl::NotFoundError("not a file");
  std::vector<std::string> wanted = VmStructs::Variables();
  wanted.insert(wanted.end(), {kStubList, kOperation, kSweeps, kMarkings});
  const auto build = std::make_shared<JvmBuild>();
  for (const auto& [name, place] : FindSymbols(*elf, wanted))
    build->variables[name] = place.address;
  if (!build->variables.contains(wanted.front())) {
    return absl::UnimplementedError(
        "this JVM is not a 64-bit HotSpot (OpenJ9, perhaps); a perf map can name its code");
  }
  for (const ElfSegment& segment : elf->segments()) {
    if (segment.type != PT_LOAD || !(segment.flags & PF_X)) continue;
    if (build->code_end == 0) build->code_start = segment.address;
    build->code_end = segment.address + segment.memory_size;
  }
  return build;
}

std::unique_ptr<RuntimeProcess> JvmBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<HotSpotProcess>(site, *this);
}

BRAZIER_RUNTIME(hotspot) {
  return {.name = "Java",
          .bpf_code = HotSpotCode,
          .matches = Matches,
          .load = JvmBuild::Load,
          .wait_rules = kJvmWaitRules};
}

}  // namespace brazier
