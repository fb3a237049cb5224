// Turns the constants of one chunk of a flight recording into a profile's stacks and threads.
#pragma once

#include "profile/formats/common/options.h"
#include "profile/formats/foreign/jfr_chunk.h"

namespace brazier::jfr {

// Each function takes an event's field, and decodes a constant only the first time.
class Constants {
 public:
  // Only async-profiler `has_machine_code` in its stacks. To the JDK, a native frame is that of a
  // Java method.
  Constants(Chunk& chunk, bool has_machine_code, int32_t pid, const ReadOptions& options,
            Profile& profile);

  // Nothing if the chunk lacks it. A stack that is `sleeping` ends in that state.
  absl::StatusOr<std::optional<StackId>> Stack(const Value& key, bool sleeping);
  ThreadId Thread(const Value& key);
  AttributesId Class(const Value& key);  // as the attribute `class`

 private:
  FrameId FrameOf(const Value& method, const Value& line, const Value& type);
  absl::string_view InternalName(const Value& klass);

  Chunk& chunk_;
  const bool has_machine_code_;
  const int32_t pid_;
  const ReadOptions& options_;
  Profile& profile_;

  const Type* const stack_type_ = chunk_.TypeNamed("jdk.types.StackTrace");
  const Type* const frame_type_ = chunk_.TypeNamed("jdk.types.StackFrame");
  const Type* const method_type_ = chunk_.TypeNamed("jdk.types.Method");
  const Type* const class_type_ = chunk_.TypeNamed("java.lang.Class");
  const Type* const thread_type_ = chunk_.TypeNamed("java.lang.Thread");
  const Picker<2> stack_fields_{stack_type_, {"truncated", "frames"}};
  const Picker<3> frame_fields_{frame_type_, {"method", "lineNumber", "type"}};
  const Picker<2> method_fields_{method_type_, {"type", "name"}};
  const Picker<1> class_fields_{class_type_, {"name"}};
  const Picker<4> thread_fields_{thread_type_, {"javaName", "osName", "osThreadId", "virtual"}};

  absl::flat_hash_map<std::pair<uint64_t, bool>, StackId> stacks_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, FrameId> frames_;  // by method, line and type
  absl::flat_hash_map<uint64_t, std::pair<absl::string_view, absl::string_view>> methods_;
  absl::flat_hash_map<uint64_t, absl::string_view> class_names_;
  absl::flat_hash_map<uint64_t, AttributesId> classes_;
  absl::flat_hash_map<uint64_t, ThreadId> threads_;
  std::vector<FrameId> stack_;
};

}  // namespace brazier::jfr
