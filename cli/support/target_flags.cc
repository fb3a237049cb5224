#include "cli/support/target_flags.h"

#include <pwd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/events/perf_event.h"

namespace brazier {
namespace {

auto IdsInto(std::vector<int>* ids) {
  return [ids](const std::string& list) {
    for (const absl::string_view word : absl::StrSplit(list, ',')) {
      int id = 0;
      if (!absl::SimpleAtoi(word, &id) || id <= 0) {
        return absl::InvalidArgumentError(absl::StrCat("'", word, "' is not an id"));
      }
      ids->push_back(id);
    }
    return absl::OkStatus();
  };
}

// An unset shell variable, or a second use of the flag, must not quietly change what is sampled.
auto NameInto(std::string* name) {
  return [name](const std::string& given) {
    if (given.empty()) return absl::InvalidArgumentError("the value is empty");
    if (!name->empty()) return absl::InvalidArgumentError("it can be given only once");
    *name = given;
    return absl::OkStatus();
  };
}

// A static program cannot load the modules that ask LDAP and the like.
absl::StatusOr<uint32_t> FindUser(const std::string& name) {
  if (uint32_t uid = 0; absl::SimpleAtoi(name, &uid)) return uid;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fopen("/etc/passwd", "re"), fclose);
  while (const passwd* user = file ? fgetpwent(file.get()) : nullptr) {
    if (name == user->pw_name) return user->pw_uid;
  }
  return absl::NotFoundError("/etc/passwd has no user '" + name + "'; give the number");
}

// ParseCpuList trusts the kernel, and passes over what it cannot read.
absl::StatusOr<std::vector<int>> FindCpus(const std::string& list) {
  const std::vector<int> online = OnlineCpus();
  for (const absl::string_view range : absl::StrSplit(list, ',')) {
    int last = 0;
    for (const absl::string_view end : absl::StrSplit(range, absl::MaxSplits('-', 1))) {
      const int first = last;
      if (!absl::SimpleAtoi(end, &last) || last < first || !std::ranges::count(online, last)) {
        return absl::InvalidArgumentError(
            absl::StrCat("'", range, "' is not a CPU that is online, nor a range such as 0-3"));
      }
    }
  }
  return ParseCpuList(list);
}

}  // namespace

void AddUserAndCpuFlags(Flags& flags, Target* target) {
  const auto user = [target](const std::string& name) -> absl::Status {
    ASSIGN_OR_RETURN(target->uid, FindUser(name));
    return absl::OkStatus();
  };
  flags.AddParsed("-u,--uid", "USER", user, "The processes of this user, by name or number");
  const auto cpus = [target](const std::string& list) -> absl::Status {
    ASSIGN_OR_RETURN(target->cpus, FindCpus(list));
    return absl::OkStatus();
  };
  flags.AddJoined("-C,--cpu", "CPU,...", ",", cpus, "Whatever runs on these CPUs, such as 0,2-3");
}

void AddTargetFlags(Flags& flags, Target* target) {
  flags.AddRepeated("-p,--pid", "PID,...", IdsInto(&target->pids),
                    "Processes, with their threads and descendants");
  flags.Add("-i,--no-inherit", &target->no_inherit, "Leave out the descendants of -p or a command");
  flags.AddRepeated("-t,--tid", "TID,...", IdsInto(&target->tids), "Threads");
  flags.AddParsed("--comm", "NAME", NameInto(&target->comm),
                  "Processes of this name, or that run a program of this name");
  flags.AddParsed("--container", "ID|NAME", NameInto(&target->container),
                  "A container, by name or a unique prefix of its id");
  flags.AddParsed("--pod", "POD", NameInto(&target->pod),
                  "A pod of this node, as [NAMESPACE/]NAME[/CONTAINER]");
  flags.AddParsed("--cgroup", "PATH", NameInto(&target->cgroup),
                  "A cgroup subtree, spelt as in /proc/PID/cgroup");
  flags.Add("-a,--all-cpus", &target->all, "The whole machine");
}

}  // namespace brazier
