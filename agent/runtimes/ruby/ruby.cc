// Ruby on its reference interpreter. docs/ruby.md says what it gives and how.
#include <algorithm>

#include "absl/strings/match.h"
#include "agent/bpf/executable.h"
#include "agent/runtimes/generated_code.h"
#include "agent/runtimes/ruby/code.h"
#include "agent/runtimes/ruby/late_frames.h"
#include "agent/runtimes/ruby/wait_rules.h"
#include "agent/runtimes/thread_local.h"
#include "agent/unwind/search_step.h"
#include "base/file.h"

BRAZIER_BPF_CODE(RubyPrograms, ruby)

namespace brazier {
namespace {

static_assert(sizeof(bz_rb_settings) / 4 <= BZ_EXECUTABLE_WORD);

// A process that is starting or exiting fails a check too, so it has several, with time between.
// Without a sample, as for `doctor`, one is enough until the next sample.
constexpr int kMostFailedChecks = 5;
constexpr uint64_t kCheckNanoseconds = 50'000'000;

class RubyProcess : public RuntimeProcess {
 public:
  RubyProcess(const RuntimeSite& site, const RubyBuild& build)
      : RuntimeProcess(site), build_(build), bias_(site.bias) {
    layout.Set(ruby_);
    facts.notes["Ruby"] = build.version;
  }

  bool Refresh(const ProcessImage& image) override {
    bool changed = !located_ && Locate(image);
    if (std::exchange(image_version_, image.version) != image.version) changed |= Claim(image);
    if (checked_ || absl::IsPermissionDenied(status)) return changed;
    const bool refused = failed_checks_ >= kMostFailedChecks ||
                         (process_.thread().tid == 0 && objects_.HasStarted() && !objects_.Open());
    if (refused != status.ok()) return changed;
    status = refused ? UnknownRubyShape(build_.version) : absl::OkStatus();
    return true;
  }

  void Step(bz_env& env, bz_walk& walk) override {
    bz_step_by_search(&env, &walk, bias_ + build_.places.code.address, build_.places.code.size);
  }

  // Before 3.3, the function that starts a thread has that one's control frames among its locals.
  bool HasLastingCallers(const bz_walk& frame) const override {
    constexpr uint64_t kLeast = 128 << 10, kMost = 1 << 30;
    const SymbolPlace code = build_.places.code;
    const uint64_t size = frame.regs[BZ_REG_FP] - frame.regs[BZ_REG_SP];
    return ruby_.version < 33 && frame.pc - bias_ - code.address < code.size &&
           bz_knows(&frame, BZ_REG_FP) && size >= kLeast && size < kMost;
  }

  void PlaceHeapFrames(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                       uint8_t& stop) override {
    if (!status.ok()) return;
    const std::vector<RubyCalls::Call>& calls = calls_.Find(frames);
    bool exact = true;
    bool found = TakeFromKernel(heap);
    if (!found && process_.thread().stack != nullptr) {
      exact = false;
      std::optional<RubyChain> late = late_frames_.Find(frames, calls, stop == BZ_STOP_ROOT, exact);
      found = late.has_value();
      if (found) chain_ = *std::move(late);
    }
    const bool has_calls = !calls.empty();
    if (has_calls && !checked_) Check(found || !exact);
    if (found && checked_) {
      if (calls_.Place(chain_, kind_ | BZ_ON_HEAP, frames, stop) && !exact) MarkReadLate(stop);
    } else if (has_calls && stop == BZ_STOP_ROOT) {
      stop = BZ_STOP_FRAMES_ON_HEAP;
    }
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown Ruby code]", FrameKind::kRuby, Frame::kUnnamed);
    static const SharedNames collector = Placeholder("[garbage collection]", FrameKind::kRuby, 0);
    if (frame.first == kRubyCollector) return collector;
    // Both keys hold the stamp, so an entry is right even when the code is gone.
    const Key place(frame.first, frame.second);
    if (const SharedNames* known = names_.Find(place)) return *known;
    const RubyCode* code = frame.second >> 32 != 0 ? CodeOf(frame) : nullptr;
    if (code == nullptr) return unknown;
    const auto names = std::make_shared<NamedFrames>(code->At(frame));
    return names_.Insert(place, names, names->bytes());
  }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  static Key CodeKey(const bz_frame& frame) {
    return Key(frame.first, frame.second & ~uint64_t{BZ_RB_OF_CALL});
  }

  // Replaces the guess at the thread-local variables, once the dynamic linker has placed them.
  bool Locate(const ProcessImage& image) {
    const uint64_t code = bias_ + build_.places.entry.address;
    const absl::Status access = process_.CheckAccess(code);
    if (absl::IsPermissionDenied(access)) {
      status = access;
      return located_ = true;
    }
    const Mapping* mapping = image.Find(code);
    if (!access.ok() || mapping == nullptr || mapping->file == nullptr || !mapping->file->elf)
      return false;
    const auto locals =
        FindThreadLocal(process_, image, *mapping->file->elf, bias_, build_.places.first_local);
    if (!locals) return false;
    ruby_.locals = *locals;
    layout.Set(ruby_);
    return located_ = true;
  }

