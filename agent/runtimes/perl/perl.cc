// Perl 5. docs/perl.md says what it gives and how.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "agent/bpf/executable.h"
#include "agent/runtimes/perl/interpreters.h"
#include "agent/runtimes/perl/late_frames.h"
#include "agent/runtimes/perl/names.h"
#include "agent/runtimes/perl/wait_rules.h"
#include "agent/runtimes/thread_local.h"
#include "base/file.h"

BRAZIER_BPF_CODE(PerlCode, perl)

namespace brazier {
namespace {

static_assert(sizeof(bz_pl_settings) / 4 <= BZ_EXECUTABLE_WORD);
static_assert(sizeof(bz_pl_context) == 104 && sizeof(bz_pl_statement) == 64);

// A process that is starting or exiting fails a check too, so it has several, with time between.
constexpr int kMostFailedChecks = 5;
constexpr uint64_t kCheckNanoseconds = 50'000'000;
constexpr int kMostKeySearches = 8;

bz_pl_settings Relocated(bz_pl_settings settings, uint64_t bias) {
  if (settings.first_interpreter != 0) {
    settings.first_interpreter += bias;
  } else {
    settings.statement += bias;
    settings.stack += bias;
  }
  return settings;
}

class PerlProcess : public RuntimeProcess {
 public:
  PerlProcess(const RuntimeSite& site, const PerlBuild& build)
      : RuntimeProcess(site),
        build_(build),
        code_{site.bias + build.places.code.address, build.places.code.size},
        bias_(site.bias),
        settings_(Relocated(build.settings, site.bias)) {
    layout.Set(settings_);
    facts.notes["Perl"] = build.version;
  }

  bool Refresh(const ProcessImage& image) override {
    if (!located_) Locate(image);
    // Without a sample, as for `doctor`, one check is all that there is.
    if (!checked_ && process_.thread().tid == 0 && status.ok() && HasStarted() && !HasKnownShape())
      Refuse();
    return std::exchange(changed_, false);
  }

  void PlaceHeapFrames(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                       uint8_t& stop) override {
    if (!status.ok()) return;
    // The kernel's settings for an executable are a guess.
    if (!heap.empty() && bz_untagged(heap.back().first) != settings_hash_) heap.clear();
    for (const SentTexts& sent : TakeSentTexts(heap)) names_.Learn(sent);
    const std::vector<PerlCalls::Call>& calls = calls_.Find(frames);
    // Without threads there is one chain, whichever thread is sampled.
    const SampledThread& thread = process_.thread();
    if (!calls.empty()) runner_ = thread.tid;
    if (calls.empty() && (stop == BZ_STOP_ROOT || (!has_threads() && thread.tid != runner_)))
      return;
    if (!checked_ && !calls.empty()) Check();
    if (!heap.empty() && !calls.empty()) FindKey(heap.back().second);

    bool exact = true;
    if (heap.size() < 2 && thread.stack != nullptr && !calls.empty())
      heap = late_frames_.Find(frames, calls, stop == BZ_STOP_ROOT, exact);
    if (heap.size() < 2 || failed_checks_ != 0) {
      if (stop == BZ_STOP_ROOT) stop = BZ_STOP_FRAMES_ON_HEAP;
      return;
    }
    for (bz_frame& frame : heap) frame.kind = kind_ | BZ_ON_HEAP;
    const auto end = static_cast<bz_heap_tag>(bz_tag_of(heap.back().first));
    heap.pop_back();
    calls_.Place(heap, end, frames, stop);
    if (!exact) MarkReadLate(stop);
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown Perl code]", FrameKind::kPerl, Frame::kUnnamed);
    SharedNames names = names_.Name(frame);
    return names != nullptr ? names : unknown;
  }

 private:
  bool has_threads() const { return settings_.has_threads != 0; }

