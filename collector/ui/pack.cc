#include "collector/ui/pack.h"

#include <set>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/compress.h"
#include "base/text.h"
#include "profile/attributes.h"
#include "profile/changes.h"
#include "profile/filter.h"
#include "profile/headings.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/normalize.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace {

// Half of the longest string that Chromium can hold.
constexpr size_t kMaxJsonBytes = 256 << 20;

std::string Quoted(absl::string_view text) {
  std::string json = "\"";
  for (const char c : ValidUtf8(text)) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      absl::StrAppendFormat(&json, "\\u%04x", c);
    } else {
      json += c;
    }
  }
  return json + '"';
}

const char* Boolean(bool value) { return value ? "true" : "false"; }

// A JSON array of what `spell` gives for each id below `count`.
template <typename Id, typename Spell>
std::string Array(size_t count, Spell spell) {
  std::string json = "[";
  for (size_t i = 0; i < count; ++i) {
    absl::StrAppend(&json, i == 0 ? "" : ",", spell(static_cast<Id>(i)));
  }
  return json + "]";
}

std::string LabelsJson(const Labels& labels) {
  const auto member = [](std::string* json, const auto& label) {
    absl::StrAppend(json, Quoted(label.first), ":", Quoted(label.second));
  };
  return absl::StrCat("{", absl::StrJoin(labels, ",", member), "}");
}

// Unix nanoseconds do not fit a JavaScript number; microseconds do.
int64_t Micros(int64_t nanos) { return nanos / 1000; }

std::string TablesJson(const Profile& profile) {
  const auto string = [&](StringId id) { return Quoted(profile.string(id)); };
  const OwnCodeRules rules;
  FrameChoice choice(profile, rules);
  const auto frame = [&](FrameId id) {
    const Frame& f = profile.frame(id);
    const std::string longer = NameWithPath(CodeNameOf(profile, id));
    const Function function = {
        .name = longer.empty() ? profile.string(f.name) : absl::string_view(longer),
        .kind = f.kind};
    return absl::StrFormat("[%d,%d,%d,%d,%d,%d,%d,%d,%s]", Index(f.name), Index(f.file),
                           Index(f.module), f.line, static_cast<int>(f.kind), f.flags,
                           function.Fingerprint(), choice.RoleOf(id).part == CodeRole::kOwn,
                           Quoted(longer));
  };
  const auto stack = [&](StackId id) {
    const absl::Span<const FrameId> frames = profile.stack(id);
    return Array<size_t>(frames.size(), [&](size_t i) { return Index(frames[i]); });
  };
  // The page only picks the frames, so the rules are written once.
  const auto choices = [&](StackId id) {
    std::string digits;
    for (const Frames last : choice.Of(profile.stack(id))) digits += "012"[static_cast<int>(last)];
    return Quoted(digits);
  };
  const auto thread = [&](ThreadId id) {
    const Thread& t = profile.thread(id);
    return absl::StrFormat("[%d,%d,%d]", Index(t.name), t.pid, t.tid);
  };
  const auto series = [&](SeriesId id) {
    Series s = profile.series(id);
    s.decimals = DecimalsOf(s.unit);
    return absl::StrFormat(
        R"({"event":%s,"unit":%s,"level":%s,"tally":%s,"period":%d,"labels":%s})", Quoted(s.event),
        Quoted(s.unit), Boolean(IsLevel(s.event)), Boolean(IsTally(s)), s.period,
        LabelsJson(s.labels));
  };
  return absl::StrFormat(
      R"("strings":%s,"frames":%s,"stacks":%s,"choices":%s,"threads":%s,"series":%s)",
      Array<StringId>(profile.string_count(), string), Array<FrameId>(profile.frame_count(), frame),
      Array<StackId>(profile.stack_count(), stack), Array<StackId>(profile.stack_count(), choices),
      Array<ThreadId>(profile.thread_count(), thread),
      Array<SeriesId>(profile.series_count(), series));
}

// Every heading that samples can be grouped under. With the collector's ids for these and for
// frames, a zoom means the same in both.
std::string HeadingsJson(const Profile& profile) {
  std::set<std::string> labels;
  for (uint32_t id = 0; id < profile.series_count(); ++id) {
    for (const auto& [label, value] : profile.series(SeriesId{id}).labels) labels.insert(label);
  }
  std::set<std::string> headings;
  const auto add = [&](const std::string& label, const Sample& sample) {
    const Function heading = {.name = HeadingOf(profile, sample, label), .label = label};
    headings.insert(
        absl::StrFormat("[%s,%s,%d]", Quoted(label), Quoted(heading.name), heading.Fingerprint()));
  };
  for (uint32_t id = 0; id < profile.thread_count(); ++id) add("thread", {.thread = ThreadId{id}});
  for (uint32_t id = 0; id < profile.series_count(); ++id) {
    for (const std::string& label : labels) add(label, {.series = SeriesId{id}});
  }
  return absl::StrCat("[", absl::StrJoin(headings, ","), "]");
}

std::string SamplesJson(const std::vector<Sample>& samples) {
  const auto column = [&](auto field) {
    return Array<size_t>(samples.size(), [&](size_t i) { return field(samples[i]); });
  };
  return absl::StrFormat(R"({"time":%s,"weight":%s,"count":%s,"stack":%s,"thread":%s,"series":%s})",
                         column([](const Sample& s) { return Micros(s.time); }),
                         column([](const Sample& s) { return s.weight; }),
                         column([](const Sample& s) { return s.count; }),
                         column([](const Sample& s) { return Index(s.stack); }),
                         column([](const Sample& s) { return Index(s.thread); }),
                         column([](const Sample& s) { return Index(s.series); }));
}

// Whether any sample had one.
bool DropTraceIds(Profile& profile) {
  std::vector<AttributesId> without;
  bool had = false;
  for (uint32_t id = 0, count = profile.attributes_count(); id < count; ++id) {
    Labels attributes = profile.attributes(AttributesId{id});
    had = !TakeTraceIds(attributes).empty() || had;
    without.push_back(profile.AddAttributes(std::move(attributes)));
  }
  for (Sample& sample : profile.samples) sample.attributes = without[Index(sample.attributes)];
  return had;
}

}  // namespace

absl::StatusOr<std::string> PackForPage(const Profile& profile, absl::string_view name,
                                        absl::string_view view) {
  // The copy also leaves behind the names of whatever was filtered out.
  Profile copy;
  Merge(profile, copy);
  const bool lost_ids = copy.attributes_count() > kMaxPageAttributeSets + 1 && DropTraceIds(copy);
  AttributesToLabels(copy);
  const Extent extent = ExtentOf(copy);
  std::string caveats = NormalizeFile(copy);
  if (lost_ids) AddClause(caveats, "its trace and span ids are too many for a page");
  if (copy.notes.contains(kDamageNote)) AddClause(caveats, copy.notes[kDamageNote]);
  const std::string json = absl::StrFormat(
      R"({"name":%s,"view":%s,"filters":%s,"caveats":%s,"start":%d,"end":%d,"dated":%s,)"
      R"(%s,"headings":%s,"samples":%s})",
      Quoted(name), Quoted(view), Quoted(copy.notes[kFiltersNote]), Quoted(caveats),
      Micros(extent.first), Micros(extent.last), Boolean(extent.dated()), TablesJson(copy),
      HeadingsJson(copy), SamplesJson(copy.samples));
  if (json.size() > kMaxJsonBytes) {
    return absl::ResourceExhaustedError(
        "the profile is too large for a self-contained page; narrow it, or use 'brazier view'");
  }
  return absl::Base64Escape(Gzip(json));
}

}  // namespace brazier
