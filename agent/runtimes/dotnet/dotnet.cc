// .NET, on CoreCLR. docs/dotnet.md says what it gives and how.
#include <elf.h>
#include <pthread.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/runtimes/dotnet/build.h"
#include "agent/runtimes/dotnet/methods.h"
#include "agent/runtimes/dotnet/step.h"
#include "agent/runtimes/dotnet/wait_rules.h"
#include "agent/runtimes/generated_code.h"

BRAZIER_BPF_CODE(DotnetCode, dotnet)

namespace brazier {
namespace {

// The file through which the runtime writes code that it maps read-only, unless that is turned off.
constexpr absl::string_view kCodeFile = "/memfd:doublemapper";

// The runtime fills one large reservation from the bottom, in thousands of small mappings. Ranges
// reach on to a multiple of this, so that the kernel seldom needs new ones.
constexpr uint64_t kRangeStep = 64 << 20;

uint64_t TagOf(const bz_frame& frame) { return bz_tag_of(frame.first) % BZ_NET_FUNCLET; }

// An image is mapped from its own file, or from beyond the end of a single-file program's host.
bool IsImage(const Mapping& mapping) {
  if (mapping.file == nullptr)
    return absl::EndsWith(absl::StripSuffix(mapping.area->path, " (deleted)"), ".dll");
  const MemoryArea& area = *mapping.area;
  const std::optional<ElfFile>& elf = mapping.file->elf;
  return !elf || std::ranges::none_of(elf->segments(), [&](const ElfSegment& segment) {
    return (segment.flags & PF_X) != 0 && area.offset < segment.offset + segment.file_size;
  });
}

// Whether the call at `address` is that of pthread_cond_wait in GCEvent::Impl::Wait, by which every
// thread waits for the collector. It ends a short loop that tests the event's state, which is
// known by its offset: after a condition, a mutex and a flag.
bool IsEventWait([[maybe_unused]] RemoteMemory& memory, [[maybe_unused]] uint64_t address) {
#ifdef BZ_X86_64
  constexpr uint8_t kState = sizeof(pthread_cond_t) + sizeof(pthread_mutex_t) + 1;
  constexpr uint8_t kLea = 0x8d, kCompare = 0x80, kCall = 0xe8, kTest = 0x85;
  constexpr size_t kBefore = 40;
  const auto code = memory.Get<std::array<uint8_t, kBefore + 1>>(address + 1 - kBefore);
  if (code[kBefore - 5] != kCall || code[kBefore] != kTest) return false;
  for (size_t i = 0; i + 8 < kBefore; ++i) {
    if ((code[i] == kLea || code[i] == kCompare) && code[i + 1] >> 6 == 1 && code[i + 2] == kState)
      return true;
  }
#endif
  return false;
}

RuntimeFacts FactsOf(int major) {
  RuntimeFacts facts;
  facts.notes[".NET"] = absl::StrCat("CoreCLR ", major);
  // A method is first compiled on the thread that calls it, which no group counts.
  facts.thread_groups = {{"GC threads", {".NET Server GC", ".NET BGC", ".NET Background"}, {}},
                         {"Background JIT thread", {".NET Tiered"}, {}}};
  return facts;
}

class DotnetProcess : public RuntimeProcess {
 public:
  DotnetProcess(const RuntimeSite& site, const DotnetBuild& build)
      : RuntimeProcess(site),
        dac_table_(build.dac_table + site.bias),
        descriptor_(build.descriptor != 0 ? build.descriptor + site.bias : 0),
        vm_(DotnetLayout::Of(build.major)) {
    vm_.stepper.hijack = build.hijack != 0 ? build.hijack + site.bias : 0;
    vm_.stepper.hijack_offset = build.hijack_offset;
    vm_.stepper.hijack_words = build.hijack_words;
    status = absl::UnavailableError("the runtime is starting");
  }

  bool Refresh(const ProcessImage& image) override {
    const bool starting = absl::IsUnavailable(status);
    if (std::exchange(version_, image.version) == image.version && !starting) return false;
    if (starting) status = Survey();
    const RuntimeLayout before = std::exchange(layout, {});
    // The code is claimed even before it can be walked, so that the kernel asks the host.
    if (status.ok() || absl::IsUnavailable(status)) Claim(image);
    if (status.ok()) layout.Set(state_.settings = vm_.stepper);
    if (status.ok() && starting) facts = FactsOf(vm_.major);
    return layout != before || (starting && !absl::IsUnavailable(status));
  }

  void BeginWalk(bz_env&) override {
    memory_.Forget();
    bz_net_begin(&state_);
  }

