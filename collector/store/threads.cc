#include "collector/store/threads.h"

namespace brazier {

absl::StatusOr<Key> AddThread(Transaction& transaction, absl::string_view name,
                              const Labels& attributes) {
  if (name.empty() && attributes.empty()) return 0;
  std::vector<Key> frames;
  ASSIGN_OR_RETURN(frames.emplace_back(), transaction.AddFrame({.name = name}));
  for (const auto& [key, value] : attributes) {
    ASSIGN_OR_RETURN(frames.emplace_back(), transaction.AddFrame({.name = value, .file = key}));
  }
  return transaction.AddStack(frames);
}

StringId ThreadNameIn(const Profile& profile, StackId thread) {
  const absl::Span<const FrameId> frames = profile.stack(thread);
  return frames.empty() ? StringId{} : profile.frame(frames.front()).name;
}

Labels AttributesIn(const Profile& profile, StackId thread) {
  const absl::Span<const FrameId> frames = profile.stack(thread);
  Labels attributes;
  for (size_t i = 1; i < frames.size(); ++i) {
    const Frame& frame = profile.frame(frames[i]);
    attributes.emplace(profile.string(frame.file), profile.string(frame.name));
  }
  return attributes;
}

StackId WithAttributes(Profile& profile, StackId thread, const Labels& more) {
  std::vector<FrameId> frames(profile.stack(thread).begin(), profile.stack(thread).end());
  if (frames.empty()) frames.emplace_back();
  for (const auto& [key, value] : more)
    frames.push_back(profile.AddFrame({profile.AddString(value), profile.AddString(key)}));
  return profile.AddStack(frames);
}

}  // namespace brazier
