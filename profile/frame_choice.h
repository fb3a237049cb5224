// Which of a stack's frames `--frames` shows. docs/own-code.md has the rules.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "profile/own_code.h"
#include "profile/selector.h"

namespace brazier {

// Each shows a part of what the one before it does.
enum class Frames : uint8_t { kAll, kLanguage, kOwn };
inline constexpr absl::string_view kFramesNames[] = {"all", "language", "own"};

// Where the conventions are wrong. Each is looked for in a frame's name, file and module.
struct OwnCodeRules {
  std::optional<Pattern> own;  // wins
  std::optional<Pattern> library;

  CodeRole RoleOf(const CodeName& code) const;
};

// Its arguments must outlive it.
class FrameChoice {
 public:
  FrameChoice(const Profile& profile, const OwnCodeRules& rules)
      : profile_(profile), rules_(rules), roles_(profile.frame_count()) {}

  // For each frame, the last choice that shows it. Marks are always shown, and so is some code if
  // the stack has any. The result lasts until the next call.
  const std::vector<Frames>& Of(absl::Span<const FrameId> stack);

  const CodeRole& RoleOf(FrameId frame);

 private:
  void LeaveOutPlumbing();
  void LeaveOutStartUp(absl::Span<const FrameId> stack);
  void LeaveOutLibraries();

  const Profile& profile_;
  const OwnCodeRules& rules_;
  std::vector<std::optional<CodeRole>> roles_;
  // A function has a frame for each of its lines.
  absl::flat_hash_map<std::tuple<StringId, StringId, StringId, FrameKind>, CodeRole> known_;
  std::vector<CodeRole> stack_;
  size_t language_end_ = 0;  // just past the stack's innermost frame of a language
  std::vector<Frames> last_;
};

}  // namespace brazier
