#include "agent/runtimes/php/late_frames.h"

#include <algorithm>

#include "agent/runtimes/php/names.h"
#include "agent/runtimes/php/reader.h"
#include "agent/runtimes/traces.h"

namespace brazier {
namespace {

// Stands for the frames of a call of the interpreter that are not known.
constexpr bz_php_frame kUnknown = {.function = 8 | BZ_PHP_ENTRY};

struct Chain {
  std::vector<bz_php_frame> frames;  // innermost first
  bz_heap_tag end = BZ_HEAP_TORN;
};

class Reader : public LateReader<Chain> {
 public:
  Reader(ProcessHandle& process, const bz_php_settings& settings, absl::Span<const uint64_t> calls,
         bool whole)
      : LateReader({.confirms = false}),
        process_(process),
        thread_(process.thread()),
        calls_(calls),
        whole_(whole),
        php_{.settings = settings} {}

 private:
  Chain Read() override {
    process_.memory().Forget();
    Chain chain;
    if (!bz_php_begin(process_.env(), &php_, thread_.stack->thread_pointer)) return chain;
    for (int turn = 0; turn < thread_.start.max_depth && !bz_php_is_done(&php_); ++turn) {
      if (!bz_php_read_frame(process_.env(), &php_)) return chain;
      if (php_.last.function != 0) chain.frames.push_back(php_.last);
    }
    chain.end = bz_php_is_done(&php_) ? BZ_HEAP_END : BZ_HEAP_CUT;
    return chain;
  }

  bool CutToSample(Chain& chain, size_t call) override {
    const absl::Span<const uint64_t> calls = calls_.subspan(call);
    const bz_walk* walk = StateAt(thread_, calls.front());
    if (walk == nullptr) return false;
    const uint64_t opcode = walk->regs[BZ_PHP_OPCODE_REGISTER];
    auto frame = std::ranges::find_if(chain.frames, [&](const bz_php_frame& each) {
      return each.call == walk->regs[BZ_PHP_CALL_REGISTER] && !Is(each, BZ_PHP_FRAMELESS);
    });
    if (frame == chain.frames.end() || !HadOpcode(*frame, opcode)) return false;
    const size_t entries = std::count_if(frame, chain.frames.end(),
                                         [](const auto& each) { return Is(each, BZ_PHP_ENTRY); });
    if (chain.end == BZ_HEAP_END && (whole_ ? entries != calls.size() : entries < calls.size()))
      return false;

    const bool has_moved = frame->opcode != opcode;
    bz_php_take_place(process_.env(), &php_, opcode);
    frame->second = php_.last.second;
    // While it is at the same opcode, an internal function that it has called is the same too.
    const bool was_in_callee = calls.front() != thread_.start.regs[BZ_REG_SP];
    if (!has_moved && was_in_callee && frame != chain.frames.begin() && IsInternal(frame[-1]))
      --frame;
    chain.frames.erase(chain.frames.begin(), frame);
    return true;
  }

  bool IsSame(const bz_php_frame& a, const bz_php_frame& b) const override {
    return a.call == b.call && a.function == b.function;
  }

  static bool Is(const bz_php_frame& frame, uint64_t flag) { return (frame.function & flag) != 0; }

  bool Take(const bz_php_frame& frame) {
    return bz_php_take_function(process_.env(), &php_, frame.function & ~uint64_t{BZ_PHP_FLAGS});
  }

  bool IsInternal(const bz_php_frame& frame) {
    return Take(frame) && php_.function.type == BZ_PHP_INTERNAL;
  }

  // Outside opcache, other code may have been there at the sample.
  bool HadOpcode(const bz_php_frame& frame, uint64_t opcode) {
    if (!Take(frame) || php_.stamp != frame.second >> BZ_PHP_LINE_BITS ||
        !bz_php_has_opcode(&php_, opcode))
      return false;
    return IsPermanentPhpText(process_.memory(), php_.texts[BZ_PHP_FILE]) ||
           process_.WasThereAtSample(bz_php_member(&php_.function, php_.settings.at.opcodes),
                                     php_.stamp);
  }

  ProcessHandle& process_;
  const SampledThread& thread_;
  const absl::Span<const uint64_t> calls_;
  const bool whole_;
  bz_php php_;
};

std::vector<bz_frame> Pushed(const Chain& chain, uint8_t kind) {
  std::vector<bz_frame> heap;
  heap.reserve(chain.frames.size() + 1);
  for (const bz_php_frame& frame : chain.frames)
    heap.push_back({bz_tagged(BZ_HEAP_CODE, frame.function), kind, frame.second});
  heap.push_back({bz_tagged(chain.end, 0), kind, 0});
  return heap;
}

}  // namespace

LatePhpFrames ReadLatePhpFrames(ProcessHandle& process, const bz_php_settings& settings,
                                absl::Span<const uint64_t> calls, bool whole, uint8_t kind) {
  const SampledThread& thread = process.thread();
  if (settings.globals_id != 0 && thread.stack->thread_pointer == 0) return {};
  auto late = Reader(process, settings, calls, whole).ReadLate(thread, calls.size());
  if (!late) return {};
  late->chain.frames.insert(late->chain.frames.begin(), late->unknown_calls, kUnknown);
  return {Pushed(late->chain, kind), late->exact};
}

}  // namespace brazier
