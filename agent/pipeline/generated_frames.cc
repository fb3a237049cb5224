#include "agent/pipeline/generated_frames.h"

#include <algorithm>

#include "agent/runtimes/generated_code.h"

namespace brazier {
namespace {

constexpr uint64_t kLargestFunction = 256 << 10;
constexpr uint64_t kMostTracedBytes = 512 << 10;  // for one sample
constexpr uint64_t kReach = 16 << 10;             // either way, from code that is not listed
constexpr uint64_t kComparedBytes = 15;
constexpr uint64_t kLongestCall = 8;

// Gives one rule, and stops the walk at the caller.
struct OneStep : CodeMap {
  explicit OneStep(const bz_rule& rule) : rule(rule) {}

  bool Locate(bz_walk& walk, uint64_t, bz_rule& out) override {
    out = rule;
    if (walk.depth != 0) walk.stop = BZ_STOP_NEEDS_HOST;
    return walk.depth == 0;
  }

  const bz_rule& rule;
};

// Its `stop` is BZ_STOP_NEEDS_HOST if there is one.
bz_walk CallerBy(const bz_rule& rule, const StackCopy& stack, bz_walk walk) {
  OneStep step(rule);
  std::vector<bz_frame> frames;
  walk.depth = 0;
  WalkOnHost(stack, step, walk, frames);
  return walk;
}

// Whether the kernel's step by the frame pointer, from the first of these, is the rule's too.
bool Agrees(const bz_rule& rule, absl::Span<const bz_frame> frames) {
  if (rule.kind != BZ_RULE_OFFSET || rule.ra_register != BZ_RA_ON_STACK) return false;
  if (rule.cfa_register == BZ_REG_FP || !BZ_FRAME_RECORD_AT_TOP) return true;
  return frames.size() > 1 && (frames[1].kind != BZ_STEPPER_NATIVE ||
                               frames[0].second + rule.cfa_offset == frames[1].second);
}

}  // namespace

// Empty unless all can be read.
std::string GeneratedFrames::Read(uint64_t start, uint64_t end) const {
  std::string bytes(end - start, '\0');
  return runtimes_.process().Read(start, bytes.data(), bytes.size()) ? bytes : "";
}

bool GeneratedFrames::Spend(uint64_t bytes) { return (traced_bytes_ += bytes) <= kMostTracedBytes; }

// A process that has gone cannot say otherwise.
bool GeneratedFrames::FollowsCall(const ProcessImage& image, uint64_t address) const {
  const Mapping* mapping = image.Find(address - 1);
  if (mapping == nullptr) return false;
  const std::string code = Read(std::max(address - kLongestCall, mapping->start), address);
  return code.empty() || EndsInCall(BZ_ELF_MACHINE, code);
}

// Nothing says when such code is replaced, so with `rereads` its first bytes must be as they were.
bz_rule GeneratedFrames::DeriveUnlisted(const Mapping& mapping, uint64_t pc, bool rereads) {
  const uint64_t compared_end = std::min(pc + kComparedBytes, mapping.end);
  if (const Place* known = places_.Find(pc)) {
    const std::string now = rereads ? Read(pc, compared_end) : "";
    if (now.empty() || now == known->code) return known->rule;
  }
  const uint64_t start = pc - std::min(pc - mapping.start, kReach);
  const uint64_t end = std::min(pc + kReach, mapping.end);
  const std::string code = Spend(end - start) ? Read(start, end) : "";
  if (code.empty()) return {};
  return places_
      .Insert(pc, {TraceToReturn(code, pc - start), code.substr(pc - start, compared_end - pc)})
      .rule;
}

GeneratedFrames::Derived GeneratedFrames::Derive(const ProcessImage& image, uint64_t pc,
                                                 bool after_call, [[maybe_unused]] bool rereads) {
  const uint64_t address = pc - (after_call ? 1 : 0);
  const Mapping* mapping = image.Find(address);
  const auto [start, size, entry] = runtimes_.FunctionAt(address);
  const TracedFunction* function = size != 0 ? functions_.Find({start, entry}) : nullptr;
  if (function == nullptr && size != 0 && size <= kLargestFunction && Spend(size)) {
    // An entry may claim more than is mapped.
    std::string code = Read(start, start + size);
    if (code.empty()) code = Read(start, std::min(start + size, mapping->end));
    TracedFunction traced = TraceGeneratedFunction(BZ_ELF_MACHINE, code);
    const size_t bytes = traced.rows.capacity() * sizeof(Row);
    function = &functions_.Insert({start, entry}, std::move(traced), bytes);
  }
  Derived derived;
  if (function != nullptr) derived.rule = function->RuleAt(address - start);
  derived.proven = derived.rule.kind != BZ_RULE_NONE && function->returns;
#ifdef BZ_X86_64
  if (!derived.proven) {
    const bz_rule rule = DeriveUnlisted(*mapping, pc, rereads);
    if (rule.kind != BZ_RULE_NONE) derived = {rule, true};
  }
#endif
  return derived;
}

bz_rule GeneratedFrames::RuleAt(const ProcessImage& image, const bz_walk& walk) {
  const StackCopy* stack = runtimes_.process().thread().stack;
  if (stack == nullptr || walk.known == 0) return {};
  has_met_code_ = true;
  Derived derived = Derive(image, walk.pc, walk.after_call != 0, /*rereads=*/true);
  if (derived.rule.kind != BZ_RULE_NONE) {
    const bz_walk caller = CallerBy(derived.rule, *stack, walk);
    const uint64_t sp = caller.regs[BZ_REG_SP];
    // The ABI aligns the stack at a call, so code that was entered by a jump seems to be a word
    // out.
    if (caller.stop == BZ_STOP_NEEDS_HOST && (derived.proven || sp % 16 == 0) &&
        FollowsCall(image, caller.pc)) {
      const bz_walk guessed = CallerBy({}, *stack, walk);
      needs_rules_ |=
          guessed.pc != caller.pc || (BZ_FRAME_RECORD_AT_TOP && guessed.regs[BZ_REG_SP] != sp);
    } else if (caller.stop != BZ_STOP_COPY_CUT || !derived.proven) {
      derived = {};
    }
  }
  if (!derived.proven && !first_guess_) first_guess_ = walk.depth;
  return derived.rule;
}

void GeneratedFrames::Review(const ProcessImage& image, std::vector<bz_frame>& frames,
                             uint8_t& stop, absl::FunctionRef<bool()> is_whole) {
  size_t guess = first_guess_.value_or(SIZE_MAX), wrong = SIZE_MAX;
  const size_t by_kernel = std::min(frames.size(), runtimes_.process().thread().first_late);
  // Until the trials are over, the kernel has not stepped over any.
  for (size_t i = 0; i < by_kernel && trials_left_ == 0; ++i) {
    const uint64_t address = frames[i].first;
    const Mapping* mapping = frames[i].kind == BZ_STEPPER_NATIVE ? image.Find(address) : nullptr;
    if (mapping == nullptr || !IsGeneratedCode(*mapping) ||
        runtimes_.StepperAt(address) != BZ_STEPPER_NATIVE)
      continue;
    const bool after_call = i > 0 && (frames[i - 1].kind & BZ_ON_HEAP) == 0;
    const Derived derived =
        Derive(image, address + (after_call ? 1 : 0), after_call, /*rereads=*/false);
    if (!derived.proven) {
      guess = std::min(guess, i);
    } else if (!Agrees(derived.rule, absl::MakeSpan(frames).subspan(i))) {
      needs_rules_ = true;
      wrong = i;
      break;
    }
  }
  if (guess < frames.size() && stop != BZ_STOP_TOO_DEEP && (wrong != SIZE_MAX || !is_whole()))
    wrong = std::min(wrong, guess);
  if (wrong != SIZE_MAX && (wrong + 1 < frames.size() || stop == BZ_STOP_ROOT)) {
    frames.resize(wrong + 1);
    stop = BZ_STOP_NO_FRAME_INFO;
  }
  if (std::exchange(has_met_code_, false) && trials_left_ > 0) --trials_left_;
  first_guess_.reset();
  traced_bytes_ = 0;
}

}  // namespace brazier
