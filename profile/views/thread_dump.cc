#include "profile/views/thread_dump.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/attributes.h"
#include "profile/dump.h"
#include "profile/fold.h"
#include "profile/selector.h"
#include "profile/trace_ids.h"
#include "profile/views/dump_groups.h"
#include "profile/views/wait_summary.h"
#include "profile/waits.h"

namespace brazier {
namespace {

using Group = DumpedProcess::Group;
using Member = DumpedProcess::Member;
using Json = nlohmann::json;

constexpr size_t kShownMembers = 8;

// What the dump lacks.
std::vector<std::string> Caveats(const Profile& profile) {
  std::vector<std::string> caveats;
  for (const auto& [name, note] : profile.notes) {
    if (absl::StartsWith(note, "not ")) caveats.push_back(absl::StrCat(name, ": ", note));
  }
  for (const auto& [reason, count] : profile.drops)
    caveats.push_back(absl::StrCat("left out: ", FormatCount(count), ", ", reason));
  return caveats;
}

std::string Counted(int64_t count, const std::string& kind) {
  const char* plural = absl::EndsWith(kind, "s") ? "es" : "s";
  return absl::StrCat(FormatCount(count), " ", kind, count == 1 ? "" : plural);
}

std::string NameOf(const Profile& profile, const Thread& thread) {
  return absl::StrCat(profile.string(thread.name), " (", thread.tid, ")");
}

// "sleeping on lock for 2s to 4.1s"
std::string StateOf(const Profile& profile, const Group& group) {
  const WaitingStack stack(profile, group.stack);
  std::string text(Unbracketed(stack.state));
  if (!stack.reason.empty())
    absl::StrAppend(&text, stack.idle() ? ", " : " ",
                    stack.idle() ? "idle" : Unbracketed(stack.reason));
  const std::string& own = LabelValue(*group.members.front().attributes, kTaskReason);
  if (!own.empty()) absl::StrAppend(&text, " [", own, "]");
  const auto [least, most] = std::ranges::minmax(group.members, {}, &Member::waited);
  if (most.waited == 0) return text;
  if (group.kind != "thread")
    return absl::StrCat(text, ", the longest for at least ", FormatLength(most.waited));
  const std::string from = FormatLength(least.waited), until = FormatLength(most.waited);
  return absl::StrCat(text, " for ", from == until ? "" : from + " to ", until);
}

std::string MembersOf(const Profile& profile, const Group& group) {
  std::vector<std::string> names;
  for (const Member& member : absl::MakeSpan(group.members).subspan(0, kShownMembers)) {
    names.push_back(member.thread.tid != 0 ? NameOf(profile, member.thread)
                                           : LabelValue(*member.attributes, kTaskNames));
  }
  return absl::StrJoin(names, ", ") + (std::cmp_greater(group.count, kShownMembers) ? ", ..." : "");
}

std::string FrameLine(const Profile& profile, const Frame& frame) {
  const absl::string_view file = profile.string(frame.file);
  const std::string name = FoldedName(profile, frame);
  if (file.empty()) return name;
  return absl::StrCat(name, "  ", file, frame.line != 0 ? absl::StrCat(":", frame.line) : "");
}

class Text {
 public:
  explicit Text(const Profile& profile) : profile_(profile) {}

  void Line(const auto&... parts) {
    absl::StrAppend(&text_, Printable(absl::StrCat(parts...)), "\n");
  }

  void Add(const DumpedProcess& process) {
    std::map<std::string, int64_t, std::greater<>> counts;
    threads_.clear();
    for (const Group& group : process.groups) {
      counts[group.kind] = SaturatingAdd(counts[group.kind], group.count);
      for (const Member& member : group.members) threads_[member.thread.tid] = member.thread;
    }
    std::string heading =
        absl::StrCat("Process ", process.pid, ", ", LabelValue(*process.labels, "process"));
    for (const char* label : {"pod", "container"}) {
      if (process.labels->contains(label))
        absl::StrAppend(&heading, ", ", label, " ", process.labels->at(label));
    }
    Line(heading, ": ", absl::StrJoin(counts, ", ", [](std::string* out, const auto& count) {
           *out += Counted(count.second, count.first);
         }));
    for (const std::vector<Member>& cycle : process.deadlocks) {
      Line();
      Line("Deadlock:");
      for (const Member& member : cycle)
        Line("  ", NameOf(profile_, member.thread), " ", Awaited(member));
    }
    for (const Group& group : process.groups) Add(group);
    Line();
  }

  std::string Take() { return std::move(text_); }

 private:
  std::string Awaited(const Member& member) {
    const Labels& attributes = *member.attributes;
    if (member.lock_owner != 0) {
      const auto owner = threads_.find(member.lock_owner);
      return absl::StrCat("waits for ", LabelValue(attributes, kLockName), ", held by ",
                          owner != threads_.end() ? NameOf(profile_, owner->second)
                                                  : absl::StrCat(member.lock_owner));
    }
    const std::string& called = LabelValue(attributes, kPeerName);
    if (!attributes.contains(kPeer)) return "";
    return absl::StrCat("peer ", attributes.at(kPeer), called.empty() ? "" : ", ", called);
  }

