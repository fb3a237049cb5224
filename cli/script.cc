#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/support/recording_input.h"
#include "profile/formats/perf/perf_script.h"
#include "profile/sums.h"

namespace brazier {
namespace {

constexpr std::pair<absl::string_view, bool ScriptLayout::*> kFields[] = {
    {"comm", &ScriptLayout::comm},     {"pid", &ScriptLayout::pid},
    {"tid", &ScriptLayout::tid},       {"time", &ScriptLayout::time},
    {"period", &ScriptLayout::period}, {"event", &ScriptLayout::event},
    {"ip", &ScriptLayout::ip},         {"sym", &ScriptLayout::sym},
    {"dso", &ScriptLayout::dso},       {"srcline", &ScriptLayout::srcline}};

// As in perf, a list replaces the default, unless its fields start with + or -.
absl::Status ParseFields(absl::string_view text, ScriptLayout& layout) {
  bool replaced = false;
  for (absl::string_view name : absl::StrSplit(text, ',')) {
    const bool removes = absl::ConsumePrefix(&name, "-");
    if (!removes && !absl::ConsumePrefix(&name, "+") && !std::exchange(replaced, true)) {
      for (const auto& field : kFields) layout.*field.second = false;
    }
    const auto* field = std::ranges::find(kFields, name, [](auto& each) { return each.first; });
    if (field != std::end(kFields)) {
      layout.*field->second = !removes;
    } else if (name != "cpu" && name != "symoff" && name != "trace") {  // which recipes ask for
      return absl::InvalidArgumentError(absl::StrCat(
          "samples have no '", name, "'; the fields are comm, pid, tid, time, period, ",
          "event, ip, sym, dso and srcline"));
    } else if (!removes) {
      LogWarning("samples have no '%s', so that field is left out", name);
    }
  }
  return absl::OkStatus();
}

std::string Header(const Profile& profile) {
  std::string text = "# ========\n";
  const auto add = [&](absl::string_view name, absl::string_view value) {
    absl::StrAppend(&text, "# ", Printable(name), " : ", Printable(value), "\n");
  };
  add("events", absl::StrJoin(Events(profile), ", "));
  if (profile.start_time > 0) {
    add("start", FormatDecimal(profile.start_time, 9));
    add("end", FormatDecimal(profile.end_time, 9));
  }
  for (const auto& [reason, count] : profile.drops) add("lost, " + reason, absl::StrCat(count));
  for (const auto& [name, note] : profile.notes) add(name, note);
  return text + "# ========\n#\n";
}

absl::Status PrintScript(RecordingInput& input, const ScriptLayout& layout, bool header) {
  ASSIGN_OR_RETURN(Profile profile, input.Read());
  if (!input.inputs.event.empty()) {
    RETURN_IF_ERROR(input.inputs.CheckEvent(profile));
    KeepEvent(profile, input.inputs.event);
  }
  if (header) RETURN_IF_ERROR(Print(Header(profile)));
  const size_t dropped = std::erase_if(
      profile.samples, [&](const Sample& sample) { return !input.choice.Takes(profile, sample); });
  if (dropped > 0 && profile.samples.empty()) LogWarning("no sample passes the filters");
  return StreamPerfScript(profile, Print, layout);
}

}  // namespace

int RunScript(const Arguments& arguments) {
  Flags flags("script",
              "Prints each sample with its stack, as perf script does. Reads any profile.");
  RecordingInput input(flags);
  ScriptLayout layout = {.pid = false};
  bool header = false, flat = false, with_inlined = false, no_inlined = false;
  flags.AddJoined(
      "-F,--fields", "FIELD,...", ",",
      [&](const std::string& text) { return ParseFields(text, layout); },
      "Any of comm,pid,tid,time,period,event,ip,sym,dso,srcline; +pid adds one to the default");
  flags.Add("--header", &header, "Start with the events, times, losses and notes");
  flags.Add("--ns", &layout.nanoseconds, "Give times to the nanosecond");
  flags.Add("-G,--hide-call-graph", &flat, "Print one line a sample, with its own function");
  flags.Add("--max-stack", "N", &layout.max_stack, "Print the innermost N frames");
  flags.Add("--inline", &with_inlined, "Print inlined calls, which is the default");
  flags.Add("--no-inline", &no_inlined, "Leave them out");
  flags.Footer(
      "  brazier record -F 99 -g -p 4242 -- sleep 30\n"
      "  brazier script | brazier fold | brazier flame > out.svg");
  if (const auto status = flags.Parse(arguments)) return *status;
  if (flags.Given("--max-stack") && layout.max_stack < 1)
    return UsageError("--max-stack is at least 1");
  layout.call_graph = !flat;
  layout.inlined = !no_inlined;
  return Finish(PrintScript(input, layout, header));
}

}  // namespace brazier
