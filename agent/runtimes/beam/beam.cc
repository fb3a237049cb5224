// Erlang and Elixir, on the BEAM with its JIT. docs/erlang.md says what it gives and how.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/bpf/executable.h"
#include "agent/runtimes/beam/processes.h"
#include "agent/runtimes/beam/wait_rules.h"
#include "agent/runtimes/frame_tag.h"
#include "agent/runtimes/generated_code.h"
#include "base/file.h"

BRAZIER_BPF_CODE(BeamPrograms, beam)

namespace brazier {
namespace {

static_assert(sizeof(bz_beam_settings) / 4 <= BZ_EXECUTABLE_WORD);

// A VM that is starting lacks its tables too, so it has several surveys, each after a longer time.
// It is then refused, but may only have been throttled, so rare surveys go on.
constexpr int kMostSurveys = 32;
constexpr uint64_t kSurveyNanoseconds = 20'000'000;
constexpr uint64_t kRareSurveyNanoseconds = 30'000'000'000;

constexpr char kBusyWait[] = "[busy wait]";

class BeamProcess : public RuntimeProcess {
 public:
  BeamProcess(const RuntimeSite& site, const BeamBuild& build)
      : RuntimeProcess(site), build_(build), bias_(site.bias) {
    status = absl::UnavailableError("the VM is starting");
    facts.notes["Erlang"] = build.version;
    facts.thread_groups = {{"Busy waiting", {}, {kBusyWait}}};
  }

  bool Refresh(const ProcessImage& image) override {
    const absl::StatusCode before = status.code();
    if (!status.ok() && process_.time() >= next_survey_) Survey();
    const bool changed = status.code() != before;
    if (std::exchange(image_version_, image.version) == image.version && !changed) return false;
    // The code is claimed even before it can be walked, so that the kernel asks the host.
    auto ranges = GeneratedRanges(image);
    if (!status.ok() && !absl::IsUnavailable(status)) ranges.clear();
    return std::exchange(layout.ranges, ranges) != ranges || changed;
  }

  void Step(bz_env& env, bz_walk& walk) override {
    if (!status.ok()) {
      walk.stop = BZ_STOP_RUNTIME_STARTING;
      return;
    }
    if (!env.frames.empty() && Is(env.frames.back(), BZ_BEAM_END)) {
      walk.stop = BZ_STOP_ROOT;
    } else {
      stacks_.Step(env, walk, [this] { return process_.thread().HasNotRun(); });
    }
    if (vm_.settings.has_callers != 0) return;
    callers_ = vm_.FindCallers(process_, env.code);
    vm_.settings.has_callers = !callers_.empty() || ++searches_for_callers_ >= kMostSurveys;
    layout.Set(vm_.settings);
  }

  void Review(std::vector<bz_frame>& frames, uint8_t& stop) override {
    const auto begin =
        std::ranges::find_if(frames, [&](const bz_frame& each) { return Is(each, BZ_BEAM_BEGIN); });
    if (begin == frames.end()) return;
    std::vector<bz_frame> own(begin, frames.end());
    frames.erase(begin, frames.end());
    if (!status.ok()) return;
    stop = stacks_.Prove(own, frames.size() >= process_.thread().first_late);
    Tidy(own, stop);
    frames.insert(frames.end(), own.begin(), own.end());
    if (stop != BZ_STOP_ROOT && stop != BZ_STOP_FRAMES_ON_HEAP) return;
    const uint64_t main = vm_.settings.fragments + vm_.settings.roles[BZ_BEAM_MAIN].start;
    frames.push_back({bz_tagged(BZ_BEAM_FRAGMENT, main), kind_});
    frames.insert(frames.end(), callers_.begin(), callers_.end());
    if (callers_.empty()) stop = BZ_STOP_NO_FRAME_INFO;
  }

  // These are a dirty scheduler's. Its loop is in C, and has as many callers as process_main.
  void PlaceHeapFrames(std::vector<bz_frame>& heap, std::vector<bz_frame>& frames,
                       uint8_t& stop) override {
    constexpr size_t kUsualCallers = 4;
    if (!status.ok()) return;
    const SampledThread& thread = process_.thread();
    const bool late = heap.empty() && thread.was_waiting();
    if (late) heap = stacks_.OfDirtyScheduler([&] { return thread.HasNotRun(); });
    if (heap.empty() || TagOf(heap.front()) != BZ_BEAM_BEGIN) return MarkBusyWait(frames);
    const uint8_t own_stop = stacks_.Prove(heap, late);
    const size_t below = (callers_.empty() ? kUsualCallers : callers_.size()) + 1;
    const size_t outer = stop == BZ_STOP_ROOT ? std::min(below, frames.size()) : 0;
    frames.insert(frames.end() - static_cast<ptrdiff_t>(outer), heap.begin(), heap.end());
    if (stop == BZ_STOP_ROOT) stop = own_stop;
  }

  SharedNames Name(const bz_frame& frame) override {
    static const SharedNames unknown =
        Placeholder("[unknown Erlang code]", FrameKind::kErlang, Frame::kUnnamed);
    static const SharedNames collector = Placeholder("[garbage collection]", FrameKind::kErlang, 0);
    static const SharedNames busy = Placeholder(kBusyWait, FrameKind::kNative, 0);
    SharedNames names;
    if (Is(frame, BZ_BEAM_COLLECTING)) names = collector;
    if (Is(frame, BZ_BEAM_BUSY)) names = busy;
    if (Is(frame, BZ_BEAM_NATIVE)) names = stacks_.code().NameNative(frame);
    if (Is(frame, BZ_BEAM_CODE))
      names = stacks_.code().Recall(bz_untagged(frame.first), frame.second);
    if (const BeamVm::Fragment* fragment = FragmentOf(frame)) {
      SharedNames& known = fragment_names_[fragment - vm_.fragments.data()];
      if (known == nullptr) known = Placeholder(fragment->name.c_str(), FrameKind::kJit, 0);
      names = known;
    }
    return names != nullptr ? names : unknown;
  }

