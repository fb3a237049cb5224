#include "profile/findings/stacks.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "profile/ecosystems.h"

namespace brazier::findings {
namespace {

// Bits of Answers, after those of the signs.
constexpr size_t kCollectsBit = std::size(kSigns), kMutexBit = kCollectsBit + 1,
                 kLoopBit = kCollectsBit + 2;

const Pattern& PatternOf(Sign sign) {
  static const auto* all = [] {
    auto* patterns = new std::vector<Pattern>;
    for (const char* text : kSigns) patterns->push_back(*Pattern::Compile(text));
    return patterns;
  }();
  return (*all)[static_cast<size_t>(sign)];
}

// One search, which spares most frames the many of RoleOf.
bool MayCollect(absl::string_view name) {
  static const Pattern kAny = [] {
    std::string text = "^[[(]";
    for (const Ecosystem& each : kEcosystems) {
      if (*each.collector != '\0') absl::StrAppend(&text, "|", each.collector);
    }
    return *Pattern::Compile(text);
  }();
  return kAny.FoundIn(name);
}

}  // namespace

Stacks::Stacks(const Profile& profile, const OwnCodeRules& rules)
    : profile(profile),
      choice_(profile, rules),
      by_name_(profile.string_count()),
      by_stack_(profile.stack_count()),
      chosen_(profile.stack_count()) {}

bool Stacks::Has(FrameId frame, Sign sign) {
  return by_name_[Index(profile.frame(frame).name)].Get(
      static_cast<size_t>(sign), [&] { return PatternOf(sign).FoundIn(Name(frame)); });
}

bool Stacks::Has(StackId stack, Sign sign) {
  return by_stack_[Index(stack)].Get(static_cast<size_t>(sign), [&] {
    return std::ranges::any_of(Parts(stack).code, [&](FrameId frame) { return Has(frame, sign); });
  });
}

bool Stacks::Collects(StackId stack) {
  return by_stack_[Index(stack)].Get(kCollectsBit, [&] {
    return std::ranges::any_of(Parts(stack).code, [&](FrameId frame) {
      return by_name_[Index(profile.frame(frame).name)].Get(
                 kCollectsBit, [&] { return MayCollect(Name(frame)); }) &&
             choice_.RoleOf(frame).if_embedded.value_or(choice_.RoleOf(frame).part) ==
                 CodeRole::kCollector;
    });
  });
}

bool Stacks::AwaitsMutex(StackId stack) {
  return by_stack_[Index(stack)].Get(kMutexBit, [&] {
    const WaitingStack parts = Parts(stack);
    const bool on_lock = parts.reason == ReasonFrame(WaitReason::kLock);
    if (on_lock && (Has(stack, Sign::kMutex) || Has(stack, Sign::kFileLock))) return true;
    if (parts.state == kSleeping && Has(stack, Sign::kDatabaseLock)) return true;  // SQLite naps
    const auto call = std::find_if(parts.code.rbegin(), parts.code.rend(), [&](FrameId frame) {
      return IsLanguage(profile.frame(frame).kind);
    });
    if (call == parts.code.rend() || parts.state != kSleeping) return false;
    // An asyncio task has no reason.
    if ((on_lock || parts.reason.empty()) && Has(*call, Sign::kMutexCall)) return true;

    // A bare wait in a thread's first function may be for work.
    const std::vector<FrameId>& own = Own(stack);
    if (!on_lock || own.empty() || own.back() != *call) return false;
    const FrameKind kind = profile.frame(*call).kind;
    if (kind == kHasLocksInC) {
      return Has(stack, Sign::kPythonLock) ||
             (Has(stack, Sign::kPythonWait) && Has(stack, Sign::kRequest) &&
              !Has(stack, Sign::kPythonQueue));
    }
    return std::ranges::count(kHaveBareLocks, kind) > 0 &&
           (own.size() > 1 || Has(stack, Sign::kRequest));
  });
}

bool Stacks::HoldsLoop(StackId stack) {
  return by_stack_[Index(stack)].Get(kLoopBit, [&] {
    if (!Has(stack, Sign::kEventLoop) || Has(stack, Sign::kWorker) || Own(stack).empty())
      return false;
    const FrameId call = Own(stack).back();
    const absl::Span<const FrameId> code = Parts(stack).code;
    const auto loop =
        std::ranges::find_if(code, [&](FrameId frame) { return Has(frame, Sign::kEventLoop); });
    // A loop that is written in C is the program's own, and so is its poll.
    return std::find(loop, code.end(), call) != code.end() &&
           (IsLanguage(profile.frame(call).kind) || !Has(stack, Sign::kPoll));
  });
}

const Stacks::Choice& Stacks::Chosen(StackId stack) {
  std::optional<Choice>& chosen = chosen_[Index(stack)];
  if (chosen) return *chosen;
  chosen.emplace();
  const absl::Span<const FrameId> code = Parts(stack).code;
  const std::vector<Frames>& shown = choice_.Of(code);
  const bool has_language =
      std::ranges::any_of(code, [&](FrameId frame) { return choice_.RoleOf(frame).language; });
  for (size_t i = 0; i < code.size(); ++i) {
    if (Has(code[i], Sign::kDatabaseLock)) break;  // its caller says what is locked
    const CodeRole& role = choice_.RoleOf(code[i]);
    if (shown[i] == Frames::kAll || absl::StartsWith(Name(code[i]), "[") ||
        role.part == CodeRole::kKernel || (has_language && !role.language && !role.named_own))
      continue;
    (role.part == CodeRole::kOwn ? chosen->own : chosen->others).push_back(code[i]);
  }
  return *chosen;
}

const std::vector<FrameId>& Stacks::Telling(StackId stack) {
  const Choice& chosen = Chosen(stack);
  return chosen.own.empty() ? chosen.others : chosen.own;
}

Culprit Stacks::CulpritAt(FrameId id) {
  const Frame& frame = profile.frame(id);
  return {std::string(Name(id)), std::string(profile.string(frame.file)), frame.line,
          id != FrameId{} && choice_.RoleOf(id).part == CodeRole::kOwn};
}

}  // namespace brazier::findings
