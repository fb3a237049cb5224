#include "profile/findings/wording.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "profile/dump.h"
#include "profile/findings/evidence.h"

namespace brazier::findings {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Finding::Kind;

constexpr const char* kKinds[] = {"cpu",   "throttled",     "run-queue", "gc",
                                  "lock",  "deadlock",      "network",   "disk",
                                  "stall", "memory-growth", "oom-kill",  "regression"};

struct Check {
  Subject subject;
  const char *what, *why_not;
};

constexpr Check kChecks[] = {
    {Subject::kCpu, "busy cores and stalls", "there are no CPU samples with times and threads"},
    {Subject::kThrottling, "throttling", "there are no waits or readings of a cgroup"},
    {Subject::kGc, "garbage collection", "there are no CPU samples over a known time"},
    {Subject::kWaits, "locks, deadlocks, the disk and waiting for a CPU",
     "there are no off-cpu samples; explain the live target, or run the agent with --off-cpu"},
    {Subject::kReplies, "slow replies from peers",
     "that takes the length of each wait; explain the live target"},
    {Subject::kTasks, "what goroutines and asyncio tasks wait for",
     "that takes dumps; explain the live target"},
    {Subject::kMemory, "memory growth",
     "there are too few readings of memory; explain the live target, or a longer time"},
    {Subject::kBaseline, "regressions",
     "there is no baseline; explain a selector, or give a file with --base"},
};

// Of `record` where `verb` is empty.
std::string Command(const Finding& finding, const std::string& verb, const std::string& rest) {
  const auto label = [&](const char* name) {
    return Quoted(LabelValue(finding.source.labels, name));
  };
  std::vector<std::string> words;
  if (finding.source.labels.contains("pod") && finding.source.labels.contains("namespace")) {
    words = {"kubectl brazier", verb, "-n", label("namespace"), label("pod")};
    if (!label("container").empty()) words.push_back("-c " + label("container"));
  } else {
    const std::string id = label("container_id").substr(0, 12);
    const std::string container = label("container").empty() ? id : label("container");
    words = {"brazier", verb.empty() ? "record" : verb,
             !container.empty() ? "--container " + container
             : finding.pid != 0 ? absl::StrCat("-p ", finding.pid)
                                : "TARGET"};
  }
  words.push_back(rest);
  std::erase(words, "");
  return absl::StrJoin(words, " ");
}

Finding AfterRestart(Finding finding) {
  finding.pid = 0;
  finding.source.labels.erase("container_id");
  return finding;
}

std::string NextStep(const Finding& finding) {
  if (!finding.step.empty()) return finding.step;
  const bool has_line = finding.culprit.own && finding.culprit.line != 0;
  const std::string hot_lines =
      has_line ? Command(finding, "annotate", Quoted(finding.culprit.Function()))
               : Command(finding, "top", "--frames own");
  const std::string waits = Command(finding, "", "-e off-cpu --no-idle -d 15s");
  const std::string dump = Command(finding, "dump", "");
  const auto selector = [](const Finding::Source& source) {
    return Quoted(absl::StrCat(Selector::Of(source.labels).ToString(), "@",
                               source.from / 1'000'000'000, "..", source.until / 1'000'000'000));
  };
  switch (finding.kind) {
    case Kind::kCpu:
      return hot_lines;
    case Kind::kThrottled:
      return "raise the CPU limit, or spend less: " + hot_lines;
    case Kind::kRunQueue:
      return "raise its CPU request, or move it. 'brazier ps' on its node shows who has the CPUs";
    case Kind::kGc:
      return "give it a larger heap, or allocate less: " +
             (has_line ? hot_lines : Command(finding, "", "-e alloc_space"));
    case Kind::kDeadlock:
      return "keep a dump, and then restart it: " + dump;
    case Kind::kLock:
    case Kind::kNetwork:
    case Kind::kDisk:
      return finding.event == kDumpEvent ? dump : waits;
    case Kind::kStall:
      return finding.event == "cpu" ? hot_lines : waits;
    case Kind::kMemoryGrowth:
      return Command(finding, "", "-e retained -d 2m");
    case Kind::kOomKill:
      return finding.source.labels.contains("pod") && !finding.source.capture_id.empty()
                 ? Command(finding, "", "--oom")
                 : "raise the memory limit, or when it runs again: " +
                       Command(AfterRestart(finding), "", "-e resident");
    case Kind::kRegression:
      return absl::StrCat("kubectl brazier diff ", selector(finding.baseline), " ",
                          selector(finding.source));
  }
  return "";
}

std::string WhyNot(const Explanation& explanation, const Check& check) {
  const auto known = explanation.why_not.find(check.subject);
  return known != explanation.why_not.end() ? known->second : check.why_not;
}

std::string Whereabouts(const Finding& finding, bool dated) {
  std::string text = PlaceOf(finding.source.labels);
  if (!finding.other_pods.empty())
    absl::StrAppend(&text, ", and ", finding.other_pods.size(), " more of its workload's pods");
  if (!dated) return text;
  const auto spell = [](const char* format, int64_t time) {
    return absl::FormatTime(format, absl::FromUnixNanos(time), absl::UTCTimeZone());
  };
  return absl::StrCat(text, text.empty() ? "" : ", ", spell("%F %T", finding.source.from), " to ",
                      spell("%T UTC", finding.source.until));
}

Json SourceJson(const Finding::Source& source, bool whole_workload) {
  Json json = {
      {"query",
       Selector::Of(whole_workload ? source.labels : ContainerKey(source.labels)).ToString()},
      {"from", source.from / 1'000'000'000},
      {"until", source.until / 1'000'000'000 + 1}};
  if (!source.capture_id.empty()) json["capture"] = source.capture_id;
  return json;
}

}  // namespace

std::string Quoted(const std::string& word) {
  const bool plain = std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || absl::string_view("_-./:").find(c) != std::string::npos;
  });
  return plain ? word : "'" + absl::StrReplaceAll(word, {{"'", R"('\'')"}}) + "'";
}

std::string PlaceOf(const Labels& labels) {
  std::vector<std::string> parts;
  for (const char* name : {"namespace", labels.contains("pod") ? "pod" : "workload", "container"}) {
    if (labels.contains(name)) parts.push_back(labels.at(name));
  }
  if (!parts.empty()) return absl::StrJoin(parts, "/");
  if (labels.contains("container_id")) return labels.at("container_id").substr(0, 12);
  return LabelValue(labels, labels.contains("service_name") ? "service_name" : "node");
}

std::string ExplanationAsText(const Explanation& explanation, bool dated) {
  std::string text;
  const auto line = [&](absl::string_view start, absl::string_view words) {
    if (!words.empty()) absl::StrAppend(&text, start, Printable(words), "\n");
  };
  int number = 0;
  for (const Finding& finding : explanation.findings) {
    const std::string start = absl::StrCat(++number, ". "), indent(start.size(), ' ');
    line(start, finding.summary);
    line(indent, finding.detail);
    line(indent + "In: ", Whereabouts(finding, dated));
    line(indent + "Next: ", NextStep(finding));
    text += "\n";
  }
  if (number == 0) {
    text = explanation.checked.empty() ? "There is too little evidence to say anything.\n\n"
                                       : "Nothing is wrong in what was checked.\n\n";
  }
  for (const std::string& remark : explanation.remarks) line("Note: ", remark);
  std::vector<std::string> checked;
  for (const Check& check : kChecks) {
    if (explanation.checked.contains(check.subject)) checked.emplace_back(check.what);
  }
  if (!checked.empty()) line("Checked: ", absl::StrJoin(checked, "; ") + ".");
  for (const Check& check : kChecks) {
    if (explanation.checked.contains(check.subject)) continue;
    line("Not checked: ", absl::StrCat(check.what, ": ", WhyNot(explanation, check), "."));
  }
  return text;
}

std::string ExplanationAsJson(const Explanation& explanation) {
  Json json = {{"findings", Json::array()},
               {"checked", Json::array()},
               {"not_checked", Json::array()},
               {"notes", explanation.remarks}};
  for (const Finding& finding : explanation.findings) {
    Json one = {{"kind", kKinds[static_cast<size_t>(finding.kind)]}, {"summary", finding.summary}};
    if (!finding.detail.empty()) one["detail"] = finding.detail;
    if (const Culprit& culprit = finding.culprit; culprit.own) {
      one["function"] = culprit.Function();
      if (!culprit.file.empty()) one["file"] = culprit.file;
      if (culprit.line != 0) one["line"] = culprit.line;
    }
    one["next"] = NextStep(finding);
    one["labels"] = finding.source.labels;
    if (!finding.other_pods.empty()) one["other_pods"] = finding.other_pods;
    const bool compares = !finding.baseline.labels.empty();
    one["proof"] = SourceJson(finding.source, compares);
    one["proof"]["event"] = finding.event;
    if (compares) one["proof"]["base"] = SourceJson(finding.baseline, true);
    json["findings"].push_back(std::move(one));
  }
  for (const Check& check : kChecks) {
    if (explanation.checked.contains(check.subject)) {
      json["checked"].push_back(check.what);
    } else {
      json["not_checked"].push_back({{"what", check.what}, {"why", WhyNot(explanation, check)}});
    }
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace brazier::findings
