// Our labels, frame kinds and events in the words of OpenTelemetry's semantic conventions.
#pragma once

#include <string>

#include "profile/profile.h"

namespace brazier::otlp {

inline constexpr char kThreadName[] = "thread.name";
inline constexpr char kThreadId[] = "thread.id";
inline constexpr char kProcessId[] = "process.pid";
inline constexpr char kFrameType[] = "profile.frame.type";
// That of the frame with which OpenTelemetry's eBPF profiler ends a walk that it has given up.
inline constexpr char kAbortMarker[] = "abort-marker";
inline constexpr char kBuildId[] = "process.executable.build_id.gnu";
// Ours, on a profile whose sample type could not spell its event.
inline constexpr char kEvent[] = "brazier.event";
inline constexpr char kImageTags[] = "container.image.tags";  // an array, of which we use one

using Attributes = Labels;

// A label that has no convention keeps its name.
Attributes AttributesOf(const Labels& labels);
Labels LabelsOf(Attributes attributes);

// Whether the attribute stands for one of our own labels.
bool NamesLabel(absl::string_view attribute);

FrameKind FrameKindOf(absl::string_view type);

// Pyroscope refuses a '-' in it, and takes a ':' for the end of a part of a type's id.
std::string SampleType(const std::string& event);
std::string EventOf(absl::string_view sample_type);

}  // namespace brazier::otlp
