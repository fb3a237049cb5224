// From the sampled blocks that have survived to the bytes that they stand for. It does no I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cgroup_path.h"

namespace brazier {

// What the windows have seen of a process. Times are in nanoseconds.
struct Coverage {
  struct Seen {
    double calls = 0;
    double least_overhead = 0, most_overhead = 0;  // the share of the window that the probes took
  };
  void AddWindow(double length, const Seen& seen);

  // All allocations over those in windows. The probes slow the program, so it makes fewer there.
  // When they take nearly all of its time, that factor cannot be measured.
  struct Scale {
    double low = 1, likely = 1, high = 1;
  };
  Scale scale() const;

  int windows = 0;
  double elapsed = 0;  // since the probes were last planted all the time
  double cpu = 0;      // the process's, in that time
  double sampled = 0;
  double calls = 0;
  double least_slowed = 0, most_slowed = 0;  // calls, each times its window's overhead
};

struct Survivor {
  uint64_t id = 0;
  int64_t size = 0;
  int64_t weight = 0;
  int window = 0;         // from 1; or 0 if it was watched all the time, as objects are
  bool moves = false;     // it is an object of a runtime's collector
  bool changed = false;   // its contents have, while nothing watched whether it was freed
  bool lost = false;      // it was last seen before a full collection
  bool recycled = false;  // as in Heap::Look
  std::string type;

  // The rest are for the caller to fill in.
  const void* stack = nullptr;
  int64_t sampled_at_stack = 0;
  int64_t freed_late_at_stack = 0;  // by a later window, while they still passed for live
};

struct HeapReport {
  int pid = 0;
  std::string name;
  ContainerRef container;
  bool ended = false;  // so this is as it was last seen
  std::vector<Survivor> survivors;
  Coverage coverage;
  int64_t growth = 0;  // of its anonymous memory, over the whole capture
  int64_t anonymous = 0;
  // The growth that a complete result would account for, if this one may well be incomplete.
  std::optional<int64_t> expected;
  // The growth while there were windows, if those should explain it.
  std::optional<int64_t> unexplained;
  std::optional<int64_t> surviving;  // the growth of what has outlived a collection
  double object_scale = 1;  // for those that no collection has judged yet; 0 if none has been
};

struct Estimate {
  double bytes = 0, low = 0, high = 0;
  double missing = 0;  // of the expected growth, if that is much
  bool by_growth = false;

  void Add(const Estimate& other);
};

// Replaces each survivor's weight with what it stands for, which may be 0.
Estimate Weigh(HeapReport& report);

}  // namespace brazier