  void Inspect(Inspection& inspection) override {
    ListBeamProcesses(process_, vm_, stacks_, inspection);
  }

 private:
  bool Is(const bz_frame& frame, bz_beam_tag tag) const {
    return frame.kind == kind_ && TagOf(frame) == tag;
  }

  const BeamVm::Fragment* FragmentOf(const bz_frame& frame) const {
    if (!Is(frame, BZ_BEAM_FRAGMENT)) return nullptr;
    const uint64_t address = bz_untagged(frame.first);
    const auto found = std::ranges::find_if(vm_.fragments, [&](const BeamVm::Fragment& each) {
      return address >= each.start && address < each.end;
    });
    return found != vm_.fragments.end() ? &*found : nullptr;
  }

  void Survey() {
    status = process_.CheckAccess(bias_ + build_.places.data.address);
    if (absl::IsPermissionDenied(status)) next_survey_ = UINT64_MAX;
    if (!status.ok()) return;
    absl::StatusOr<BeamVm> found = BeamVm::Survey(process_, build_, bias_);
    if (found.ok()) {
      vm_ = *std::move(found);
      fragment_names_.resize(vm_.fragments.size());
      layout.Set(vm_.settings);
      process_.CountIsUnchanged(vm_.settings.epoch);  // so that it can prove the next samples
      return;
    }
    next_survey_ = process_.time() + (++surveys_ < kMostSurveys ? surveys_ * kSurveyNanoseconds
                                                                : kRareSurveyNanoseconds);
    const std::string lack = absl::StrCat("its ", found.status().message(), " cannot be found");
    status = surveys_ < kMostSurveys
                 ? absl::UnavailableError(absl::StrCat("the VM may be starting: ", lack))
                 : absl::UnimplementedError(absl::StrCat("this build of OTP ", build_.release,
                                                         " is not supported: ", lack));
  }

  // A fragment that only leads to a built-in or the collector adds nothing to their frames. A stub
  // has no frames below it only if it starts or ends a process.
  void Tidy(std::vector<bz_frame>& own, uint8_t& stop) const {
    const BeamVm::Fragment* fragment = own.empty() ? nullptr : FragmentOf(own.front());
    if (fragment == nullptr) return;
    if (own.size() > 1 && (Is(own[1], BZ_BEAM_NATIVE) || Is(own[1], BZ_BEAM_COLLECTING))) {
      own.erase(own.begin());
    } else if (absl::StartsWith(fragment->name, "erts_beamasm:") &&
               absl::StrContains(fragment->name, "trace")) {
      stop = BZ_STOP_FRAMES_ON_HEAP;
    }
  }

  // A thread without a process spins for a while before it sleeps, and yields now and then.
  void MarkBusyWait(std::vector<bz_frame>& frames) {
    const SymbolPlace yield = {bias_ + build_.places.yield.address, build_.places.yield.size};
    const auto is_own = [&](const bz_frame& frame) { return frame.kind == kind_; };
    const auto spinner = std::ranges::find_if(frames, [&](const bz_frame& frame) {
      return is_own(frame) || (frame.first - vm_.code.address < vm_.code.size &&
                               frame.first - yield.address >= yield.size);
    });
    if (spinner == frames.end() || is_own(*spinner) || yield.size == 0 ||
        std::ranges::count_if(frames, is_own) > 1) {
      return;
    }
    const std::pair<uint64_t, uint64_t> key(uint64_t{spinner->first}, spinner == frames.begin());
    const bool* spins = spins_.Find(key);
    if (spins == nullptr) {
      RemoteMemory& memory = process_.memory();
      spins = &spins_.Insert(
          key, key.second != 0 ? IsInSpinLoop(BZ_ELF_MACHINE, memory, key.first, yield.address)
                               : FollowsCall(BZ_ELF_MACHINE, memory, key.first + 1, yield.address));
    }
    if (*spins) frames.insert(spinner + 1, {bz_tagged(BZ_BEAM_BUSY, 0), kind_});
  }

  const BeamBuild& build_;
  const uint64_t bias_;
  uint64_t image_version_ = 0;
  int surveys_ = 0;
  uint64_t next_survey_ = 0;
  BeamVm vm_;
  BeamStacks stacks_{process_, vm_, kind_};
  std::vector<bz_frame> callers_;  // of process_main
  int searches_for_callers_ = 0;
  std::vector<SharedNames> fragment_names_;
  NameCache::Table<bool> spins_{process_.cache()};
};

// beam.smp, beam.jit, beam.frmptr.smp and the like.
bool Matches(const Mapping& mapping) {
  return absl::StartsWith(BaseName(mapping.area->path), "beam.");
}

}  // namespace

std::unique_ptr<RuntimeProcess> BeamBuild::Attach(const RuntimeSite& site) const {
  return std::make_unique<BeamProcess>(site, *this);
}

BRAZIER_RUNTIME(beam) {
  return {.name = "Erlang",
          .bpf_code = BeamPrograms,
          .hides_frames = true,
          .frames_on_heap = true,
          .matches = Matches,
          .load = BeamBuild::Load,
          .wait_rules = kBeamWaitRules};
}

}  // namespace brazier
