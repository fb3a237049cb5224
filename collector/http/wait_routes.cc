// The routes that are about threads and what they wait for.
#include <cmath>
#include <map>

#include "collector/http/call.h"
#include "collector/http/json.h"
#include "profile/dump.h"
#include "profile/fold.h"
#include "profile/merge.h"
#include "profile/views/thread_dump.h"
#include "profile/views/thread_rows.h"
#include "profile/waits.h"

namespace brazier {
namespace {

constexpr size_t kBytesPerRun = 64;  // here, and then as JSON

}  // namespace

Answer GetWaits(Call& call) {
  ASSIGN_OR_RETURN(Query query, call.SampleQuery());
  query.filter.no_idle = false;
  query.filter.KeepFrames();
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const Profile profile, MergedProfile(*reader, query, {}, call.budget));
  std::map<std::string, double> seconds;
  for (const Sample& sample : profile.samples) {
    seconds[std::string(Unbracketed(WaitingStack(profile, sample.stack).kind()))] +=
        static_cast<double>(sample.weight) * static_cast<double>(ScaleOf(profile)) / 1e9;
  }
  // Other tools' stacks do not say whether they ran.
  if (seconds.size() == 1) seconds.erase(std::string(Unbracketed(kRunning)));
  return JsonResponse({{"seconds", seconds}});
}

Answer GetThreads(Call& call) {
  ASSIGN_OR_RETURN(Query query, call.SampleQuery());
  if (query.series.event != "cpu" && !IsWaitEvent(query.series.event))
    return BadParameter("event", "threads are shown for cpu, off-cpu and wall");
  ASSIGN_OR_RETURN(const int64_t columns, call.Number("columns", 1000, 4000));
  ASSIGN_OR_RETURN(const int64_t limit, call.Number("limit", 2000, 10'000));
  const TimeRange range = query.series.range;
  ThreadRowOptions options = {range.from * kNanosPerMilli, range.until * kNanosPerMilli,
                              static_cast<size_t>(columns), static_cast<size_t>(limit),
                              std::exchange(query.filter.no_idle, false)};
  query.filter.KeepFrames();
  query.subsecond = {0, kSecond};
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  call.budget.max_bytes /= 2;
  ASSIGN_OR_RETURN(Profile profile, SampledProfile(*reader, query, call.budget));
  if (query.series.event == "off-cpu") {
    query.series.event = "cpu";
    ASSIGN_OR_RETURN(const Profile running, SampledProfile(*reader, query, call.budget));
    options.gaps_run =
        running.samples.empty() && !query.series.capture_id.empty() && !query.filter.drops_stacks();
    RETURN_IF_ERROR(ReserveMemory(2 * (profile.bytes() + running.bytes())));
    Merge(running, profile);
  }
  // A stored time is the start of the millisecond in which the sample ended.
  for (Sample& sample : profile.samples) sample.time += kNanosPerMilli;
  RETURN_IF_ERROR(ReserveMemory(
      profile.samples.size() * sizeof(Sample*) + profile.thread_count() * size_t{1024} +
      std::min<size_t>(2 * profile.samples.size(), columns * limit) * kBytesPerRun));

  const ThreadRows rows = RowsOf(profile, options);
  Json json = {{"from", Seconds(range.from)}, {"until", Seconds(range.until)},
               {"columns", columns},          {"kinds", rows.kinds},
               {"idle", rows.idle},           {"more", rows.more},
               {"threads", Json::array()}};
  for (const ThreadRows::Row& row : rows.rows) {
    std::vector<double> seconds;
    for (const int64_t weight : row.weights)
      seconds.push_back(std::round(static_cast<double>(weight) / 1e3) / 1e6);
    json["threads"].push_back({{"labels", row.labels},
                               {"pid", row.pid},
                               {"tid", row.tid},
                               {"name", row.name},
                               {"runs", row.runs},
                               {"seconds", seconds}});
  }
  return JsonResponse(json);
}

Answer GetDump(Call& call) {
  ASSIGN_OR_RETURN(Query query, call.SampleQuery());
  ASSIGN_OR_RETURN(const std::string format, call.Choice("format", {"json", "text"}));
  if (query.series.capture_id.empty() || query.series.event != kDumpEvent)
    return BadParameter("capture", "give a capture of the event dump");
  ASSIGN_OR_RETURN(Reader * reader, call.Read());
  ASSIGN_OR_RETURN(const Profile profile, SampledProfile(*reader, query, call.budget));
  size_t bytes = 0;
  std::vector<bool> counted(profile.stack_count());
  for (const Sample& sample : profile.samples) {
    bytes += 2048;
    // Tasks may share a stack and differ in their reason.
    if (counted[Index(sample.stack)] && profile.thread(sample.thread).tid != 0) continue;
    counted[Index(sample.stack)] = true;
    for (const FrameId id : profile.stack(sample.stack)) {
      const Frame& frame = profile.frame(id);
      bytes += 512 + 8 * (profile.string(frame.name).size() + profile.string(frame.file).size());
    }
  }
  RETURN_IF_ERROR(ReserveMemory(bytes));
  if (format == "json") return ServerResponse{200, "application/json", DumpAsJson(profile)};
  return JsonResponse({{"text", DumpAsText(profile)}});
}

}  // namespace brazier
