// Samples live in blocks, each of one series and one span of time, at five levels:
//
//   0  what one batch brought for one minute      sums by stack and thread name, and each sample
//   1  a minute                                   the same; it replaces its blocks of level 0
//   2, 3, 4  ten minutes, an hour, a day          sums only
//
// A block is "pending" until it has been added to the level above. So the samples of a span are its
// own blocks plus the pending blocks of every lower level, whenever they came and however far
// rolling up has got. Late samples need no special case when reading.
#pragma once

#include <array>

#include "collector/store/store.h"

namespace brazier {

inline constexpr int kApplicationId = 0x42725a72;  // "BrZr"

inline constexpr int kFreshLevel = 0;
inline constexpr int kMinuteLevel = 1;
inline constexpr int kTopLevel = 4;
inline constexpr std::array<Millis, 5> kSpans = {kMinute, kMinute, 10 * kMinute, kHour, kDay};

// AUTOINCREMENT: a collected key must never come to mean something else.
// `catalog` leads with time, so that writes and expiry touch few pages.
// Blocks of level 0 have their own table, so that their pages are freed whole.
inline constexpr char kVersion1[] = R"sql(
  CREATE TABLE frames(id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER, data BLOB);
  CREATE TABLE stacks(id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER,
                      lease INTEGER,  -- the Unix minute before which all its samples lie
                      data BLOB);
  CREATE TABLE series(id INTEGER PRIMARY KEY AUTOINCREMENT, hash INTEGER,
                      start INTEGER DEFAULT 0, until INTEGER DEFAULT 0, data BLOB);
  CREATE INDEX frames_by_hash ON frames(hash);
  CREATE INDEX stacks_by_hash ON stacks(hash);
  CREATE INDEX series_by_hash ON series(hash);

  CREATE TABLE catalog(level INTEGER, pending INTEGER, start INTEGER, series INTEGER, block INTEGER,
                       first INTEGER, last INTEGER,  -- of its samples, as offsets from `start`
                       count INTEGER, weight INTEGER,
                       PRIMARY KEY(level, pending, start, series, block)) WITHOUT ROWID;
  CREATE TABLE fresh(id INTEGER PRIMARY KEY, sums BLOB, detail BLOB);
  CREATE TABLE blocks(id INTEGER PRIMARY KEY, sums BLOB, detail BLOB);

  CREATE TABLE sources(name TEXT PRIMARY KEY, sequence INTEGER, until INTEGER) WITHOUT ROWID;
  CREATE TABLE captures(id TEXT, node TEXT, state INTEGER, start INTEGER, until INTEGER, data BLOB,
                        PRIMARY KEY(id, node));
  CREATE INDEX captures_by_time ON captures(until);

  CREATE TABLE horizon(time INTEGER);  -- what lies before it has expired, or is being deleted
  INSERT INTO horizon VALUES(0);
)sql";

// From this version on, pages end in a checksum (checksums.h), and sums may be packed (block.h).
inline constexpr char kVersion2[] = R"sql(
  CREATE TABLE commits(count INTEGER);  -- see receipt.h
  INSERT INTO commits VALUES(0);

  CREATE TABLE damage(hour INTEGER,  -- of `until`
                      series INTEGER, start INTEGER, until INTEGER,
                      PRIMARY KEY(hour, series)) WITHOUT ROWID;

  -- Has a row only while the file is being filled; see rewrite.h.
  CREATE TABLE rewrite(fingerprint INTEGER, table_number INTEGER, steps INTEGER, pages INTEGER,
                       lost INTEGER, discarding INTEGER);
)sql";

// The trace and span ids of a block's samples, under its id. In its own row they would spread the
// sums over several times as many pages.
inline constexpr char kVersion3[] = R"sql(
  CREATE TABLE fresh_traces(id INTEGER PRIMARY KEY, data BLOB);
  CREATE TABLE traces(id INTEGER PRIMARY KEY, data BLOB);
)sql";

// A file of version N was made by the first N of these, so a released one never changes. An upgrade
// runs all of them on a new file, and rewrite.cc says how each table's rows get there.
inline constexpr std::array kMigrations = {&kVersion1[0], &kVersion2[0], &kVersion3[0]};
inline constexpr int kStoreVersion = kMigrations.size();

}  // namespace brazier
