#include "profile/frame_choice.h"

#include <algorithm>

namespace brazier {

using enum CodeRole::Part;

CodeRole OwnCodeRules::RoleOf(const CodeName& code) const {
  CodeRole role = brazier::RoleOf(code);
  const auto has = [&](const std::optional<Pattern>& pattern) {
    return pattern && std::ranges::any_of(std::array{code.name, code.file, code.module},
                                          [&](auto text) { return pattern->FoundIn(text); });
  };
  // The user's word holds for machine code among a language's frames too.
  if (role.part != kMark && has(own)) return {.language = role.language, .named_own = true};
  if (role.part == kOwn && has(library)) role.part = kLibrary;
  return role;
}

const CodeRole& FrameChoice::RoleOf(FrameId id) {
  std::optional<CodeRole>& role = roles_[Index(id)];
  if (role) return *role;
  const Frame& frame = profile_.frame(id);
  const auto [known, added] =
      known_.try_emplace({frame.name, frame.file, frame.module, frame.kind});
  if (added) known->second = rules_.RoleOf(CodeNameOf(profile_, id));
  return role.emplace(known->second);
}

const std::vector<Frames>& FrameChoice::Of(absl::Span<const FrameId> stack) {
  stack_.clear();
  language_end_ = 0;
  for (const FrameId frame : stack) {
    if (stack_.emplace_back(RoleOf(frame)).language) language_end_ = stack_.size();
  }
  last_.assign(stack.size(), Frames::kOwn);
  // Without a language's frame there is no caller to charge, as in a compiler's thread.
  if (language_end_ > 0) LeaveOutPlumbing();
  LeaveOutStartUp(stack);
  LeaveOutLibraries();
  return last_;
}

void FrameChoice::LeaveOutPlumbing() {
  bool collects = false;
  for (size_t i = 0; i < stack_.size(); ++i) {
    const CodeRole::Part part = stack_[i].part = stack_[i].if_embedded.value_or(stack_[i].part);
    collects |= part == kCollector && i >= language_end_;
    if (collects && !stack_[i].unnamed) continue;  // it is the collector's work
    if (part == kPlumbing || (part == kHost && i < language_end_)) last_[i] = Frames::kAll;
  }
}

void FrameChoice::LeaveOutStartUp(absl::Span<const FrameId> stack) {
  size_t end = 0;
  for (; end < stack.size(); ++end) {
    // A stripped program's _start, or a runtime's main, is known by the start-up code under it.
    const bool leads_on = end + 1 < stack.size() && stack_[end + 1].start_up &&
                          (stack_[end].part == kHost ||
                           (end == 0 && profile_.frame(stack[0]).flags & Frame::kUnnamed));
    if (!stack_[end].start_up && last_[end] != Frames::kAll && !leads_on) break;
  }
  const bool is_all =
      end == stack.size() || stack_[end].part == kMark || stack_[end].part == kKernel;
  // One frame stays to say where the time went: the innermost, of the language if there is one.
  if (is_all && end > 0) {
    end = (language_end_ > 0 ? std::min(language_end_, end) : end) - 1;
    last_[end] = Frames::kOwn;
  }
  std::fill_n(last_.begin(), end, Frames::kAll);
}

void FrameChoice::LeaveOutLibraries() {
  // A server that runs scripts is a main program, but nobody's own.
  const auto is_own = [&](size_t i) {
    return last_[i] != Frames::kAll && stack_[i].part == kOwn &&
           (stack_[i].language || stack_[i].named_own || language_end_ == 0);
  };
  size_t own_end = stack_.size();
  while (own_end > 0 && !is_own(own_end - 1)) --own_end;
  if (own_end == 0) return;
  bool collects = false;
  for (size_t i = 0; i < stack_.size(); ++i) {
    if (last_[i] == Frames::kAll || stack_[i].part == kMark || is_own(i)) continue;
    // A collection is for all the program's garbage, so it is not charged to whoever set it off.
    if (i >= own_end && stack_[i].part == kCollector && !std::exchange(collects, true)) continue;
    last_[i] = Frames::kLanguage;
  }
}

}  // namespace brazier
