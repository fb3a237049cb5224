// Each shard has these tables. Every write can be repeated, by any collector, and changes nothing:
// a key is a hash of its content, and ReplacingMergeTree, read with FINAL, keeps one row of a key.
//
// The SQL is what both ClickHouse 18.16 and current releases accept. No text from users is ever
// part of a statement; it travels as RowBinary data.
#pragma once

#include "absl/types/span.h"
#include "collector/store/store.h"

namespace brazier {

// What a roll-up covers. Times in tables count spans, minutes or days since 1970.
inline constexpr Millis kRollUpSpan = 10 * kMinute;

// Tables that are partitioned by `day`, and dropped a day at a time.
inline constexpr const char* kExpiringTables[] = {"rollups",    "samples",   "presence", "captures",
                                                  "dictionary", "deletions", "traces"};

inline constexpr const char* kClickHouseVersion1[] = {
    // Frames, stacks and series. Here `day` is the last that a sample may use the entry: one that
    // stays in use is written again for a later day, and the rest go with their partition.
    R"sql(CREATE TABLE IF NOT EXISTS dictionary (day UInt32, id UInt64, data String)
      ENGINE = ReplacingMergeTree() PARTITION BY day ORDER BY id SETTINGS index_granularity = 1024)sql",

    // The minutes in which each series has samples.
    R"sql(CREATE TABLE IF NOT EXISTS presence (
        day UInt32, series UInt64, first_minute UInt32, end_minute UInt32, written DateTime DEFAULT now())
      ENGINE = ReplacingMergeTree(end_minute) PARTITION BY day ORDER BY (series, first_minute))sql",

    // What one batch brought for one series and minute. FINAL then compares a row for hundreds of
    // samples.
    R"sql(CREATE TABLE IF NOT EXISTS samples (
        day UInt32, span UInt32, series UInt64, minute UInt32, batch UInt64, size UInt32,
        millis Array(UInt16), stacks Array(UInt64), threads Array(UInt64), pids Array(Int32),
        tids Array(Int32), counts Array(UInt64), weights Array(UInt64))
      ENGINE = ReplacingMergeTree() PARTITION BY day ORDER BY (span, series, minute, batch)
      SETTINGS index_granularity = 128)sql",

    // One series' span, summed from `size` samples. It is used only while the span has exactly as
    // many, so a late batch can never be missed.
    R"sql(CREATE TABLE IF NOT EXISTS rollups (
        day UInt32, span UInt32, series UInt64, size UInt64,
        stacks Array(UInt64), threads Array(UInt64), counts Array(UInt64), weights Array(UInt64))
      ENGINE = ReplacingMergeTree(size) PARTITION BY day ORDER BY (span, series)
      SETTINGS index_granularity = 16)sql",

    // Only the first shard's is used. The highest version of a part counts.
    R"sql(CREATE TABLE IF NOT EXISTS captures (
        day UInt32, id String, node String, version UInt64, start Int64, finish Int64, data String)
      ENGINE = ReplacingMergeTree(version) PARTITION BY day ORDER BY (id, node))sql",
};

// A random number, by which servers that do not share their tables are told apart.
inline constexpr char kIdentityTable[] =
    "CREATE TABLE IF NOT EXISTS identity (id UInt64) ENGINE = MergeTree() ORDER BY id";

inline constexpr const char* kClickHouseVersion2[] = {
    // Series whose samples were deleted, so that every collector looks at them again. Only the
    // first shard's is used.
    R"sql(CREATE TABLE IF NOT EXISTS deletions (day UInt32, series UInt64, written DateTime DEFAULT now())
      ENGINE = MergeTree() PARTITION BY day ORDER BY written)sql",

    kIdentityTable,
};

inline constexpr const char* kClickHouseVersion3[] = {
    // Uploaded debug files, which do not expire. Only the first shard's is used.
    R"sql(CREATE TABLE IF NOT EXISTS debug_files (file String, part UInt32, written Int64, data String)
      ENGINE = ReplacingMergeTree(written) PARTITION BY file ORDER BY (file, part)
      SETTINGS index_granularity = 1)sql",
};

inline constexpr const char* kClickHouseVersion4[] = {
    // The ids of those samples that have any, for the row of `samples` with the same key and
    // `size`.
    // `places` count its samples from 1.
    R"sql(CREATE TABLE IF NOT EXISTS traces (
        day UInt32, span UInt32, series UInt64, minute UInt32, batch UInt64, size UInt32,
        places Array(UInt32), trace_highs Array(UInt64), trace_lows Array(UInt64), span_ids Array(UInt64))
      ENGINE = ReplacingMergeTree() PARTITION BY day ORDER BY (span, series, minute, batch)
      SETTINGS index_granularity = 128)sql",
};

// The statements that make version N from version N - 1; released ones never change. ClickHouse has
// no transactions, so each must do no harm if it is repeated, even by two collectors at once. The
// version is recorded after its last statement.
inline constexpr absl::Span<const char* const> kClickHouseMigrations[] = {
    kClickHouseVersion1, kClickHouseVersion2, kClickHouseVersion3, kClickHouseVersion4};
inline constexpr uint32_t kClickHouseVersion = std::size(kClickHouseMigrations);

}  // namespace brazier
