// Events by the names that users give them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"

struct perf_event_attr;

namespace brazier {

// Something that the kernel can count and sample.
struct EventKind {
  enum class Source { kPerf, kKprobe, kUprobe, kUsdt, kOffCpu, kWall, kDump, kResident, kHeap };

  std::string name;
  uint32_t type = 0;  // this and the next six are as in perf_event_attr
  uint64_t config = 0;
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  bool exclude_user = false;
  bool exclude_kernel = false;
  uint8_t precise = 0;
  Source source = Source::kPerf;
  std::string path;    // of a probed file, as the target sees it
  std::string symbol;  // a probed function, or a USDT probe's PROVIDER:NAME
  std::string filter;  // on a tracepoint's fields, for the kernel to apply

  bool is_clock() const;  // weighed in nanoseconds, as off-cpu and wall also are
  bool is_tracepoint() const;
  bool is_probe() const;
  bool counts_waits() const;
  bool is_dump() const { return source == Source::kDump; }  // every thread, once
  bool sees_waits() const { return counts_waits() || is_dump(); }
  bool is_memory() const { return source == Source::kResident || source == Source::kHeap; }
  bool needs_bpf() const { return source != Source::kPerf; }
  bool has_hits() const;  // software sees each one, so that all can be sampled

  // Sets the attributes that say what to count.
  void Describe(perf_event_attr& attr) const;

  // Gives the filter, if there is one, to an event that has been opened.
  absl::Status SetFilter(int fd) const;
};

// Parts a tracepoint from its filter, as in "syscalls:sys_enter_read if fd == 3".
inline constexpr char kFilterMark[] = " if ";

// Reads an event's name. An unknown one is NotFound, with the nearest that exists.
absl::StatusOr<EventKind> FindEvent(const std::string& name);

// The event as a recording takes it, in which every clock is "cpu". Fails, and says what to use,
// if this machine cannot sample it.
absl::StatusOr<EventKind> ForSampling(EventKind event);

// Opens the event and closes it again, to see what the kernel says. Gives 0 or an errno.
int TryEvent(const EventKind& event, bool sampling);

// Whether perf_event_open's errno means that the machine has no such counter.
bool MeansUnsupported(int error);

}  // namespace brazier
