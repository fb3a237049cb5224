// The route that gives the selected samples as a file.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "collector/http/call.h"
#include "collector/http/view_memory.h"
#include "collector/query/wide_sums.h"
#include "collector/ui/pack.h"
#include "collector/ui/pages.h"
#include "profile/call_tree.h"
#include "profile/formats/folded.h"
#include "profile/formats/formats.h"
#include "profile/headings.h"
#include "profile/levels.h"
#include "profile/merge.h"
#include "profile/normalize.h"
#include "profile/quality.h"
#include "profile/views/flame.h"
#include "profile/views/flame_layout.h"
#include "profile/waits.h"

namespace brazier {
namespace {

constexpr int64_t kMaxPageSamples = 1'000'000;

// Takes back the times that a file was given in order to be stored.
void ForgetGivenTimes(const CapturePart& file, Profile& profile) {
  // 0 is no time, so times that are no dates start in the second second.
  const int64_t shift =
      file.dated ? 0 : (RoundDown(file.range.from, kSecond) - kSecond) * kNanosPerMilli;
  for (Sample& sample : profile.samples)
    sample.time = file.timed && sample.time != 0 ? sample.time - shift : 0;
  const bool has_length = file.range.until - file.range.from > 2;
  for (int64_t* time : {&profile.start_time, &profile.end_time})
    *time = file.dated || has_length ? std::max<int64_t>(*time - shift, 1) : 0;
}

void Invert(Profile& profile) {
  for (Sample& sample : profile.samples) {
    const absl::Span<const FrameId> stack = profile.stack(sample.stack);
    sample.stack = profile.AddStack(std::vector(stack.rbegin(), stack.rend()));
  }
}

// Puts the groups above each stack, and gives what is left for the writer to put there.
GroupBy AddGroups(Profile& profile, const std::vector<std::string>& group_by) {
  if (group_by == std::vector<std::string>{"thread"}) return {.thread = true};
  if (!group_by.empty()) AddHeadings(profile, group_by);
  return {.thread = false};
}

// What it takes to rearrange the profile and write it, or for a stream, to make what that is
// written from.
size_t BytesToWrite(const Profile& profile, absl::string_view format, bool rearranged) {
  if (format == "perf-script") return TableBytes(profile, 0);
  const size_t text = 4 * TextBytes(profile);
  if (format == "firefox") return TableBytes(profile, 32) + text;  // its tree of calls doubles
  constexpr size_t kBytesPerSeries = 6 << 10;  // a page makes one of each set of attributes
  if (format == "data" || format == "html") {
    return TableBytes(profile, 0) + 6 * profile.bytes() + text +
           (format == "html" ? profile.attributes_count() * kBytesPerSeries : 0);
  }
  // New stacks go in a table that doubles.
  size_t per_step = rearranged ? 2 * sizeof(FrameId) : 0;
  per_step += format == "speedscope" ? 32 : format == "pprof" ? 16 : sizeof(uint32_t);
  return TableBytes(profile, per_step) + text;
}

PieceWriter FoldedWriter(const Profile& profile, const WriteOptions& options, int64_t scale) {
  auto stacks = std::make_shared<FoldedStacks>(
      Fold(profile, {.group_by = options.group_by, .event = options.event}));
  // Text has no unit, and room for any number.
  const bool in_periods = std::ranges::any_of(profile.samples, [&](const Sample& sample) {
    return profile.series(sample.series).period > 0;
  });
  if (scale > 1 && IsWaitEvent(options.event)) scale /= 1000;
  for (; scale > 1 && !in_periods; scale /= 10) --stacks->decimals;
  return [stacks](const PieceSink& sink) { return StreamFolded(*stacks, sink); };
}

absl::StatusOr<PieceWriter> SvgWriter(const Call& call, const Profile& profile,
                                      const WriteOptions& options) {
  const FlameOptions flame = {.title = options.title,
                              .captions = FlameCaptions(profile, options.event),
                              .search = call.request.parameter("search")};
  auto stacks = std::make_shared<FoldedStacks>(Fold(profile, {.group_by = options.group_by,
                                                              .event = options.event,
                                                              .order = StackOrder::kFrames,
                                                              .merge_pools = true}));
  size_t depth = 0;
  for (const FoldedStacks::Line& line : stacks->lines) depth = std::max(depth, line.size);
  const size_t boxes =
      std::min(stacks->frames.size(), depth * static_cast<size_t>(flame.width / flame.min_width));
  RETURN_IF_ERROR(
      KeepMemory(2 * boxes * sizeof(FlameBox) + 128 * stacks->names.size() + TextBytes(profile)));
  return [stacks, flame](const PieceSink& sink) { return StreamFlameSvg(*stacks, flame, sink); };
}

}  // namespace

Answer GetProfile(Call& call) {
  const std::string& asked = call.request.parameter("format");
  const absl::StatusOr<const Format*> format = FormatNamed(asked.empty() ? "pprof" : asked);
  if (!format.ok()) return BadParameter("format", format.status().message());
  const absl::string_view name = (*format)->name;
  ASSIGN_OR_RETURN(Query query, call.SampleQuery());
  // A zoom may be of a graph that shows other frames than the file is to have.
  const Filter written = query.filter;
  Filter zoomed = written;
  if (const absl::Status status = zoomed.Set("frames", call.request.parameter("path_frames"));
      !status.ok())
    return BadParameter("path_frames", status.message());
  query.filter.KeepFrames();
  ASSIGN_OR_RETURN(const bool invert, call.Flag("invert"));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> path, call.Path());
  ASSIGN_OR_RETURN(const std::vector<std::string> headings, call.GroupLabels());
  const std::vector<std::string> group_by =
      call.request.parameter("group_by").empty() ? std::vector<std::string>{"thread"} : headings;

  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  const bool with_ids = (name == "data" || name == "html") &&
                        (std::ranges::any_of(group_by, IsTraceAttribute) ||
                         std::ranges::any_of(query.series.selector.matchers(), IsTraceAttribute,
                                             &Selector::Matcher::name));
  const bool sampled = name == "data" || name == "perf-script" || name == "firefox";
  ASSIGN_OR_RETURN(Profile profile, sampled ? SampledProfile(*reader, query, call.budget, with_ids)
                                            : MergedProfile(*reader, query, group_by, call.budget));
  if (name == "html" && !IsLevel(query.series.event) &&
      QualityOf(profile).samples <= kMaxPageSamples) {
    ASSIGN_OR_RETURN(profile, SampledProfile(*reader, query, call.budget, with_ids));
  }
  std::string subject = call.request.parameter("query");
  if (!query.series.capture_id.empty()) {
    ASSIGN_OR_RETURN(const CombinedCapture capture, call.FindCapture(query.series.capture_id));
    ForgetGivenTimes(capture, profile);
    if (subject.empty())
      subject = capture.origin == CapturePart::Origin::kUpload ? capture.reason : capture.selector;
  }
  call.reader.reset();
  const bool whole_stacks = sampled || name == "html";
  RETURN_IF_ERROR(call.ReserveForView({&profile}, whole_stacks ? 0 : 1, 0));
  RETURN_IF_ERROR(ReserveMemory(BytesToWrite(profile, name, invert || !headings.empty())));
  const int64_t scale = ScaleOf(profile);
  if (scale != 1)
    EditSeries(profile, [&](Series& series) { series.unit = ScaledUnit(series.unit, scale); });

