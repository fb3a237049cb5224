// JavaScript on Node. docs/languages.md says what it gives and how.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/v8/collections.h"
#include "agent/runtimes/v8/heap.h"
#include "agent/runtimes/v8/known_functions.h"
#include "agent/runtimes/v8/step.h"
#include "agent/runtimes/v8/wait_rules.h"
#include "base/clock.h"
#include "base/file.h"

BRAZIER_BPF_CODE(V8Code, v8)

namespace brazier {
namespace {

constexpr uint32_t kLargestCode = 1 << 20;

struct HostStepper : bz_v8 {
  const std::vector<RuntimeLayout::Range>* ranges;
};

// Other programs embed V8 too, but only Node builds it with the constants for debuggers. The name
// is for a build without them, which is refused with a reason.
bool Matches(const Mapping& mapping) {
  const absl::string_view name = BaseName(absl::StripSuffix(mapping.area->path, " (deleted)"));
  return absl::StartsWith(name, "node") || absl::StartsWith(name, "libnode.so") ||
         mapping.Exports("v8dbg_SmiTag");
}

class V8Process : public RuntimeProcess {
 public:
  V8Process(const RuntimeSite& site, const V8Build& build)
      : RuntimeProcess(site), build_(build), bias_(site.bias) {
    stepper_.layout = build.layout;
    stepper_.ranges = &layout.ranges;
    layout.Set(build.layout);
    facts.notes["JavaScript"] = build.version;
    if (!build.known)
      facts.notes["JavaScript lines and inlining"] = "not read in this version of V8";
  }

  bool Refresh(const ProcessImage& image) override {
    doubtful_.clear();
    const bool noted = maps_ != nullptr && maps_->Refresh(image);
    if (std::exchange(version_, image.version) == image.version) return noted;
    const auto before = std::exchange(layout.ranges, FindRanges(image));
    if (!layout.ranges.empty()) status = process_.CheckAccess(layout.ranges.front().start);
    if (absl::IsUnavailable(status)) status = absl::OkStatus();
    if (!status.ok()) layout.ranges.clear();
    return noted || layout.ranges != before || !status.ok();
  }

  void BeginWalk(bz_env&) override {
    bz_v8_begin(&stepper_, 0);
    process_.memory().Forget();
  }

  // A program that makes functions at a steady pace puts each in an earlier one's place, closure,
  // code and all. So the function must have been seen in that code before the sample.
  void Step(bz_env& env, bz_walk& walk) override {
    bz_walk before = walk;
    bz_v8_step(&env, &stepper_, &walk);
    const bz_v8_frame& frame = stepper_.frame;
    if (walk.depth == before.depth || env.frames.back().kind != kind_ || frame.tier == BZ_V8_REGEXP)
      return;
    bz_frame& pushed = env.frames.back();
    const uint64_t code = CodeOfClosure(env, before);
    if (code == 0) {
      pushed = {.kind = kind_};
    } else if (!process_.WasThereAtSample(code, frame.stamp) &&
               (frame.tier != BZ_V8_COMPILED ||
                names_.Find({uint64_t{pushed.first}, pushed.second}) == nullptr)) {
      doubtful_.emplace_back(env.frames.size() - 1, collections_.CountOf(frame.shared));
    }
  }

  // Or else there must have been no full collection since. One that was under way is counted
  // already.
  void Review(std::vector<bz_frame>& frames, uint8_t& /*stop*/) override {
    if (doubtful_.empty()) return;
    const bool collecting = std::ranges::any_of(frames, [&](const bz_frame& frame) {
      return frame.kind == BZ_STEPPER_NATIVE &&
             frame.first - bias_ - build_.mark_compact.address < build_.mark_compact.size;
    });
    std::optional<uint64_t> last;
    bool proved = false;
    for (const auto& [index, count] : doubtful_) {
      if (std::exchange(last, count) != count)
        proved = (process_.CountIsUnchanged(count) && !collecting) || process_.thread().HasNotRun();
      if (!proved && index < frames.size()) frames[index] = {.kind = kind_};
    }
  }