  void Step(bz_env& env, bz_walk& walk) override {
    if (!status.ok()) {
      walk.stop = BZ_STOP_RUNTIME_STARTING;
      return;
    }
    // The kernel may have left off just as it came to a native caller.
    state_.moved = state_.moved || !Claims(bz_code_address(&walk));
    const bz_net_site* known = walk.after_call ? sites_.Find(walk.pc) : nullptr;
    if (known != nullptr) state_.site = *known;
    state_.stamp = 0;
    if (known == nullptr || !bz_net_can_keep(&state_, &walk)) {
      bz_net_find_site(process_.env(), &state_, &walk);
      if (state_.failed) {
        walk.stop =
            process_.CheckAccess(dac_table_).ok() ? BZ_STOP_NO_MAPPING : BZ_STOP_RUNTIME_UNREADABLE;
        return;
      }
      if (bz_net_can_keep(&state_, &walk)) sites_.Insert(walk.pc, state_.site);
    }
    bz_net_step_from_site(&env, &state_, &walk);
  }

  void Review(std::vector<bz_frame>& frames, uint8_t& stop) override {
    size_t kept = 0;
    bz_frame callee = {};
    for (size_t i = 0; i < frames.size(); ++i) {
      bz_frame frame = frames[i];
      const bool is_doubled = IsFuncletOf(std::exchange(callee, frame), frame);
      if (frame.kind == kind_ && TagOf(frame) == BZ_NET_STUB &&
          frame.second == BZ_NET_STUB_UNKNOWN && !Claims(bz_untagged(frame.first))) {
        // It is a library that was loaded into a range before the kernel knew.
        frames[kept++] = {.first = bz_untagged(frame.first), .kind = BZ_STEPPER_NATIVE};
        stop = BZ_STOP_CODE_REPLACED;
        break;
      }
      if (frame.kind == kind_ && TagOf(frame) == BZ_NET_COLLECTIBLE &&
          i >= process_.thread().first_late && !IsProved(frame)) {
        frame.second = 0;
      }
      if (!is_doubled) frames[kept++] = frame;
    }
    frames.resize(kept);
    MarkWaitForCollector(frames);
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown .NET code]", FrameKind::kDotnet, Frame::kUnnamed);
    if (TagOf(frame) == BZ_NET_STUB) return NameStub(frame);
    if (TagOf(frame) == BZ_NET_COLLECTIBLE && frame.second == 0) return unknown;
    const DotnetMethods::Code& code = methods_.Find(frame);
    if (code.whole == nullptr) return unknown;
    return code.At(static_cast<uint32_t>(bz_untagged(frame.first) - code.body + frame.second));
  }

 private:
  absl::Status Survey() {
    RETURN_IF_ERROR(process_.CheckAccess(dac_table_));
    memory_.Forget();
    // The table's first variable is the map of code.
    vm_.stepper.range_map = memory_.Get(dac_table_);
    if (vm_.stepper.range_map == 0) return absl::UnavailableError("the runtime is starting");
#ifdef BZ_X86_64
    vm_.stepper.suspender = memory_.Get(dac_table_ + 8 * uint64_t{vm_.suspender_index});
#endif
    return descriptor_ != 0 ? vm_.Apply(memory_, descriptor_) : absl::OkStatus();
  }

  void Claim(const ProcessImage& image) {
    const auto is_code_file = [](const Mapping& mapping) {
      return absl::StartsWith(mapping.area->path, kCodeFile);
    };
    const bool has_code_file = std::ranges::any_of(image.mappings, is_code_file);
    std::vector<RuntimeLayout::Range>& ranges = layout.ranges;
    for (const Mapping& mapping : image.mappings) {
      const bool own = is_code_file(mapping) ||
                       (mapping.anonymous() ? !absl::StartsWith(mapping.area->path, "[") &&
                                                  (!has_code_file || IsInMap(mapping.start))
                                            : IsImage(mapping));
      const bool touches = !ranges.empty() && mapping.start <= ranges.back().end;
      if (own && !touches) ranges.push_back({mapping.start});
      if (own) ranges.back().end = (mapping.end / kRangeStep + 1) * kRangeStep;
      if (!own && touches) ranges.back().end = mapping.start;
      // The first code that the runtime makes is a copy of the write barriers.
      if (mapping.area->offset == 0 && mapping.area->path == absl::StrCat(kCodeFile, " (deleted)"))
        barriers_ = {mapping.start, mapping.end};
      if (mapping.start < dac_table_ && !own) program_ = mapping.area;
    }
    if (const uint64_t hijack = vm_.stepper.hijack; hijack != 0)
      ranges.push_back({hijack - 1, hijack});
    assemblies_.SetFiles(image, program_ != nullptr ? program_->path : "");
  }

