// The processes and threads that exist now, from /proc. Ids are those of our PID namespace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "agent/cgroups/cgroup_path.h"
#include "agent/cgroups/selection.h"

namespace brazier {

struct Task {
  int pid = 0;
  int tid = 0;
  int threads = 0;  // of its process
  char state = '?';
  std::string name;
};

// Nothing if the thread is gone.
std::optional<Task> ReadTask(int tid);

// A zombie is not alive, but a process whose main thread alone has exited is.
bool IsProcessAlive(int pid);
bool IsThreadAlive(int tid);

std::vector<int> ListThreads(int pid);

// Whether `--comm wanted` takes a process, or a program's file, that is called `name`.
bool CommMatches(const std::string& wanted, absl::string_view name);

// The processes that the selection takes now, in order. Only a selection without PIDs, threads or
// included cgroups reads all of /proc.
std::vector<int> ListProcesses(const Selection& selection);

// User and system time so far, to the kernel's tick.
std::optional<absl::Duration> ProcessCpuTime(int pid);
std::optional<absl::Duration> ThreadCpuTime(int pid, int tid);

// Its resident memory that no file backs, in bytes; 0 if it is gone.
int64_t AnonymousMemory(int pid);

// From the text of /proc/PID/cgroup: on a hybrid machine any line may be the one that names it.
ContainerRef ParseProcessCgroups(absl::string_view text);
ContainerRef ContainerOfProcess(int pid);

}  // namespace brazier