  void SetCurrent(const std::optional<bz_thread_local>& current) {
    if (!current) return;
    settings_.current = *current;
    settings_.has_current = 1;
    layout.Set(settings_);
    changed_ = true;
  }

  // Finds the thread-local variable, once the dynamic linker has placed it.
  void Locate(const ProcessImage& image) {
    const absl::Status access = process_.CheckAccess(bias_ + build_.places.run.address);
    if (absl::IsPermissionDenied(access)) {
      status = access;
      changed_ = true;
    }
    const Mapping* mapping = image.Find(bias_ + build_.places.run.address);
    const bool has_variable = build_.places.current.size != 0;
    if (access.ok() && has_variable && mapping != nullptr && mapping->file != nullptr &&
        mapping->file->elf) {
      SetCurrent(FindThreadLocal(process_, image, *mapping->file->elf, bias_,
                                 build_.places.current.address));
    }
    located_ = !status.ok() || (access.ok() && (!has_variable || settings_.has_current != 0));
  }

  void FindKey(uint64_t thread_pointer) {
    if (thread_pointer == 0 || settings_.has_current != 0 || build_.places.current.size != 0 ||
        ++key_searches_ > kMostKeySearches)
      return;
    process_.memory().Forget();
    SetCurrent(FindPerlKey(process_.memory(), settings_, thread_pointer));
  }

  uint64_t FirstInterpreter() { return process_.memory().Get(settings_.first_interpreter); }

  bool HasStarted() {
    process_.memory().Forget();
    const uint64_t first = FirstInterpreter();
    return (first != 0 || settings_.first_interpreter == 0) &&
           process_.memory().Get(first + settings_.stack) != 0;
  }

  bool HasKnownShape() {
    return IsPerlInterpreter(process_.memory(), settings_, FirstInterpreter());
  }

  // A build with other options may have other offsets than its version's. A process that has gone
  // cannot be checked, and its version is trusted.
  void Check() {
    if (process_.time() < next_check_) return;
    process_.memory().Forget();
    checked_ = HasKnownShape();
    if (checked_) failed_checks_ = 0;
    if (checked_ || !HasStarted()) return;
    next_check_ = process_.time() + kCheckNanoseconds;
    if (++failed_checks_ == kMostFailedChecks) Refuse();
  }

  void Refuse() {
    status = absl::UnimplementedError(absl::StrCat(
        "Perl ", build_.version, " is not supported: its structures have an unknown shape"));
    changed_ = true;
  }

  const PerlBuild& build_;
  const SymbolPlace code_;
  const uint64_t bias_;
  bz_pl_settings settings_;
  const uint64_t settings_hash_ = bz_pl_hash_settings(&settings_);
  bool changed_ = false;  // since the last Refresh
  bool located_ = false;
  bool checked_ = false;
  int failed_checks_ = 0;
  uint64_t next_check_ = 0;
  int key_searches_ = 0;
  int runner_ = 0;  // the thread that was last seen in the interpreter
  PerlCalls calls_{build_.places, bias_};
  PerlNames names_{process_, settings_};
  LatePerlFrames late_frames_{process_, settings_, calls_, code_};
};

bool Matches(const Mapping& mapping) { return mapping.Exports("Perl_runops_standard"); }

// Under another name, it may hold a program's own code too.
bool IsInterpreter(const Mapping& mapping) {
  return absl::StartsWith(absl::StripPrefix(BaseName(mapping.area->path), "lib"), "perl") &&
         Matches(mapping);
}

}  // namespace

std::unique_ptr<RuntimeProcess> PerlBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<PerlProcess>(site, *this);
}

BRAZIER_RUNTIME(perl) {
  return {.name = "Perl",
          .bpf_code = PerlCode,
          .hides_frames = true,
          .frames_on_heap = true,
          .matches = Matches,
          .is_interpreter = IsInterpreter,
          .load = PerlBuild::Load,
          .wait_rules = kPerlWaitRules};
}

}  // namespace brazier
