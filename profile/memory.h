// The names in profiles of memory. docs/memory.md says which question each event answers.
#pragma once

namespace brazier {

inline constexpr char kRetained[] = "retained";
inline constexpr char kAllocated[] = "alloc_space";
inline constexpr char kInUse[] = "inuse_space";
inline constexpr char kResident[] = "resident";
inline constexpr const char* kMemoryEvents[] = {kRetained, kAllocated, kInUse, kResident};

// The agent's readings of a container's cgroup.
inline constexpr char kMemoryUsed[] = "memory_used";
inline constexpr char kMemoryLimit[] = "memory_limit";

// In the capture of an OOM kill: the part of `resident` that was touched in the last seconds.
inline constexpr char kResidentGrowth[] = "resident_growth";
inline constexpr char kTouchedLately[] = "attribute.touched";

inline constexpr char kClass[] = "class";  // an attribute

inline constexpr char kNotFollowed[] = "not followed";  // a note's name

// A note's name, and how the reason of such a capture starts.
inline constexpr char kOomKill[] = "OOM kill";

}  // namespace brazier
