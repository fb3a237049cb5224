#include "agent/runtimes/beam/stacks.h"

#include <algorithm>

#include "agent/runtimes/beam/step.h"
#include "agent/runtimes/frame_tag.h"
#include "base/bytes.h"

static inline bool bz_beam_module_at(bz_env* env, bz_beam* beam, __u64 address) {
  return address - beam->module.start < beam->module.size ||
         bz_beam_find_module(env, beam, address);
}

static inline __u32 bz_beam_kept_at(bz_env* env, bz_beam* beam, __u64 pc) {
  return bz_beam_find_kept(env, beam, pc);
}

namespace brazier {
namespace {

// On arm64 a function pushes its own return address.
#ifdef BZ_X86_64
constexpr int kLinkWords = 0;
#else
constexpr int kLinkWords = 1;
#endif

uint32_t PlaceOf(const bz_frame& frame) { return static_cast<uint32_t>(frame.second); }
uint32_t UpperOf(const bz_frame& frame) { return frame.second >> 32; }

}  // namespace

void BeamStacks::Begin() {
  process_.memory().Forget();
  state_ = {.vm = vm_.settings, .epoch = process_.memory().Get<uint32_t>(vm_.settings.epoch)};
  state_.vm.has_callers = true;
  const StackCopy* stack = process_.thread().stack;
  if (stack != nullptr && stack->thread_pointer != 0)
    bz_beam_find_scheduler(process_.env(), &state_, stack->thread_pointer);
}

void BeamStacks::Step(bz_env& env, bz_walk& walk, Proof is_unchanged) {
  Begin();
  bz_env cached = {env.stack, process_.env()->code, env.frames};
  const auto first = std::ssize(env.frames);
  bz_beam_enter(&cached, &state_, &walk);
  if (!state_.in_process || is_unchanged()) {
    Scan(cached, walk);
    if (!state_.in_process || is_unchanged()) return;
  }
  // Only the frame that the processor was in, or had called C from, is beyond doubt.
  env.frames.resize(std::min(std::ssize(env.frames), first + 2));
  bz_beam_end(&cached, &state_, &walk, BZ_STOP_FRAMES_ON_HEAP, 0);
}

void BeamStacks::Scan(bz_env& env, bz_walk& walk) {
  StackCopy copy = {.base = state_.top};
  if (state_.scanning && state_.in_process) {
    const uint64_t end = std::min(state_.end, state_.top + 8ULL * BZ_BEAM_MOST_SLOTS);
    // A piece at a time, since its end may not be known.
    for (std::string piece; copy.base + copy.bytes.size() < end; copy.bytes += piece) {
      const uint64_t at = copy.base + copy.bytes.size();
      piece = process_.memory().Bytes(at, std::min(end - at, 1024 - at % 1024));
      if (piece.empty()) break;
    }
  }
  bz_env reading = {state_.in_process ? copy : env.stack, env.code, env.frames};
  while (state_.scanning && walk.stop == BZ_WALKING) bz_beam_scan(&reading, &state_, &walk);
}

std::vector<bz_frame> BeamStacks::OfDirtyScheduler(Proof is_unchanged) {
  Begin();
  std::vector<bz_frame> frames;
  bz_env env = {process_.env()->stack, process_.env()->code, frames};
  bz_walk walk = {.max_depth = BZ_MAX_FRAMES, .stepper = static_cast<uint8_t>(kind_ | BZ_ON_HEAP)};
  if (state_.scheduler.is_dirty != 0 && bz_beam_enter_dirty(&env, &state_, &walk)) Scan(env, walk);
  return is_unchanged() ? frames : std::vector<bz_frame>();
}

// It resumes at the start of an instruction, which may be the last of a `receive`.
std::vector<bz_frame> BeamStacks::OfWaitingProcess(uint64_t process) {
  Begin();
  std::vector<bz_frame> frames;
  bz_env env = {process_.env()->stack, process_.env()->code, frames};
  bz_walk walk = {.max_depth = BZ_MAX_FRAMES, .stepper = kind_};
  bz_beam_push(&env, &walk, BZ_BEAM_BEGIN, 0, state_.epoch);
  const uint64_t resume = bz_read_word(&env, process + vm_.resume);
  if (bz_beam_module_at(&env, &state_, resume)) {
    bz_beam_push_code(&env, &state_, &walk, resume, BZ_BEAM_SUSPENDED_AT);
  } else {
    bz_beam_push_native(&env, &walk, bz_read_word(&env, process + vm_.settings.current));
  }
  bz_beam_scan_process(&env, &state_, process);
  Scan(env, walk);
  return frames;
}

uint8_t BeamStacks::Prove(std::vector<bz_frame>& frames, bool late) {
  const std::vector<bz_frame> taken = std::exchange(frames, {});
  const auto add = [&](bz_beam_tag tag, uint64_t address, uint64_t second) {
    const bz_frame frame = {bz_tagged(tag, address), kind_, second};
    if (frames.empty() || tag != BZ_BEAM_CODE || BytesOf(frames.back()) != BytesOf(frame))
      frames.push_back(frame);
  };
  const uint32_t epoch = PlaceOf(taken.front());
  // Whether the modules that are loaded now were there at the sample.
  const auto is_current = [&] {
    uint32_t now = 0;
    if (!process_.Read(vm_.settings.epoch, &now, sizeof now) || now != epoch) return false;
    return !late || process_.thread().tid == 0 || process_.CountIsUnchanged(vm_.settings.epoch) ||
           process_.thread().HasNotRun();
  };
  const bool may_trust_stamps = !late || is_current();

  bool innermost = true;
  std::optional<uint32_t> expected;  // the place of the innermost frame's return address
  for (const bz_frame& frame : absl::MakeSpan(taken).subspan(1)) {
    const uint64_t address = bz_untagged(frame.first);
    const auto tag = static_cast<bz_beam_tag>(TagOf(frame));
    const uint32_t place = PlaceOf(frame);
    if (tag == BZ_BEAM_END) {
      const bool fits = !expected || place == *expected || place == BZ_BEAM_OFF_STACK;
      return UpperOf(frame) != BZ_STOP_ROOT || fits ? UpperOf(frame) : uint32_t{BZ_STOP_BAD_STACK};
    }
    if (tag != BZ_BEAM_CODE) {
      add(tag, address, frame.second);
      continue;
    }
    if (expected && place < *expected) continue;  // a slot that has not been written
    if (expected && place > *expected) return BZ_STOP_BAD_STACK;
    expected.reset();

    uint32_t stamp = may_trust_stamps ? UpperOf(frame) : 0;
    if (stamp == 0 && may_trust_stamps) {
      process_.memory().Forget();
      stamp = code_.StampAt(address);
      const bool current = is_current();
      // Tracing puts addresses of its own between frames.
      if (stamp == 0 && current && !innermost) continue;
      if (!current) stamp = 0;
    }
    const BeamCode::Site* site = stamp != 0 ? code_.Find(address, stamp, epoch) : nullptr;
    if (site != nullptr && site->in_header && !innermost) continue;
    if (!innermost || place == BZ_BEAM_SUSPENDED_AT) {
      add(site != nullptr ? BZ_BEAM_CODE : BZ_BEAM_UNKNOWN, site != nullptr ? address : 0,
          site != nullptr ? stamp : 0);
      innermost = false;
      continue;
    }
    if (site == nullptr) {
      add(BZ_BEAM_UNKNOWN, 0, 0);
      return late ? BZ_STOP_READ_LATE : BZ_STOP_CODE_REPLACED;
    }
    if (site->frame_words == BeamFrameSizes::kVeneer && place == BZ_BEAM_OFF_STACK) continue;
    add(BZ_BEAM_CODE, address, stamp);
    if (site->frame_words < 0) return BZ_STOP_NO_FRAME_INFO;
    innermost = false;
    expected = std::max<uint32_t>(place + 1, BZ_BEAM_FIRST_SLOT) + site->frame_words - kLinkWords;
  }
  return BZ_STOP_TOO_DEEP;
}

}  // namespace brazier
