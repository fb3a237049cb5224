#include "profile/functions.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "profile/fold.h"
#include "profile/own_code.h"

namespace brazier {

uint32_t Function::Fingerprint() const {
  const uint64_t seed =
      XXH3_64bits(label.data(), label.size()) + (kind == FrameKind::kKernel ? 2 : 0);
  return static_cast<uint32_t>(XXH3_64bits_withSeed(name.data(), name.size(), seed));
}

uint32_t FunctionTable::Add(const Function& function) {
  const auto [found, added] = numbers_.try_emplace(
      {function.name, function.label, function.kind == FrameKind::kKernel}, functions_.size());
  if (added) functions_.push_back(function);
  Function& known = functions_[found->second];
  known.inlined = known.inlined && function.inlined;
  // An imported frame that does not say what it is counts as native.
  if (known.kind == FrameKind::kNative) known.kind = function.kind;
  return found->second;
}

void FunctionTable::FollowMove(const Profile& before, const Profile& after) {
  if (!paths_) return;
  const auto own_scripts = [](const Profile& profile) {
    std::vector<CodeName> found;
    for (uint32_t id = 0; id < profile.frame_count(); ++id) {
      const CodeName code = CodeNameOf(profile, FrameId{id});
      if (absl::EndsWith(code.name, ")") && !code.file.empty() &&
          RoleOf(code).part == CodeRole::kOwn)
        found.push_back(code);
    }
    return found;
  };
  absl::flat_hash_set<absl::string_view> files;
  absl::flat_hash_map<absl::string_view, std::optional<CodeName>> by_name;  // none if several
  for (const CodeName& code : own_scripts(after)) {
    files.insert(code.file);
    std::optional<CodeName>& known = by_name.try_emplace(code.name, code).first->second;
    if (known && known->file != code.file) known.reset();
  }
  const std::vector<CodeName> earlier = own_scripts(before);
  if (std::ranges::any_of(earlier, [&](auto& code) { return files.contains(code.file); })) return;
  for (const CodeName& code : earlier) {
    if (const std::optional<CodeName>& now = by_name[code.name])
      moved_[{code.name, code.file}] = NameWithPath(*now);
  }
}

std::vector<uint32_t> FunctionTable::AddFrames(const Profile& profile) {
  std::vector<uint32_t> numbers(profile.frame_count());
  absl::flat_hash_map<std::pair<StringId, StringId>, absl::string_view> names;
  for (uint32_t id = 0; id < numbers.size(); ++id) {
    const Frame& frame = profile.frame(FrameId{id});
    CodeName code = CodeNameOf(profile, FrameId{id});
    const absl::string_view plain = code.name;
    if (paths_ && absl::EndsWith(code.name, ")")) {
      const auto [known, added] = names.try_emplace({frame.name, frame.file}, code.name);
      if (added) {
        const auto moved = moved_.find({code.name, code.file});
        std::string longer = moved != moved_.end() ? moved->second : NameWithPath(code);
        if (!longer.empty()) known->second = long_names_.emplace_back(std::move(longer));
      }
      code.name = known->second;
    }
    numbers[id] = Add({code.name, code.file, code.module,
                       frame.start_line ? frame.start_line : frame.line, frame.kind,
                       (frame.flags & Frame::kInlined) != 0, "", code.name != plain ? plain : ""});
  }
  return numbers;
}

void Estimate::Add(const Sample& sample) {
  weight = SaturatingAdd(weight, sample.weight);
  const auto amount = static_cast<double>(sample.weight);
  variance += amount * amount / static_cast<double>(std::max<int64_t>(sample.count, 1));
}

std::vector<Cost> CostsOf(const Profile& profile, absl::Span<const Sample> samples,
                          absl::Span<const uint32_t> thing_of_frame, size_t count) {
  std::vector<Cost> costs(count);
  std::vector<const Sample*> last_counted(count);
  for (const Sample& sample : samples) {
    uint32_t thing = UINT32_MAX;
    for (const FrameId frame : profile.stack(sample.stack)) {
      thing = thing_of_frame[Index(frame)];
      if (thing < count && std::exchange(last_counted[thing], &sample) != &sample) {
        costs[thing].total.Add(sample);
      }
    }
    if (thing < count) costs[thing].self.Add(sample);
  }
  return costs;
}

}  // namespace brazier