  SharedNames Name(const bz_frame& packed) override {
    static const SharedNames regexp =
        Placeholder("[regular expression]", FrameKind::kJavascript, Frame::kCompiled);
    static const SharedNames unknown =
        Placeholder("[unknown JavaScript code]", FrameKind::kJavascript, Frame::kUnnamed);
    // Keys hold the function's stamp, so an entry is right even when the function is gone.
    const Key key(packed.first, packed.second);
    if (const SharedNames* known = names_.Find(key)) {
      const PendingNames* pending = (*known)->pending.get();
      if (pending == nullptr || !pending->Ready()) return *known;
      if (maps_->IsFinal(*pending)) return Keep(key, pending->Finish(**known));
    }
    bz_v8_frame frame{};
    bz_v8_unpack(packed.first, packed.second, &frame);
    if (frame.tier == BZ_V8_REGEXP) return regexp;
    if (frame.shared == 0) return unknown;

    const KnownFunctions::Function function = {frame.shared, frame.stamp,
                                               frame.tier == BZ_V8_COMPILED};
    V8Heap heap = Heap();
    const std::vector<V8Frame> read = Read(heap, frame);
    const auto names = std::make_shared<NamedFrames>(NamedFrames{{read.begin(), read.end()}});
    if (maps_ != nullptr) names->pending = maps_->Originals(read);
    if (read.empty() || !functions_.Accept(function, read.front(), names->pending)) {
      const SharedNames known = functions_.Find(function);
      return known != nullptr ? known : unknown;
    }
    return heap.provisional() ? names : Keep(key, names);
  }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  struct Agreed {
    uint64_t code;
    uint64_t time;
  };

  V8Heap Heap() { return {process_, build_, collections_, line_ends_, maps_.get()}; }

  SharedNames Keep(const Key& key, const SharedNames& names) {
    return names_.Insert(key, names, names->bytes());
  }

  // V8 may map its built-ins a second time, close to the code that calls them.
  std::vector<RuntimeLayout::Range> FindRanges(const ProcessImage& image) const {
    std::vector<RuntimeLayout::Range> ranges = GeneratedRanges(image);
    for (RuntimeLayout::Range& range : ranges) range.part = BZ_V8_GENERATED;
    const uint64_t builtins = bias_ + build_.builtins.address;
    const Mapping* own = image.Find(builtins);
    for (const Mapping& mapping : image.mappings) {
      const MemoryArea& area = *mapping.area;
      if (own == nullptr || own->anonymous() || area.path != own->area->path) continue;
      const uint64_t copy =
          builtins - (own->area->start - own->area->offset) + (area.start - area.offset);
      const uint64_t start = std::max(mapping.start, copy);
      const uint64_t end = std::min(mapping.end, copy + build_.builtins.size);
      if (start < end) ranges.push_back({start, end, BZ_V8_BUILTINS});
    }
    std::ranges::sort(ranges, {}, &RuntimeLayout::Range::start);
    return ranges;
  }

  // The host follows the stack's pointers late, when other functions may be where they point. So
  // it wants two of them to agree: the closure, and the code or the bytecode. Zero if they do not.
  uint64_t CodeOfClosure(bz_env& env, bz_walk& walk) {
    const uint64_t shared = stepper_.frame.shared;
    if (shared == 0) return 0;
    const bool compiled = stepper_.frame.tier == BZ_V8_COMPILED;
    __u64 word = 0;
    bz_read_stack(&env, &walk,
                  walk.regs[BZ_REG_FP] - (compiled ? BZ_V8_FRAME_FUNCTION : BZ_V8_FRAME_BYTECODE),
                  &word);
    const auto is_its_closure = [&](uint64_t closure) {
      return bz_v8_member(&env, bz_v8_object(closure), build_.layout.function_shared) == shared;
    };
    if (compiled && !is_its_closure(word) && !is_its_closure(walk.regs[BZ_V8_FUNCTION_REGISTER]))
      return 0;

    // A backlog of samples outlasts collections, which move bytecode and free code. What agreed
    // after a sample was taken still does for that sample.
    const uint64_t address = compiled ? bz_code_address(&walk) : bz_v8_object(word);
    const Key key(bz_mix(shared, stepper_.frame.stamp), address);
    if (const Agreed* known = agreed_.Find(key); known != nullptr && process_.time() <= known->time)
      return known->code;
    const uint64_t now = MonotonicNow();
    const uint64_t code = compiled ? FindCode(shared, address).value_or(bz_v8_code{}).start
                          : Heap().Bytecode(shared) == address ? address
                                                               : 0;
    if (code != 0) agreed_.Insert(key, {code, now});
    return code;
  }

