#include "profile/filter.h"

#include <algorithm>

#include "profile/merge.h"
#include "profile/normalize.h"
#include "profile/waits.h"

namespace brazier {

absl::Status Filter::Set(absl::string_view name, absl::string_view text) {
  if (text.empty()) return absl::OkStatus();
  if (name == "frames") {
    const auto* found = std::ranges::find(kFramesNames, text);
    if (found == std::end(kFramesNames))
      return absl::InvalidArgumentError("give all, language or own");
    frames = static_cast<Frames>(found - kFramesNames);
    return absl::OkStatus();
  }
  for (const auto& [known, pattern] : {std::pair("thread", &thread),
                                       {"focus", &focus},
                                       {"ignore", &ignore},
                                       {"hide", &hide},
                                       {"own", &rules.own},
                                       {"library", &rules.library}}) {
    if (name != known) continue;
    ASSIGN_OR_RETURN(*pattern, Pattern::Compile(text));
  }
  return absl::OkStatus();
}

std::string DescribeFilter(const std::map<std::string, std::string>& parameters) {
  const auto given = [&](const char* name) {
    const auto found = parameters.find(name);
    return found != parameters.end() ? found->second : "";
  };
  std::string text;
  for (const auto& [name, words] : {std::pair("thread", "only threads named "),
                                    {"tids", "only the threads "},
                                    {"focus", "only stacks through "},
                                    {"ignore", "no stacks through "},
                                    {"hide", "without the frames "},
                                    {"subsecond", "of each second, only the milliseconds "}}) {
    if (!given(name).empty()) AddClause(text, words + given(name));
  }
  if (given("frames") == "language") AddClause(text, "without runtimes' plumbing");
  if (given("frames") == "own") AddClause(text, "with libraries charged to their callers");
  if (given("idle") == "hide") AddClause(text, kNoIdleClause);
  return text;
}

bool FrameTest::operator()(FrameId frame) {
  if (!pattern_) return false;
  by_name_.resize(profile_.string_count());
  const StringId name = profile_.frame(frame).name;
  std::optional<bool>& named = by_name_[Index(name)];
  if (!named) named = pattern_->FoundIn(profile_.string(name));
  if (*named || !paths_) return *named;
  by_frame_.resize(profile_.frame_count());
  std::optional<bool>& verdict = by_frame_[Index(frame)];
  if (!verdict) {
    const std::string longer = NameWithPath(CodeNameOf(profile_, frame));
    verdict = !longer.empty() && pattern_->FoundIn(longer);
  }
  return *verdict;
}

absl::Span<const FrameId> ShownFrames::Of(StackId id) {
  const absl::Span<const FrameId> stack = profile_.stack(id);
  if (!filter_.drops_frames()) return stack;
  const Frames* last = filter_.frames != Frames::kAll ? choice_.Of(stack).data() : nullptr;
  shown_.clear();
  for (size_t i = 0; i < stack.size(); ++i) {
    if (last != nullptr && last[i] < filter_.frames) continue;
    if (!filter_.hide || !hidden_(stack[i]) ||
        profile_.frame(stack[i]).kind == FrameKind::kIncomplete)
      shown_.push_back(stack[i]);
  }
  return shown_;
}

std::vector<bool> StacksPassing(const Profile& profile, const Filter& filter) {
  FrameTest focused(profile, filter.focus, filter.paths);
  FrameTest ignored(profile, filter.ignore, filter.paths);
  std::vector<bool> passing(profile.stack_count());
  for (uint32_t id = 0; id < profile.stack_count(); ++id) {
    const absl::Span<const FrameId> stack = profile.stack(StackId{id});
    passing[id] = (!filter.focus || std::ranges::any_of(stack, std::ref(focused))) &&
                  (!filter.ignore || std::ranges::none_of(stack, std::ref(ignored))) &&
                  (!filter.no_idle || !WaitingStack(profile, StackId{id}).idle());
  }
  return passing;
}

void DropFrames(const Filter& filter, Profile& profile) {
  if (!filter.drops_frames()) return;
  ShownFrames shown(profile, filter);
  std::vector<std::optional<StackId>> shortened(profile.stack_count());
  for (Sample& sample : profile.samples) {
    std::optional<StackId>& stack = shortened[Index(sample.stack)];
    if (!stack) {
      const absl::Span<const FrameId> frames = shown.Of(sample.stack);
      const bool same = frames.size() == profile.stack(sample.stack).size();
      stack = same ? sample.stack : profile.AddStack(frames);
    }
    sample.stack = *stack;
  }
}

void ApplyFilter(const Filter& filter, Profile& profile) {
  if (filter.thread || filter.drops_stacks()) {
    const std::vector<bool> passing = StacksPassing(profile, filter);
    std::vector<std::optional<bool>> wanted(filter.thread ? profile.string_count() : 0);
    std::erase_if(profile.samples, [&](const Sample& sample) {
      if (!passing[Index(sample.stack)] || !filter.thread) return !passing[Index(sample.stack)];
      const StringId name = profile.thread(sample.thread).name;
      std::optional<bool>& verdict = wanted[Index(name)];
      if (!verdict) verdict = filter.thread->FoundIn(profile.string(name));
      return !*verdict;
    });
  }
  DropFrames(filter, profile);
}

Profile Filtered(const Filter& filter, const Profile& profile) {
  Profile copy;
  Merge(profile, copy);
  ApplyFilter(filter, copy);
  return copy;
}

}  // namespace brazier
