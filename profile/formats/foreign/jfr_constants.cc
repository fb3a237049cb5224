#include "profile/formats/foreign/jfr_constants.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "profile/formats/common/reader.h"
#include "profile/java_names.h"
#include "profile/memory.h"
#include "profile/names.h"
#include "profile/waits.h"

namespace brazier::jfr {
namespace {

// async-profiler gives the library as the class, and the library's path for a missing symbol.
Frame MachineFrame(Profile& profile, absl::string_view library, absl::string_view function,
                   bool kernel) {
  const bool only_path = absl::StartsWith(function, "/");
  const std::string name = only_path               ? absl::StrCat("[", BaseName(function), "]")
                           : function == "unknown" ? "[unknown]"
                                                   : CleanNativeName(function);
  Frame frame = FrameFromName(profile, name, kernel ? 'k' : 0);
  if (only_path) frame.flags |= Frame::kUnnamed;
  frame.module = profile.AddString(only_path ? function : library);
  return frame;
}

}  // namespace

Constants::Constants(Chunk& chunk, bool has_machine_code, int32_t pid, const ReadOptions& options,
                     Profile& profile)
    : chunk_(chunk),
      has_machine_code_(has_machine_code),
      pid_(pid),
      options_(options),
      profile_(profile) {}

absl::StatusOr<std::optional<StackId>> Constants::Stack(const Value& key, bool sleeping) {
  if (const auto known = stacks_.find(std::pair(key.number, sleeping)); known != stacks_.end())
    return known->second;
  const auto [truncated, frames] = stack_fields_.Read(chunk_.Constant(stack_type_, key));
  if (frames.field == nullptr) return std::nullopt;
  if (!frames.field->array || frames.field->pooled || frames.field->type != frame_type_)
    throw Malformed{"a stack does not hold frames"};
  const auto mark = [&](absl::string_view name) {
    stack_.push_back(profile_.AddFrame(FrameFromName(profile_, name, 0)));
  };
  stack_.clear();
  if (sleeping) mark(kSleeping);
  ByteCursor in(frames.bytes);
  for (size_t i = 0; i < frames.number; ++i) {
    const auto [method, line, type] = frame_fields_.Read(in);
    const auto [frame, added] =
        frames_.try_emplace({method.number, line.number << 32 ^ type.number});
    if (added) frame->second = FrameOf(method, line, type);
    if (frames_.size() > options_.max_bytes / Chunk::kBytesPerConstant)
      throw Malformed{"a chunk has more frames than memory allows"};
    if (added || i == 0) RETURN_IF_ERROR(CheckSize(profile_, options_, frames.number));
    stack_.push_back(frame->second);
  }
  if (truncated.number != 0) mark("[incomplete: stack too deep]");
  std::ranges::reverse(stack_);
  return stacks_[{key.number, sleeping}] = profile_.AddStack(stack_);
}

FrameId Constants::FrameOf(const Value& method, const Value& line, const Value& type) {
  const auto [known, added] = methods_.try_emplace(method.number);
  if (added) {
    const auto [klass, name] = method_fields_.Read(chunk_.Constant(method_type_, method));
    known->second = {InternalName(klass), chunk_.Text(name)};
  }
  const auto [klass, name] = known->second;
  const absl::string_view how = chunk_.Text(type);
  if (name.empty()) {
    return profile_.AddFrame({.name = profile_.AddString("[unknown Java code]"),
                              .kind = FrameKind::kJava,
                              .flags = Frame::kUnnamed});
  }
  if (has_machine_code_ && (how == "Native" || how == "C++" || how == "Kernel" || klass.empty()))
    return profile_.AddFrame(MachineFrame(profile_, klass, name, how == "Kernel"));
  Frame frame = {
      .name = profile_.AddString(absl::StrCat(StableClassName(klass), ".", name)),
      .line = static_cast<uint32_t>(std::max(0, static_cast<int32_t>(line.number))),
      .kind = FrameKind::kJava,
  };
  if (how == "Inlined") frame.flags = Frame::kInlined;
  if (absl::EndsWith(how, " compiled")) frame.flags = Frame::kCompiled;
  return profile_.AddFrame(frame);
}

absl::string_view Constants::InternalName(const Value& klass) {
  const auto [known, added] = class_names_.try_emplace(klass.number);
  if (added)
    known->second = chunk_.Text(class_fields_.Read(chunk_.Constant(class_type_, klass))[0]);
  return known->second;
}

AttributesId Constants::Class(const Value& key) {
  if (key.field == nullptr) return {};
  if (const auto known = classes_.find(key.number); known != classes_.end()) return known->second;
  if (!chunk_.Constant(class_type_, key)) return {};
  return classes_[key.number] =
             profile_.AddAttributes({{kClass, StableTypeName(InternalName(key))}});
}

ThreadId Constants::Thread(const Value& key) {
  if (const auto known = threads_.find(key.number); known != threads_.end()) return known->second;
  std::optional<ByteCursor> constant = chunk_.Constant(thread_type_, key);
  if (!constant) return profile_.AddThread({.pid = pid_});
  const auto [java_name, os_name, tid, is_virtual] = thread_fields_.Read(*constant);
  absl::string_view name = chunk_.Text(java_name);
  if (name.empty()) name = is_virtual.number != 0 ? "virtual" : chunk_.Text(os_name);
  return threads_[key.number] =
             profile_.AddThread({pid_, static_cast<int32_t>(tid.number), profile_.AddString(name)});
}

}  // namespace brazier::jfr
