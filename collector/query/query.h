// The one query layer, under every route and on every engine. Answers equal a plain sum over the
// samples, or for snapshots their mean (means.h); none is estimated.
#pragma once

#include <string>
#include <vector>

#include "collector/store/store.h"
#include "profile/filter.h"

namespace brazier {

struct Query {
  SeriesFilter series;  // its range is also the samples', and its selector may name attributes
  TimeRange subsecond = {0, kSecond};
  Filter filter;
  int64_t least_scale = 1;             // see ScaleOf
  std::vector<int32_t> tids;           // sorted; if there are any, only these threads
  Millis earliest = 0;                 // no wait began before this, which is its capture's start
  std::vector<std::string> call_site;  // only the stacks that start with these functions
};

// One sample for each stack, set of the `group_by` labels or attributes and, if "thread" is among
// them, thread name. Series keep those labels alone. Samples have no time.
absl::StatusOr<Profile> MergedProfile(Reader& reader, Query query,
                                      const std::vector<std::string>& group_by,
                                      const Budget& budget);

// What a weight of 1 in such a profile stands for. It is 1 unless their sum would not fit 63 bits
// (wide_sums.h). Periods are scaled too, and units are not.
int64_t ScaleOf(const Profile& profile);

// Every sample in order of time, with its thread, labels and attributes. Trace and span ids take
// ten times the memory of the rest, so they come only `with_ids`.
absl::StatusOr<Profile> SampledProfile(Reader& reader, Query query, const Budget& budget,
                                       bool with_ids = false);

struct Timeline {
  struct Line {
    Labels labels;
    bool other = false;  // the sum of the lines beyond the limit
    int64_t total = 0;
    std::vector<int64_t> weights;  // by step
  };

  TimeRange range;  // the query's, widened to whole steps
  Millis step = 0;
  std::string unit;
  int64_t scale = 1;        // what a weight of 1 stands for
  std::vector<Line> lines;  // heaviest first
};

// A `step` of 0 picks one that gives at most 300 points and suits the roll-ups.
absl::StatusOr<Timeline> TimelineOf(Reader& reader, Query query,
                                    const std::vector<std::string>& group_by, Millis step,
                                    size_t limit, const Budget& budget);

struct HeatMap {
  static constexpr Millis kRow = 20;

  TimeRange range;              // the query's, widened to whole seconds
  std::vector<int64_t> counts;  // one for each kRow of the range; of waits, the threads that waited
};

absl::StatusOr<HeatMap> HeatMapOf(Reader& reader, Query query, const Budget& budget);

// Sorted, and without the empty value. They include RecentAttributes, and take no account of the
// selector's matchers of attributes.
absl::StatusOr<std::vector<std::string>> LabelNames(Reader& reader, SeriesFilter filter);
absl::StatusOr<std::vector<std::string>> LabelValues(Reader& reader, SeriesFilter filter,
                                                     const std::string& name);

// How much of the range lies in that part of each second. The second gives at least 1.
Millis MillisWithin(TimeRange range, TimeRange subsecond);
Millis SelectedTime(TimeRange range, TimeRange subsecond);

// The unit of a profile from this layer, whose series all share one.
std::string UnitOf(const Profile& profile, const std::string& event);

}  // namespace brazier
