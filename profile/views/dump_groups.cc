#include "profile/views/dump_groups.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "profile/dump.h"
#include "profile/fold.h"
#include "profile/selector.h"
#include "profile/waits.h"

namespace brazier {
namespace {

using Member = DumpedProcess::Member;

int64_t NumberIn(const Labels& attributes, const char* name, int64_t most) {
  int64_t number = 0;
  return absl::SimpleAtoi(LabelValue(attributes, name), &number)
             ? std::clamp<int64_t>(number, 0, most)
             : 0;
}

// A thread waits for one other at most, so each cycle is found by following owners.
std::vector<std::vector<Member>> FindDeadlocks(std::vector<Member>& members) {
  std::map<int32_t, Member*> by_id;
  for (Member& member : members) {
    if (member.lock_owner != 0) by_id[member.thread.tid] = &member;
  }
  std::vector<std::vector<Member>> cycles;
  while (!by_id.empty()) {
    std::vector<Member*> path;
    int32_t next = by_id.begin()->first;
    while (const auto found = by_id.extract(next))
      next = path.emplace_back(found.mapped())->lock_owner;
    const auto start = std::ranges::find(path, next, [](Member* each) { return each->thread.tid; });
    if (start != path.end()) cycles.emplace_back();
    for (auto each = start; each != path.end(); ++each) {
      (*each)->deadlocked = true;
      cycles.back().push_back(**each);
    }
  }
  return cycles;
}

void Group(const Profile& profile, const std::vector<Member>& members, DumpedProcess& process) {
  std::map<std::tuple<std::string, StackId, std::string>, DumpedProcess::Group> groups;
  for (const Member& member : members) {
    const std::string kind(member.thread.tid != 0 ? "thread" : profile.string(member.thread.name));
    DumpedProcess::Group& group =
        groups[{kind, member.sample->stack, LabelValue(*member.attributes, kTaskReason)}];
    group.stack = member.sample->stack;
    group.kind = kind;
    group.count = SaturatingAdd(group.count, member.sample->count);
    group.members.push_back(member);
  }
  for (auto& [key, group] : groups) process.groups.push_back(std::move(group));
  std::ranges::stable_sort(process.groups, {}, [&](const DumpedProcess::Group& group) {
    return std::tuple(std::ranges::none_of(group.members, &Member::deadlocked),
                      WaitingStack(profile, group.stack).idle(), -group.count);
  });
}

}  // namespace

std::vector<DumpedProcess> GroupDump(const Profile& profile, absl::Span<const Sample> samples) {
  constexpr int64_t kNanosPerMilli = 1'000'000;
  std::map<std::pair<std::string, int32_t>, std::vector<Member>> by_process;  // and by node
  for (const Sample& sample : samples) {
    const Series& series = profile.series(sample.series);
    if (series.event != kDumpEvent) continue;
    const Thread& thread = profile.thread(sample.thread);
    const Labels& attributes = profile.attributes(sample.attributes);
    by_process[{LabelValue(series.labels, "node"), thread.pid}].push_back(
        {&sample, thread, &attributes,
         static_cast<int32_t>(NumberIn(attributes, kLockOwner, INT32_MAX)),
         NumberIn(attributes, kWaitedMillis, INT64_MAX / kNanosPerMilli) * kNanosPerMilli});
  }
  std::vector<DumpedProcess> processes;
  for (auto& [key, members] : by_process) {
    std::ranges::stable_sort(members, {}, [](const Member& each) { return each.thread.tid; });
    DumpedProcess& process = processes.emplace_back();
    process.pid = key.second;
    process.labels = &profile.series(members.back().sample->series).labels;
    process.deadlocks = FindDeadlocks(members);
    Group(profile, members, process);
  }
  return processes;
}

}  // namespace brazier