  // So that whoever gets the file knows that it is not the whole profile.
  std::string filters = DescribeFilter(call.request.parameters);
  if (!path.empty())
    AddClause(filters, "zoomed to " + KeepUnder(profile, headings, invert, path, zoomed));
  if (written.drops_frames()) {
    RETURN_IF_ERROR(ReserveMemory(profile.bytes()));
    DropFrames(written, profile);
  }
  if (!filters.empty()) profile.notes[kFiltersNote] = filters;
  if (!call.damaged.empty()) profile.notes[kDamageNote] = call.DescribeDamage();

  WriteOptions options = {.event = query.series.event};
  options.title = absl::StrCat(query.series.event, " ", subject.empty() ? "{}" : subject);
  if (name == "svg" && invert) Invert(profile);
  // The others have their own place for labels and threads.
  if (!whole_stacks && name != "pprof") options.group_by = AddGroups(profile, group_by);

  // Formats that repeat names are streamed. The others are about as large as the profile.
  ServerResponse response = {200, (*format)->content_type};
  if (name == "folded") {
    response.stream = FoldedWriter(profile, options, scale);
  } else if (name == "svg") {
    ASSIGN_OR_RETURN(response.stream, SvgWriter(call, profile, options));
  } else if (name == "perf-script" || name == "firefox") {
    response.stream = [kept = std::make_shared<Profile>(std::move(profile)), options,
                       write = (*format)->write](const PieceSink& sink) {
      return write(*kept, options, sink);
    };
  } else if (name == "html") {
    ASSIGN_OR_RETURN(const std::string packed,
                     PackForPage(profile, options.title, call.request.parameter("view")));
    response.body = PageWithProfiles({&packed, 1});
  } else {
    ASSIGN_OR_RETURN(response.body, WriteProfile(profile, name, options));
  }
  return response;
}

}  // namespace brazier
