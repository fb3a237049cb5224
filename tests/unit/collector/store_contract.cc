// What every engine behind collector/store/store.h must do.
#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "collector/store/clickhouse/clickhouse_store.h"
#include "collector/store/sqlite/sqlite_store.h"
#include "tests/unit/collector/store_rig.h"

namespace brazier {
namespace {

using Counts = std::map<std::string, int64_t>;

class StoreContract : public testing::TestWithParam<Engine> {};

INSTANTIATE_TEST_SUITE_P(Sqlite, StoreContract, testing::Values(Engine(OpenSqliteStore)));

// tests/e2e/test_clickhouse.py starts the servers, and names them here.
std::vector<Engine> ClickHouseEngines() {
  const char* servers = getenv("BRAZIER_TEST_CLICKHOUSE");
  if (servers == nullptr) return {};
  return {[servers](const std::string& folder, const StoreOptions& options) {
    ClickHouseOptions clickhouse = {.insert_interval = absl::ZeroDuration()};
    for (const absl::string_view server : absl::StrSplit(servers, ',')) {
      clickhouse.urls.push_back(absl::StrCat(server, "/test_", folder.substr(folder.size() - 6)));
    }
    return OpenClickHouseStore(clickhouse, options);
  }};
}

INSTANTIATE_TEST_SUITE_P(ClickHouse, StoreContract, testing::ValuesIn(ClickHouseEngines()));

TEST_P(StoreContract, KeepsEveryFieldOfAFrameAndASample) {
  StoreRig rig(GetParam());
  const std::string odd("a'\"\\\0\xff;--", 9);
  const Series series = {"off-cpu", "nanoseconds", 0, 0, "", {{"pod", odd}}};
  {
    const auto write = rig.store->Write(rig.now).value();
    const Key frame =
        write->AddFrame({odd, "f.cc", "/app", "ab12", 7, 5, FrameKind::kJava, 3}).value();
    const StoredSample sample = {kMidnight - 1,
                                 write->AddStack({frame, frame}).value(),
                                 rig.StackKey(*write, "worker"),
                                 12,
                                 -34,
                                 {3, int64_t{1} << 50}};
    ASSERT_OK(write->AddBatch({}, {{write->AddSeries(series).value(), {sample}}}).status());
    ASSERT_OK(write->Commit());
  }
  rig.Pass(2 * kDay);
  rig.Reopen();
  ASSERT_OK_AND_ASSIGN(Profile profile,
                       SampledProfile(*rig.Read(), {{Selector::Of(series.labels)}}, rig.budget));
  const FrameId frame = profile.AddFrame({profile.AddString(odd), profile.AddString("f.cc"),
                                          profile.AddString("/app"), profile.AddString("ab12"), 0,
                                          7, 5, FrameKind::kJava, 3});
  const Sample expected = {(kMidnight - 1) * kNanosPerMilli,
                           int64_t{1} << 50,
                           3,
                           profile.AddStack({frame, frame}),
                           profile.AddThread({12, -34, profile.AddString("worker")}),
                           profile.AddSeries(series)};
  EXPECT_EQ(profile.samples, std::vector{expected});
}

// Seeded samples of two pods over three hours. A third have no ids, and some only a span's.
std::vector<RawSample> TracedSamples() {
  std::mt19937_64 random(1);
  std::vector<RawSample> samples;
  for (int i = 0; i < 600; ++i) {
    const uint64_t trace = random() % 6;
    RawSample& sample = samples.emplace_back(
        RawSample{kMidnight - 1 - static_cast<Millis>(random() % 3 * kHour + random() % 90'000),
                  absl::StrCat("f", random() % 4),
                  {{"pod", random() % 2 != 0 ? "a" : "b"}},
                  random() % 2 != 0 ? "main" : ""});
    // Two traces differ only in their high half.
    if (random() % 3 != 0) sample.ids = {trace << 60, trace / 2, 1 + random() % 5};
  }
  return samples;
}

TEST_P(StoreContract, SelectsAndGroupsByTraceAndSpanAtEveryAge) {
  StoreRig rig(GetParam());
  const std::vector<RawSample> samples = TracedSamples();
  const std::string trace = TraceIds{uint64_t{2} << 60, 1}.TraceText();
  const auto check = [&](const std::string& text, const std::vector<std::string>& group_by) {
    const Selector selector = Selector::Parse(text).value();
    const auto name = [&](const Labels& labels, std::string stack) {
      for (const std::string& key : group_by) absl::StrAppend(&stack, " ", LabelValue(labels, key));
      return stack;
    };
    Counts expected, found;
    for (const RawSample& sample : samples) {
      Labels labels = sample.labels;
      PutTraceIds(sample.ids, labels);
      if (selector.Matches(labels)) ++expected[name(labels, sample.stack)];
    }
    ASSERT_OK_AND_ASSIGN(const Profile profile,
                         MergedProfile(*rig.Read(), {{selector}}, group_by, rig.budget));
    for (const Sample& sample : profile.samples) {
      found[name(profile.series(sample.series).labels, rig.Folded(profile, sample.stack))] +=
          sample.count;
    }
    EXPECT_EQ(found, expected) << text;
    EXPECT_FALSE(expected.empty()) << text;
  };
  for (int repeat = 0; repeat < 2; ++repeat) {
    rig.Write({samples.begin(), samples.begin() + 300}, {"agent", 1});
    if (repeat == 0) rig.Pass(kMinute);  // so that the next joins minutes that are stored
  }
  rig.Write({samples.begin() + 300, samples.end()}, {"agent", 2});
  for (const Millis pause : {Millis{0}, 2 * kDay}) {
    rig.Pass(pause);
    rig.Reopen();
    check("{}", {kTraceId, kSpanId});
    check(absl::StrCat("{trace_id='", trace, "'}"), {kSpanId, "pod"});
    check(absl::StrCat("{trace_id!='", trace, "',pod='a'}"), {});
    check("{span_id=~'0000000000000002|0000000000000005'}", {kTraceId});
    check("{trace_id=~'4.*',span_id!=''}", {});
    check("{trace_id=''}", {kSpanId});
  }
  EXPECT_EQ(rig.Counts({Selector::Of({{kTraceId, std::string(32, 'f')}})}), Counts());
  EXPECT_EQ(rig.Counts({Selector::Of({{kTraceId, "no id"}})}), Counts());
  EXPECT_EQ(LabelNames(*rig.Read(), {}).value(),
            (std::vector<std::string>{"pod", kSpanId, kTraceId}));
  EXPECT_EQ(LabelValues(*rig.Read(), {}, kSpanId).value().size(), 5);
}

TEST_P(StoreContract, GivesEachSampleItsOwnIdsOnlyIfAsked) {
  StoreRig rig(GetParam());
  const std::vector<RawSample> samples = TracedSamples();
  rig.Write(samples);
  std::multiset<std::tuple<Millis, std::string, std::string, TraceIds>> expected, found;
  for (const RawSample& sample : samples)
    expected.emplace(sample.time, sample.stack, sample.thread, sample.ids);
  ASSERT_OK_AND_ASSIGN(const Profile profile, SampledProfile(*rig.Read(), {}, rig.budget, true));
  for (const Sample& sample : profile.samples) {
    Labels attributes = profile.attributes(sample.attributes);
    found.emplace(sample.time / kNanosPerMilli, rig.Folded(profile, sample.stack),
                  profile.string(profile.thread(sample.thread).name), TakeTraceIds(attributes));
  }
  EXPECT_EQ(found, expected);
  EXPECT_EQ(SampledProfile(*rig.Read(), {}, rig.budget).value().attributes_count(), 1);
  // No sum is split by them.
  EXPECT_EQ(MergedProfile(*rig.Read(), {}, {"thread"}, rig.budget).value().samples.size(), 8);
}

TEST_P(StoreContract, ALabelThatIsNamedLikeAnIdComesFirst) {
  StoreRig rig(GetParam());
  const TraceIds ids = {1, 2, 3};
  rig.Write({{kMidnight, "labelled", {{kTraceId, ids.TraceText()}}},
             {.time = kMidnight, .stack = "other", .labels = {{kTraceId, "t-7"}}, .ids = ids},
             {.time = kMidnight, .stack = "traced", .ids = ids},
             {kMidnight, "plain"}});
  EXPECT_EQ(rig.Counts({Selector::Of({{kTraceId, ids.TraceText()}})}),
            (Counts{{"labelled", 1}, {"traced", 1}}));
  EXPECT_EQ(rig.Counts({Selector::Of({{kTraceId, "t-7"}})}), (Counts{{"other", 1}}));
}

TEST_P(StoreContract, CountsABatchOnce) {
  StoreRig rig(GetParam());
  const std::vector<RawSample> first = {
      {kMidnight - 5, "a"}, {kMidnight - 5, "a"}, {kMidnight + 5, "a"}};
  for (const Millis pause : {Millis{0}, kMinute, 2 * kDay}) {
    rig.Write(first, {"agent", 1});
    rig.Write(first, {"agent", 1});
    rig.Write({{kMidnight, "b"}}, {"agent", 2});
    rig.Write({{kMidnight, "b"}}, {"other", 1});
    rig.Write({{kMidnight, "unnamed"}});
    rig.Pass(pause);
    rig.Reopen();
  }
  EXPECT_EQ(rig.Counts(), (Counts{{"a", 3}, {"b", 2}, {"unnamed", 3}}));
}

TEST_P(StoreContract, AnAbandonedTransactionLeavesNothing) {
  StoreRig rig(GetParam());
  ASSERT_OK(rig.Add(*rig.store->Write(rig.now).value(), {{kMidnight, "lost;x", {{"gone", "1"}}}},
                    {"agent", 1}));
  EXPECT_EQ(rig.Counts(), Counts());
  rig.Write({{kMidnight, "other;y"}, {kMidnight, "lost;x"}}, {"agent", 1});
  EXPECT_EQ(rig.Counts(), (Counts{{"lost;x", 1}, {"other;y", 1}}));
  EXPECT_EQ(rig.Read()->LabelNames({}).value(), std::vector<std::string>{"pod"});
}

TEST_P(StoreContract, KeepsCapturesApart) {
  StoreRig rig(GetParam());
  rig.Write({{kMidnight, "steady"}, {.time = kMidnight, .stack = "detail", .capture_id = "c1"}});
  EXPECT_EQ(rig.Counts(), (Counts{{"steady", 1}}));
  EXPECT_EQ(rig.Counts({.capture_id = "c1"}), (Counts{{"detail", 1}}));
  EXPECT_EQ(rig.Counts({.capture_id = "c2"}), Counts());
  EXPECT_EQ(rig.Counts({.event = "off-cpu"}), Counts());
}

TEST_P(StoreContract, ACaptureOnlyMovesForward) {
  using enum CapturePart::State;
  StoreRig rig(GetParam());
  for (const auto state : {kRequested, kDone, kRunning}) {
    const auto write = rig.store->Write(++rig.now).value();
    ASSERT_OK(write->PutCapture(
        {.id = "c'1", .node = "n", .state = state, .range = {kMidnight, kMidnight + 9}}));
    ASSERT_OK(write->Commit());
  }
  ASSERT_OK_AND_ASSIGN(const auto parts, rig.Read()->Captures("c'1", {}));
  ASSERT_EQ(parts.size(), 1);
  EXPECT_EQ(parts[0].state, kDone);
  EXPECT_EQ(rig.Read()->Captures("", {kMidnight + 8})->size(), 1);
  EXPECT_EQ(rig.Read()->Captures("", {kMidnight + 9})->size(), 0);
}

TEST_P(StoreContract, ExpiresOldSamplesAndKeepsTheRestWhole) {
  StoreRig rig(GetParam(), {.retention = 3 * kDay});
  for (int day = 0; day < 10; ++day) {
    const std::string name = absl::StrCat("day", day);
    rig.Write({{rig.now, "main;" + name, {{"pod", name}}}, {rig.now, "main;always"}});
    rig.Pass(kDay);
  }
  EXPECT_EQ(rig.Counts(),
            (Counts{{"main;always", 3}, {"main;day7", 1}, {"main;day8", 1}, {"main;day9", 1}}));
  EXPECT_EQ(LabelValues(*rig.Read(), {}, "pod").value(),
            (std::vector<std::string>{"a", "day7", "day8", "day9"}));
  EXPECT_EQ(rig.store->Write(rig.now).value()->horizon(), rig.now - 3 * kDay);
}

TEST_P(StoreContract, AKeyHeldPastRetentionWorksOrIsRefused) {
  StoreRig rig(GetParam(), {.retention = kHour});
  auto write = rig.store->Write(rig.now).value();
  const Key stack = rig.StackKey(*write, "main;rare");
  ASSERT_OK(rig.Add(*write, {{rig.now, "main;rare"}}, {}));
  ASSERT_OK(write->Commit());
  write.reset();
  for (int i = 0; i < 5; ++i) rig.Write({{rig.now, "other"}}), rig.Pass(4 * kHour);

  write = rig.store->Write(rig.now).value();
  const Key series = write->AddSeries(rig.SeriesOf({})).value();
  const absl::Status status =
      write->AddBatch({}, {{series, {{.time = rig.now, .stack = stack, .amount = {1, 1}}}}})
          .status();
  if (absl::IsAborted(status)) {
    ASSERT_OK(rig.Add(*write, {{rig.now, "main;rare"}}, {}));
  }
  ASSERT_OK(write->Commit());
  EXPECT_EQ(rig.Counts({.range = {rig.now}}), (Counts{{"main;rare", 1}}));
}

TEST_P(StoreContract, OneNodeCannotUseUpTheSeries) {
  StoreRig rig(GetParam(), {.max_series = 20});
  const auto add = [&](const std::string& node, int pod) {
    const auto write = rig.store->Write(rig.now).value();
    const absl::Status status =
        rig.Add(*write, {{rig.now, "a", {{"node", node}, {"pod", absl::StrCat(pod)}}}}, {});
    EXPECT_OK(write->Commit());
    return status;
  };
  for (int pod = 0; pod < 4; ++pod) ASSERT_OK(add("greedy", pod));
  EXPECT_TRUE(absl::IsOutOfRange(add("greedy", 4)));
  EXPECT_OK(add("greedy", 0));
  EXPECT_OK(add("modest", 4));
}

TEST_P(StoreContract, DeletesExactlyWhatIsAsked) {
  StoreRig rig(GetParam());
  std::vector<RawSample> samples;
  for (Millis time = kMidnight - 2 * kDay; time < kMidnight; time += 5 * kMinute) {
    for (const char* pod : {"a", "b", "c"}) samples.push_back({time, pod, {{"pod", pod}}});
  }
  samples.push_back({.time = kMidnight - 1, .stack = "detail", .capture_id = "c'1"});
  rig.Write(samples);
  {
    const auto write = rig.store->Write(rig.now).value();
    for (const char* id : {"c'1", "c2"})
      ASSERT_OK(write->PutCapture({.id = id, .range = {kMidnight - 1, kMidnight}}));
    ASSERT_OK(write->Commit());
  }
  rig.Pass(kHour);

  // It cuts through a roll-up of every level.
  const TimeRange some = {kMidnight - kDay - 65 * kMinute, kMidnight - kDay + 15 * kMinute};
  const TimeRange all = {kMidnight - 2 * kDay, kMidnight};
  rig.Delete({.selector = Selector::Of({{"pod", "a"}}), .range = some});
  rig.Delete({.selector = Selector::Of({{"pod", "b"}}), .range = all});
  EXPECT_EQ(rig.Counts({.capture_id = "c'1"}), (Counts{{"detail", 1}}));
  rig.Delete({.capture_id = "c'1", .range = all});
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(rig.Counts(), (Counts{{"a", 576 - 16}, {"c", 576}}));
    EXPECT_EQ(rig.Counts({.range = some}), (Counts{{"c", 16}}));
    EXPECT_EQ(rig.Counts({.capture_id = "c'1"}), Counts());
    EXPECT_EQ(LabelValues(*rig.Read(), {}, "pod").value(), (std::vector<std::string>{"a", "c"}));
    EXPECT_EQ(rig.Read()->Captures("", {})->size(), 1);
    rig.Pass(kHour);
    if (round == 0) rig.Reopen();
  }
  // As many samples as a deleted roll-up had.
  rig.Write({{all.from, "again", {{"pod", "b"}}}, {all.from, "again", {{"pod", "b"}}}});
  rig.Reopen();
  EXPECT_EQ(rig.Counts({Selector::Of({{"pod", "b"}})}), (Counts{{"again", 2}}));
}

TEST_P(StoreContract, StopsAtTheBudget) {
  StoreRig rig(GetParam());
  std::vector<RawSample> samples;
  for (int i = 0; i < 2000; ++i) samples.push_back({kMidnight - i * kSecond, absl::StrCat("f", i)});
  rig.Write(samples);
  const auto code = [&](const Budget& budget) {
    const auto reader = rig.store->Read(budget);
    return (reader.ok() ? MergedProfile(**reader, {}, {}, budget).status() : reader.status())
        .code();
  };
  EXPECT_EQ(code({}), absl::StatusCode::kOk);
  EXPECT_EQ(code({.deadline = absl::Now()}), absl::StatusCode::kDeadlineExceeded);
  EXPECT_EQ(code({.max_bytes = 50'000}), absl::StatusCode::kOutOfRange);
  EXPECT_EQ(code({.client_gone = [] { return true; }}), absl::StatusCode::kCancelled);
}

// Random histories and random queries, against a plain loop over the samples.
class History {
 public:
  History(const Engine& engine, int seed) : dice_(seed), rig_(engine, {.retention = kRetention}) {}

  void Step() {
    std::vector<RawSample> batch(1 + Below(30));
    const bool weighed = Below(3) == 0;
    const Millis around = Below(3) == 0 ? AnyTime() : rig_.now;  // a third are late
    for (RawSample& sample : batch) {
      sample = {
          std::max(around - Below(Pick<Millis>({3, kSecond, 3 * kMinute})), rig_.now - kRetention),
          Pick<std::string>({"main;read", "main;parse;lex", "main;parse", "gc", "",
                             absl::StrCat("main;f", Below(400))}),
          {{"pod", Pick<std::string>({"a", "b", "c"})}, {"zone", Pick<std::string>({"x", "y"})}},
          Pick<std::string>({"main", "pool-1", "pool-2", ""}),
          weighed ? Amount{1 + Below(3), Below(1000)} : Amount{1, 10},
          static_cast<int32_t>(Below(3))};
    }
    rig_.Write(batch);
    samples_.insert(samples_.end(), batch.begin(), batch.end());
    // Upkeep often stops half way, as it does between writes.
    rig_.Pass(Pick<Millis>({0, 7 * kSecond, kMinute, 11 * kMinute, kHour, 9 * kHour}),
              Pick({0, 1, 3, 10, 1000}));
    if (Below(10) == 0) rig_.Reopen();
  }

  void CheckAQuery() {
    Query query;
    query.series.range = {AnyTime(), AnyTime() + 1};
    if (query.series.range.empty()) query.series.range.until = rig_.now + kDay;
    query.series.selector = *Selector::Parse(Pick({"", "", "pod='a'", "pod!='a',zone=~'x|z'"}));
    if (Below(5) == 0) query.subsecond = {Pick<Millis>({0, 200}), Pick<Millis>({400, 999})};
    const std::string focus = Pick({"", "", "parse"}), ignore = Pick({"", "", "lex"}),
                      thread = Pick({"", "", "pool"});
    if (!focus.empty()) query.filter.focus = *Pattern::Compile(focus);
    if (!ignore.empty()) query.filter.ignore = *Pattern::Compile(ignore);
    if (!thread.empty()) query.filter.thread = *Pattern::Compile(thread);
    const auto wanted = [&](TimeRange range) {
      std::vector<RawSample> found;
      for (const RawSample& s : samples_) {
        if (range.Contains(s.time) && query.subsecond.Contains(s.time % kSecond) &&
            query.series.selector.Matches(s.labels) && absl::StrContains(s.stack, focus) &&
            (ignore.empty() || !absl::StrContains(s.stack, ignore)) &&
            absl::StrContains(s.thread, thread)) {
          found.push_back(s);
        }
      }
      return found;
    };
    SCOPED_TRACE(absl::StrCat("from ", query.series.range.from - kMidnight, " until ",
                              query.series.range.until - kMidnight));
    CheckProfiles(query, wanted(query.series.range));

    const Millis step =
        Pick<Millis>({7 * kMinute, kMinute, 10 * kMinute, kHour, kDay, 90 * kSecond});
    if (RoundDown(query.series.range.from, step) < rig_.now - kRetention) return;
    ASSERT_OK_AND_ASSIGN(const Timeline timeline,
                         TimelineOf(*rig_.Read(), query, {"pod"}, step, 9, rig_.budget));
    std::map<std::pair<std::string, Millis>, int64_t> got, expected;
    for (const RawSample& s : wanted(timeline.range)) {
      if (s.amount.weight != 0)
        expected[{s.labels.at("pod"), RoundDown(s.time, step)}] += s.amount.weight;
    }
    for (const Timeline::Line& line : timeline.lines) {
      for (size_t i = 0; i < line.weights.size(); ++i) {
        if (line.weights[i] != 0)
          got[{line.labels.at("pod"), timeline.range.from + i * step}] = line.weights[i];
      }
    }
    ASSERT_EQ(got, expected);

    query.series.range.until =
        std::min(query.series.range.until, query.series.range.from + 3 * kMinute);
    ASSERT_OK_AND_ASSIGN(const HeatMap map, HeatMapOf(*rig_.Read(), query, rig_.budget));
    std::vector<int64_t> counts(map.counts.size());
    for (const RawSample& s : wanted(map.range))
      counts[(s.time - map.range.from) / HeatMap::kRow] += s.amount.count;
    ASSERT_TRUE(map.counts == counts);
  }

  int64_t samples_checked = 0;

 private:
  static constexpr Millis kRetention = 3 * kDay;

  void CheckProfiles(const Query& query, const std::vector<RawSample>& raw) {
    samples_checked += raw.size();
    std::map<std::string, std::pair<int64_t, int64_t>> sums, expected_sums;
    std::multiset<std::string> each, expected_each;
    for (const RawSample& s : raw) {
      const std::string key = absl::StrCat(s.labels.at("zone"), "/", s.thread, "/", s.stack);
      expected_sums[key].first += s.amount.count;
      expected_sums[key].second += s.amount.weight;
      expected_each.insert(absl::StrCat(key, " ", s.labels.at("pod"), " ", s.time, " ", s.tid, " ",
                                        s.amount.weight));
    }
    const auto key = [](const Profile& p, const Sample& s) {
      return absl::StrCat(p.series(s.series).labels.at("zone"), "/",
                          p.string(p.thread(s.thread).name), "/", StoreRig::Folded(p, s.stack));
    };
    ASSERT_OK_AND_ASSIGN(const Profile merged,
                         MergedProfile(*rig_.Read(), query, {"zone", "thread"}, rig_.budget));
    for (const Sample& s : merged.samples)
      ASSERT_TRUE(sums.try_emplace(key(merged, s), s.count, s.weight).second);
    ASSERT_EQ(sums, expected_sums);
    ASSERT_OK_AND_ASSIGN(const Profile all, SampledProfile(*rig_.Read(), query, rig_.budget));
    for (const Sample& s : all.samples) {
      each.insert(absl::StrCat(key(all, s), " ", all.series(s.series).labels.at("pod"), " ",
                               s.time / kNanosPerMilli, " ", all.thread(s.thread).tid, " ",
                               s.weight));
    }
    ASSERT_EQ(each, expected_each);
  }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(dice_() % limit); }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  // Within retention, and often at or beside a sample or the edge of a span.
  Millis AnyTime() {
    const Millis near = samples_.empty() ? rig_.now : samples_[Below(samples_.size())].time;
    const Millis time =
        RoundDown(near + Below(2) * Below(kHour),
                  Pick<Millis>({1, 1, kSecond, kMinute, 10 * kMinute, kHour, kDay}));
    return std::clamp(time + Pick({0, 0, -1, 1}), rig_.now - kRetention + kMinute, rig_.now);
  }

  std::mt19937_64 dice_;
  StoreRig rig_;
  std::vector<RawSample> samples_;
};

TEST_P(StoreContract, EveryQueryEqualsAPlainSum) {
  const char* given = getenv("BRAZIER_HISTORIES");
  for (int seed = 0; seed < (given != nullptr ? atoi(given) : 3); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    History history(GetParam(), seed);
    for (int step = 0; step < 80 && !HasFailure(); ++step) {
      history.Step();
      history.CheckAQuery();
    }
    ASSERT_GT(history.samples_checked, 500);
  }
}

}  // namespace
}  // namespace brazier
