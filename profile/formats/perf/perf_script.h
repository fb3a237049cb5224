// The text that `perf script` prints, in any layout of its -F fields.
#pragma once

#include "profile/formats/common/options.h"

namespace brazier {

bool IsPerfScript(absl::string_view start);
absl::Status ReadPerfScript(Input& input, const ReadOptions& options, Profile& profile);

// The fields of perf script's -F, and its other flags.
struct ScriptLayout {
  bool comm = true, pid = true, tid = true, time = true, period = true, event = true;
  bool ip = true, sym = true, dso = true, srcline = false;  // without `ip` there are no frames
  bool nanoseconds = false;
  bool call_graph = true;  // otherwise only a sample's own frame, on its first line
  bool inlined = true;
  int64_t max_stack = 0;  // 0 for all
};

// One record for each Sample, in the order of time, with its weight as the period.
absl::Status StreamPerfScript(const Profile& profile,
                              const std::function<absl::Status(absl::string_view)>& sink,
                              const ScriptLayout& layout = {});

}  // namespace brazier