  // On x86-64, YJIT keeps no frame pointer unless it is asked to. ZJIT does, as all code on arm64.
  bool Claim(const ProcessImage& image) {
    std::vector<RuntimeLayout::Range> ranges = GeneratedRanges(image);
    calls_.set_generated(ranges);
#ifdef BZ_X86_64
    std::erase_if(ranges, [&](const RuntimeLayout::Range& range) {
      constexpr uint32_t kSetsFramePointer = 0xe5894855;  // push %rbp; mov %rsp, %rbp
      uint32_t start = 0;
      return process_.Read(range.start, &start, sizeof start) && start == kSetsFramePointer;
    });
    for (RuntimeLayout::Range& range : ranges) {
      range.callers = bias_ + build_.places.code.address;
      range.callers_size = build_.places.code.size;
    }
    return std::exchange(layout.ranges, ranges) != ranges;
#else
    return false;
#endif
  }

  // Leaves the frames in `chain_`. The kernel's settings for an executable may be another's.
  bool TakeFromKernel(absl::Span<const bz_frame> heap) {
    if (heap.size() < 2 || bz_tag_of(heap.back().first) < BZ_HEAP_END ||
        bz_untagged(heap.back().first) != ruby_.version) {
      return false;
    }
    chain_.frames.clear();
    chain_.on_stack = bz_untagged(heap.front().first);
    chain_.collecting = heap.front().second != 0;
    chain_.end = static_cast<bz_heap_tag>(bz_tag_of(heap.back().first));
    for (const bz_frame& frame : heap) {
      const uint64_t tag = bz_tag_of(frame.first);
      if (tag == BZ_HEAP_CODE) chain_.frames.push_back({frame});
      if (tag == BZ_RB_WITHIN && !chain_.frames.empty())
        chain_.frames.back().within = bz_untagged(frame.first);
    }
    return true;
  }

  // A build with other options may have other offsets than its version's. For a sample in the
  // interpreter, its threads' contexts or its tables are then not found.
  void Check(bool may_have_context) {
    if (process_.time() < next_check_) return;
    checked_ = may_have_context && objects_.Open();
    if (checked_ || !process_.CheckAccess(bias_ + build_.places.entry.address).ok()) return;
    next_check_ = process_.time() + kCheckNanoseconds;
    ++failed_checks_;
  }

  const RubyCode* CodeOf(const bz_frame& frame) {
    const Key key = CodeKey(frame);
    if (const RubyCode* known = code_.Find(key)) return known;
    const auto sampled = std::ranges::find(
        chain_.frames, key, [](const RubyChain::Frame& each) { return CodeKey(each.pushed); });
    std::optional<RubyCode> code =
        RubyCode::Read({process_, objects_, build_.layout}, frame,
                       sampled != chain_.frames.end() ? sampled->within : 0);
    if (!code) return nullptr;
    const size_t bytes = code->bytes();
    return &code_.Insert(key, *std::move(code), bytes);
  }

  const RubyBuild& build_;
  const uint64_t bias_;
  bz_rb_settings ruby_ = build_.settings;
  bool located_ = false;
  uint64_t image_version_ = 0;
  bool checked_ = false;
  int failed_checks_ = 0;
  uint64_t next_check_ = 0;
  RubyObjects objects_{process_, build_, bias_};
  RubyCalls calls_{build_, bias_};
  LateRubyFrames late_frames_{process_, ruby_};
  RubyChain chain_;  // of the sample in hand
  NameCache::Table<RubyCode> code_{process_.cache()};
  NameCache::Table<SharedNames> names_{process_.cache()};
};

// Under another name, it may hold a program's own code too.
bool IsInterpreter(const Mapping& mapping) {
  const absl::string_view name = BaseName(mapping.area->path);
  return name == "ruby" || absl::StartsWith(name, "libruby.so") ||
         absl::StartsWith(name, "libruby-");
}

// The name is for a file that cannot be opened.
bool Matches(const Mapping& mapping) {
  return IsInterpreter(mapping) || mapping.Exports("rb_iseq_eval");
}

}  // namespace

std::unique_ptr<RuntimeProcess> RubyBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<RubyProcess>(site, *this);
}

BRAZIER_RUNTIME(ruby) {
  return {.name = "Ruby",
          .bpf_code = RubyPrograms,
          .hides_frames = true,
          .frames_on_heap = true,
          .matches = Matches,
          .is_interpreter = IsInterpreter,
          .load = RubyBuild::Load,
          .wait_rules = kRubyWaitRules};
}

}  // namespace brazier