  void AddRequests(const Group& group) {
    std::map<std::string, int64_t> requests;
    for (const Member& member : group.members) {
      std::string words = LabelValue(*member.attributes, kEndpoint);
      const std::string& trace = LabelValue(*member.attributes, kTraceId);
      if (!trace.empty()) absl::StrAppend(&words, words.empty() ? "" : ", ", "trace ", trace);
      if (!words.empty()) requests[words] = SaturatingAdd(requests[words], member.sample->count);
    }
    size_t shown = 0;
    for (const auto& [words, count] : requests) {
      if (++shown > kShownMembers)
        return Line("  and for ", requests.size() - kShownMembers, " more");
      Line("  ", count == group.count ? "" : FormatCount(count) + " ", "for ", words);
    }
  }

  void Add(const Group& group) {
    Line();
    Line(Counted(group.count, group.kind), ", ", StateOf(profile_, group), ": ",
         MembersOf(profile_, group));
    std::set<std::string> awaited;
    for (const Member& member : group.members) {
      const std::string words = Awaited(member);
      if (!words.empty() && awaited.size() < kShownMembers && awaited.insert(words).second)
        Line("  ", words);
    }
    AddRequests(group);
    // The kernel's frames add little to a reason.
    const WaitingStack stack(profile_, group.stack);
    for (auto id = stack.code.rbegin(); id != stack.code.rend(); ++id) {
      const Frame& frame = profile_.frame(*id);
      if (frame.kind != FrameKind::kKernel || stack.reason.empty())
        Line("    ", FrameLine(profile_, frame));
    }
  }

  const Profile& profile_;
  std::map<int32_t, Thread> threads_;
  std::string text_;
};

Json MemberJson(const Profile& profile, const Member& member) {
  Json json = Json::object();
  if (member.thread.tid != 0)
    json = {{"tid", member.thread.tid}, {"name", std::string(profile.string(member.thread.name))}};
  if (member.waited != 0) json["seconds"] = static_cast<double>(member.waited) / 1e9;
  if (member.lock_owner != 0) json["lock_owner"] = member.lock_owner;
  for (const auto& [key, attribute] : {std::pair<const char*, const char*>("lock", kLockName),
                                       {"peer", kPeer},
                                       {"peer_name", kPeerName},
                                       {"name", kTaskNames},
                                       {kEndpoint, kEndpoint},
                                       {kTraceId, kTraceId},
                                       {kSpanId, kSpanId}}) {
    if (member.attributes->contains(attribute)) json[key] = member.attributes->at(attribute);
  }
  return json;
}

Json MembersJson(const Profile& profile, const std::vector<Member>& members) {
  Json json = Json::array();
  for (const Member& member : members) json.push_back(MemberJson(profile, member));
  return json;
}

Json GroupJson(const Profile& profile, const Group& group) {
  const WaitingStack stack(profile, group.stack);
  Json json = {{"kind", group.kind},
               {"count", group.count},
               {"state", std::string(Unbracketed(stack.state))},
               {"reason", std::string(Unbracketed(stack.reason))},
               {"runtime_reason", LabelValue(*group.members.front().attributes, kTaskReason)},
               {"members", MembersJson(profile, group.members)},
               {"frames", Json::array()}};
  for (auto id = stack.code.rbegin(); id != stack.code.rend(); ++id) {
    const Frame& frame = profile.frame(*id);
    Json& entry =
        json["frames"].emplace_back(Json{{"name", std::string(profile.string(frame.name))},
                                         {"kind", std::string(NamesOf(frame.kind).id)}});
    if (frame.file != StringId{}) entry["file"] = std::string(profile.string(frame.file));
    if (frame.line != 0) entry["line"] = frame.line;
  }
  return json;
}

}  // namespace

std::string DumpAsText(const Profile& profile) {
  Text text(profile);
  for (const DumpedProcess& process : GroupDump(profile, profile.samples)) text.Add(process);
  for (const std::string& caveat : Caveats(profile)) text.Line("Note: ", caveat);
  return text.Take();
}

std::string DumpAsJson(const Profile& profile) {
  Json json = {{"processes", Json::array()}, {"notes", Caveats(profile)}};
  for (const DumpedProcess& process : GroupDump(profile, profile.samples)) {
    Json& entry = json["processes"].emplace_back(Json{{"pid", process.pid},
                                                      {"labels", *process.labels},
                                                      {"deadlocks", Json::array()},
                                                      {"groups", Json::array()}});
    for (const auto& cycle : process.deadlocks)
      entry["deadlocks"].push_back(MembersJson(profile, cycle));
    for (const Group& group : process.groups) entry["groups"].push_back(GroupJson(profile, group));
  }
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace brazier
