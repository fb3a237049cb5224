#include "agent/containers/tasks.h"

#include <unistd.h>

#include <climits>
#include <map>
#include <set>
#include <sstream>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/cgroups/cgroups.h"
#include "agent/containers/comm.h"
#include "base/file.h"
#include "base/folder.h"

namespace brazier {
namespace {

std::string ReadProc(int id, absl::string_view name) {
  return ReadFile(absl::StrCat("/proc/", id, "/", name)).value_or("");
}

// The state is at index 1. The name before it, in parentheses, may hold anything.
std::vector<absl::string_view> StatFields(absl::string_view stat) {
  return absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
}

std::optional<absl::Duration> CpuTime(absl::string_view stat) {
  const std::vector<absl::string_view> fields = StatFields(stat);
  int64_t user = 0, system = 0;
  if (fields.size() < 14 || !absl::SimpleAtoi(fields[12], &user) ||
      !absl::SimpleAtoi(fields[13], &system)) {
    return std::nullopt;
  }
  return absl::Seconds(user + system) / sysconf(_SC_CLK_TCK);
}

std::set<int> ProcessesUnder(const std::vector<Cgroup>& tops, const std::vector<Cgroup>& except) {
  std::set<int> pids;
  for (const Cgroup& top : tops) {
    WalkCgroups(top, [&](const Cgroup& cgroup) {
      if (absl::c_any_of(except, [&](const Cgroup& other) { return other.id == cgroup.id; })) {
        return false;
      }
      for (const int pid : CgroupProcesses(cgroup)) pids.insert(pid);
      return true;
    });
  }
  return pids;
}

std::vector<int> ListChildren(int pid) {
  std::vector<int> children;
  for (const int tid : ListThreads(pid)) {
    const std::string list = ReadProc(pid, absl::StrCat("task/", tid, "/children"));
    for (const absl::string_view word : absl::StrSplit(list, ' ')) {
      if (int child = 0; absl::SimpleAtoi(word, &child)) children.push_back(child);
    }
  }
  return children;
}

std::map<int, std::vector<int>> ChildrenByParent() {
  std::map<int, std::vector<int>> children;
  for (const int pid : NumberedEntries("/proc")) {
    const std::string stat = ReadProc(pid, "stat");
    const std::vector<absl::string_view> fields = StatFields(stat);
    if (int parent = 0; fields.size() > 2 && absl::SimpleAtoi(fields[2], &parent)) {
      children[parent].push_back(pid);
    }
  }
  return children;
}

std::set<int> WithDescendants(std::vector<int> pending) {
  // Without CONFIG_PROC_CHILDREN, every process has to be asked for its parent.
  std::optional<std::map<int, std::vector<int>>> table;
  if (access("/proc/thread-self/children", F_OK) != 0) table = ChildrenByParent();
  std::set<int> found;
  while (!pending.empty()) {
    const int pid = pending.back();
    pending.pop_back();
    if (!found.insert(pid).second) continue;
    // The shell that runs us may be the target.
    std::ranges::remove_copy(table ? (*table)[pid] : ListChildren(pid), std::back_inserter(pending),
                             getpid());
  }
  return found;
}

bool IsCalled(int pid, const std::string& comm) {
  if (CommMatches(comm, absl::StripSuffix(ReadProc(pid, "comm"), "\n"))) return true;
  char path[PATH_MAX];
  const ssize_t size = readlink(absl::StrCat("/proc/", pid, "/exe").c_str(), path, sizeof path);
  return size > 0 && CommMatches(comm, BaseName({path, static_cast<size_t>(size)}));
}

// The effective one, which follows the real one.
std::optional<uint32_t> UserOf(int pid) {
  const std::string status = ReadProc(pid, "status");
  const size_t line = status.find("\nUid:\t");
  if (line == status.npos) return std::nullopt;
  const std::vector<absl::string_view> ids =
      absl::StrSplit(absl::string_view(status).substr(line), absl::MaxSplits('\t', 3));
  uint32_t uid = 0;
  return ids.size() > 2 && absl::SimpleAtoi(ids[2], &uid) ? std::optional(uid) : std::nullopt;
}

bool IsDead(const Task& task) { return task.state == 'Z' || task.state == 'X'; }

}  // namespace

std::optional<Task> ReadTask(int tid) {
  Task task{.tid = tid};
  const std::string status = ReadProc(tid, "status");
  for (absl::string_view line : absl::StrSplit(status, '\n')) {
    int* number = absl::StartsWith(line, "Tgid:")      ? &task.pid
                  : absl::StartsWith(line, "Threads:") ? &task.threads
                                                       : nullptr;
    if (number && !absl::SimpleAtoi(line.substr(line.rfind('\t') + 1), number)) return std::nullopt;
    if (absl::ConsumePrefix(&line, "State:\t") && !line.empty()) task.state = line.front();
  }
  if (task.pid == 0) return std::nullopt;
  task.name = std::string(absl::StripSuffix(ReadProc(tid, "comm"), "\n"));
  return task;
}

bool IsProcessAlive(int pid) {
  if (getpgid(pid) < 0 && errno == ESRCH) return false;  // far quicker than /proc
  const std::optional<Task> task = ReadTask(pid);
  return task && (!IsDead(*task) || task->threads > 1);
}

bool IsThreadAlive(int tid) {
  const std::optional<Task> task = ReadTask(tid);
  return task && !IsDead(*task);
}

std::vector<int> ListThreads(int pid) {
  return NumberedEntries(absl::StrCat("/proc/", pid, "/task"));
}

bool CommMatches(const std::string& wanted, absl::string_view name) {
  char start[BZ_COMM_MATCHED + 1] = {};
  name.copy(start, BZ_COMM_MATCHED);
  return bz_comm_matches(wanted.c_str(), start) != 0;
}

std::vector<int> ListProcesses(const Selection& selection) {
  std::optional<std::set<int>> pids;
  const auto narrow = [&pids](std::set<int> allowed) {
    if (pids) std::erase_if(allowed, [&](int pid) { return !pids->contains(pid); });
    pids = std::move(allowed);
  };
  if (!selection.pids.empty()) {
    narrow(selection.inherit ? WithDescendants(selection.pids)
                             : std::set<int>(selection.pids.begin(), selection.pids.end()));
  }
  if (!selection.tids.empty()) {
    std::set<int> owners;
    for (const int tid : selection.tids) {
      if (const std::optional<Task> task = ReadTask(tid)) owners.insert(task->pid);
    }
    narrow(std::move(owners));
  }
  const std::optional<CgroupFilter>& filter = selection.cgroups;
  if (filter && !filter->include_unlisted) narrow(ProcessesUnder(filter->include, filter->exclude));
  if (!pids) {
    const std::vector<int> all = NumberedEntries("/proc");
    pids.emplace(all.begin(), all.end());
  }
  if (filter && filter->include_unlisted) {
    for (const int pid : ProcessesUnder(filter->exclude, filter->include)) pids->erase(pid);
  }
  if (!selection.comm.empty()) {
    std::erase_if(*pids, [&](int pid) { return !IsCalled(pid, selection.comm); });
  }
  if (selection.uid) std::erase_if(*pids, [&](int pid) { return UserOf(pid) != selection.uid; });
  return {pids->begin(), pids->end()};
}

std::optional<absl::Duration> ProcessCpuTime(int pid) { return CpuTime(ReadProc(pid, "stat")); }

std::optional<absl::Duration> ThreadCpuTime(int pid, int tid) {
  return CpuTime(ReadProc(pid, absl::StrCat("task/", tid, "/stat")));
}

int64_t AnonymousMemory(int pid) {
  int64_t size = 0, resident = 0, shared = 0;
  std::istringstream(ReadProc(pid, "statm")) >> size >> resident >> shared;
  return (resident - shared) * getpagesize();
}

ContainerRef ParseProcessCgroups(absl::string_view text) {
  const auto detail = [](const ContainerRef& ref) {
    return 2 * !ref.pod_uid.empty() + !ref.container_id.empty();
  };
  ContainerRef best;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (ContainerRef ref = ParseCgroupPath(line); detail(ref) > detail(best)) best = std::move(ref);
  }
  return best;
}

ContainerRef ContainerOfProcess(int pid) { return ParseProcessCgroups(ReadProc(pid, "cgroup")); }

}  // namespace brazier