  // A compressed single-file program's images are in anonymous memory.
  bool IsInMap(uint64_t address) {
    bz_net probe = {.settings = vm_.stepper};
    memory_.Forget();
    return bz_net_find_section(process_.env(), &probe, address);
  }

  bool Claims(uint64_t address) const { return Covers(layout.ranges, address); }

  // A method calls its `finally` blocks as functions.
  bool IsFuncletOf(const bz_frame& callee, const bz_frame& caller) {
    constexpr uint64_t kNear = 64 << 10;
    if (callee.kind != kind_ || caller.kind != kind_ || TagOf(callee) != TagOf(caller))
      return false;
    const uint64_t start = bz_untagged(callee.first);
    const uint64_t distance = start - bz_untagged(caller.first);
    if (TagOf(callee) != BZ_NET_PRECOMPILED)
      return distance == 0 && bz_tag_of(callee.first) >= BZ_NET_FUNCLET;
    if (distance == 0 || distance > kNear) return false;
    const uint64_t body = methods_.Find(callee).body;
    return body != 0 && body != start && body == methods_.Find(caller).body;
  }

  // Otherwise it would look like a wait for a monitor. The collector's own threads wait in the same
  // place for work, and have no managed frames.
  void MarkWaitForCollector(std::vector<bz_frame>& frames) {
    const auto managed = std::ranges::find(frames, kind_, [](auto& frame) { return frame.kind; });
    if (managed == frames.end() || program_ == nullptr) return;
    const auto waiter = std::find_if(frames.begin(), managed, [&](const bz_frame& frame) {
      return frame.kind == BZ_STEPPER_NATIVE && frame.first >= program_->start &&
             frame.first < program_->end;
    });
    if (waiter == managed || waiter == frames.begin()) return;
    const uint64_t address = waiter->first;
    const bool* known = event_waits_.Find(address);
    if (known != nullptr ? *known : event_waits_.Insert(address, IsEventWait(memory_, address)))
      frames.insert(managed, {bz_tagged(BZ_NET_STUB, 0), kind_, BZ_NET_STUB_AWAITING});
  }

  bool IsProved(const bz_frame& frame) {
    return process_.WasThereAtSample(bz_untagged(frame.first), frame.second >> 32) ||
           process_.thread().HasNotRun();
  }

  SharedNames NameStub(const bz_frame& frame) const {
    const auto make = [](const char* name) { return Placeholder(name, FrameKind::kJit, 0); };
    static const SharedNames barrier = make("[write barrier]"), jump = make("[jump stub]"),
                             entry = make("[method entry stub]"),
                             dispatch = make("[virtual dispatch stub]"),
                             import = make("[ReadyToRun stub]"), other = make("[.NET stub]");
    static const SharedNames collecting =
                                 Placeholder("[garbage collection]", FrameKind::kNative, 0),
                             awaiting =
                                 Placeholder("[waiting for the collector]", FrameKind::kNative, 0);
    const uint64_t address = bz_untagged(frame.first), kind = frame.second;
    if (kind == BZ_NET_STUB_COLLECTING) return collecting;
    if (kind == BZ_NET_STUB_AWAITING) return awaiting;
    if (address >= barriers_.start && address < barriers_.end) return barrier;
    if (kind >= BZ_NET_STUB_DISPATCH && kind <= BZ_NET_STUB_VTABLE) return dispatch;
    if (kind == BZ_NET_STUB_HELPER || kind == BZ_NET_STUB_IMPORT) return import;
    return kind == BZ_NET_STUB_JUMP ? jump : kind == BZ_NET_STUB_ENTRY ? entry : other;
  }

  const uint64_t dac_table_;
  const uint64_t descriptor_;
  DotnetLayout vm_;
  RemoteMemory& memory_ = process_.memory();
  uint64_t version_ = 0;  // of the last image
  RuntimeLayout::Range barriers_;
  std::shared_ptr<const MemoryArea> program_;  // the runtime's own code
  bz_net state_{};
  NameCache::Table<bz_net_site, uint64_t> sites_{process_.cache()};
  NameCache::Table<bool, uint64_t> event_waits_{process_.cache()};
  Assemblies assemblies_{process_, vm_};
  DotnetMethods methods_{process_, vm_, assemblies_};
};

}  // namespace

std::unique_ptr<RuntimeProcess> DotnetBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<DotnetProcess>(site, *this);
}

BRAZIER_RUNTIME(dotnet) {
  return {.name = ".NET",
          .bpf_code = DotnetCode,
          .matches = DotnetBuild::Matches,
          .load = DotnetBuild::Load,
          .wait_rules = kDotnetWaitRules};
}

}  // namespace brazier