  std::optional<bz_v8_code> FindCode(uint64_t shared, uint64_t address) {
    bz_v8_code code{};
    if (!bz_v8_find_code(process_.env(), &build_.layout, address, kLargestCode, &code) ||
        !bz_v8_runs(process_.env(), &build_.layout, &code, shared)) {
      return std::nullopt;
    }
    return code;
  }

  // Empty if the function is gone. If only its code is, it has no line and nothing inlined.
  std::vector<V8Frame> Read(V8Heap& heap, const bz_v8_frame& frame) {
    constexpr uint64_t kSpan = uint64_t{1} << BZ_V8_PLACE_BITS;
    const uint64_t shared = heap.Current(frame.shared);
    if (!heap.HasStamp(shared, frame.stamp)) return {};
    for (const RuntimeLayout::Range& range : layout.ranges) {
      if (frame.tier != BZ_V8_COMPILED || range.part != BZ_V8_GENERATED) continue;
      for (uint64_t address = range.start + (frame.place - range.start) % kSpan;
           address < range.end; address += kSpan) {
        if (bz_v8_code_hash(process_.env(), address) != frame.code_hash) continue;
        const std::optional<bz_v8_code> code = FindCode(shared, address);
        if (!code) continue;
        if (auto frames = heap.Compiled(shared, *code, address); !frames.empty()) return frames;
      }
    }
    std::optional<V8Frame> function = heap.Function(
        shared, frame.tier == BZ_V8_INTERPRETED ? heap.InterpretedPosition(shared, frame.place)
                                                : std::nullopt);
    if (!function) return {};
    if (frame.tier == BZ_V8_COMPILED) function->flags = Frame::kCompiled;
    return {*std::move(function)};
  }

  const V8Build& build_;
  const uint64_t bias_;
  uint64_t version_ = 0;
  HostStepper stepper_{};
  V8Collections collections_{process_.memory(), build_};
  std::vector<std::pair<size_t, uint64_t>>
      doubtful_;  // frames of the late walk, with their heaps' counts
  NameCache::Table<Agreed> agreed_{process_.cache()};
  NameCache::Table<SharedNames> names_{process_.cache()};
  V8Heap::LineEnds line_ends_{process_.cache()};
  KnownFunctions functions_{process_.cache()};
  const std::unique_ptr<ScriptMaps> maps_ = ScriptMaps::Create(process_, facts);
};

}  // namespace

std::unique_ptr<RuntimeProcess> V8Build::Attach(const RuntimeSite& site) const {
  return std::make_unique<V8Process>(site, *this);
}

BRAZIER_RUNTIME(v8) {
  return {.name = "JavaScript",
          .bpf_code = V8Code,
          .hides_frames = true,
          .matches = Matches,
          .load = V8Build::Load,
          .wait_rules = kNodeWaitRules};
}

}  // namespace brazier

static inline bz_v8_part bz_v8_part_at(bz_env*, bz_v8* v8, __u64 address) {
  for (const auto& range : *static_cast<brazier::HostStepper*>(v8)->ranges) {
    if (address >= range.start && address < range.end) return static_cast<bz_v8_part>(range.part);
  }
  return BZ_V8_ELSEWHERE;
}
