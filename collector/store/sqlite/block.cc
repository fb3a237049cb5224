#include "collector/store/sqlite/block.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "collector/store/records.h"
#include "collector/store/sqlite/writer.h"

namespace brazier {
namespace {

// An entry's index is split because zstd models bytes. A task is a thread's ids, and is counted
// among those of its name, so that it costs nothing where names are unique. Amounts are absent if
// every sample counts 1 and has the unit weight.
enum Column { kTasks, kTime, kEntryLow, kEntryHigh, kTask, kAmounts, kColumns };

constexpr absl::string_view kPackedSums("\0\0", 2);
constexpr size_t kWorthCompressing = 256;
constexpr size_t kMaxColumnBytes = 256 << 20;

using Task = std::tuple<Key, int32_t, int32_t>;  // name, pid, tid

void PutColumn(std::string& out, const std::string& column) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  std::string packed(column.size(), '\0');
  const size_t size = column.size() < kWorthCompressing
                          ? column.size()
                          : ZSTD_compressCCtx(context.get(), packed.data(), packed.size(),
                                              column.data(), column.size(), 1);
  const bool smaller = size < column.size();  // an error is a huge number
  PutNumber(out, smaller ? column.size() : 0);
  PutText(out, smaller ? absl::string_view(packed.data(), size) : column);
}

std::string ReadColumn(ByteCursor& in) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  const uint64_t size = in.Unsigned();
  const absl::string_view stored = in.Text();
  if (size == 0) return std::string(stored);
  std::string column(std::min(size, kMaxColumnBytes), '\0');
  if (ZSTD_decompressDCtx(context.get(), column.data(), column.size(), stored.data(),
                          stored.size()) != size) {
    in.Fail();
  }
  return column;
}

template <typename T>
void SortDistinct(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

template <typename T>
size_t IndexIn(const std::vector<T>& sorted, const T& item) {
  return std::lower_bound(sorted.begin(), sorted.end(), item) - sorted.begin();
}

constexpr auto kByStack = [](const auto& a, const auto& b) {
  return std::tie(a.stack, a.thread) < std::tie(b.stack, b.thread);
};

// Appends, or adds to the last entry if that is of the same stack and thread.
void Accumulate(std::vector<StackSum>& sums, const StackSum& sum) {
  if (sums.empty() || kByStack(sums.back(), sum)) return sums.push_back(sum);
  sums.back().amount += sum.amount;
}

// `sums` are distinct and in order, and `threads` are their names, likewise.
Block EncodeSums(const std::vector<StackSum>& sums, const std::vector<Key>& threads) {
  Block block;
  const Amount& first = sums.front().amount;
  int64_t unit = first.count > 0 ? first.weight / first.count : 0;
  for (const StackSum& sum : sums) {
    if (__int128{sum.amount.count} * unit != sum.amount.weight) unit = 0;
    block.amount += sum.amount;
  }
  std::string& out = block.sums;
  PutNumber(out, unit);
  PutNumber(out, threads.size());
  for (const Key thread : threads) PutNumber(out, thread);
  const int thread_bits = std::bit_width(threads.size() - 1);
  Key previous = 0;
  for (const auto& [stack, thread, amount] : sums) {
    const uint64_t place = (stack - previous) << thread_bits | IndexIn(threads, thread);
    PutNumber(out, place << 1 | (amount.count != 1 ? 1 : 0));
    if (amount.count != 1) PutNumber(out, amount.count);
    if (unit == 0) PutNumber(out, amount.weight);
    previous = stack;
  }
  return block;
}

bool DecodeSums(const SumsReader& reader, std::vector<StackSum>& sums) {
  return reader.ForEach([&](Key stack, size_t thread, Amount amount) {
    sums.push_back({stack, reader.threads()[thread], amount});
  });
}

// After damage, a row of traces may be of another block that once had the same id.
uint32_t Seal(absl::string_view detail) { return DigestOf(detail).first; }

std::string EncodeTraces(const std::vector<StoredSample>& samples, absl::string_view detail) {
  if (std::ranges::all_of(samples, &TraceIds::empty, &StoredSample::ids)) return "";
  absl::flat_hash_map<TraceIds, size_t> numbers;
  std::string pairs, distances, out;
  for (const StoredSample& sample : samples) {
    if (sample.ids.empty()) {
      PutNumber(distances, 0);
      continue;
    }
    const size_t next = numbers.size();
    const auto [entry, added] = numbers.try_emplace(sample.ids, next);
    if (added) pairs.append(reinterpret_cast<const char*>(&sample.ids), sizeof(TraceIds));
    PutNumber(distances, next - entry->second + 1);
  }
  PutNumber(out, Seal(detail));
  PutColumn(out, pairs);
  PutColumn(out, distances);
  return out;
}

std::vector<TraceIds> ReadPairs(ByteCursor& in) {
  const std::string column = ReadColumn(in);
  std::vector<TraceIds> pairs;
  pairs.reserve(column.size() / sizeof(TraceIds));
  for (ByteCursor list(column); !list.done();)
    pairs.push_back({list.Fixed<uint64_t>(), list.Fixed<uint64_t>(), list.Fixed<uint64_t>()});
  return pairs;
}

}  // namespace

bool MayHold(absl::string_view traces, const TraceScan& wanted) {
  if (!wanted.only_traced) return true;
  if (traces.empty()) return false;
  ByteCursor in(traces);
  in.Unsigned();
  const std::vector<TraceIds> pairs = ReadPairs(in);
  return in.failed() ||
         std::ranges::any_of(pairs, [&](const TraceIds& ids) { return wanted.Wants(ids); });
}

bool DecodeTraces(const Block& block, absl::Span<StoredSample> samples) {
  ByteCursor in(block.traces);
  if (block.traces.empty() || in.Unsigned() != Seal(block.detail)) return true;
  const std::vector<TraceIds> pairs = ReadPairs(in);
  const std::string column = ReadColumn(in);
  ByteCursor distances(column);
  size_t next = 0;
  for (StoredSample& sample : samples) {
    const uint64_t distance = distances.Unsigned();
    if (distance == 0) continue;
    const uint64_t number = next - (distance - 1);  // wraps if it is too far
    if (number >= pairs.size()) return false;
    sample.ids = pairs[number];
    if (distance == 1) ++next;
  }
  return !in.failed() && !distances.failed() && distances.done();
}

std::string PackSums(const std::string& sums) {
  std::string packed(kPackedSums);
  PutColumn(packed, sums);
  return packed.size() < sums.size() ? packed : sums;
}

std::string UnpackSums(absl::string_view stored) {
  if (!absl::ConsumePrefix(&stored, kPackedSums)) return std::string(stored);
  ByteCursor in(stored);
  std::string sums = ReadColumn(in);
  return in.failed() ? "" : sums;
}

Block EncodeSamples(Millis start, std::vector<StoredSample> samples) {
  if (!std::ranges::is_sorted(samples, {}, &StoredSample::time)) {
    std::ranges::sort(samples, {}, &StoredSample::time);
  }
  struct Place {
    Key stack, thread;
    size_t sample;
  };
  std::vector<Place> places;
  std::vector<Task> tasks;
  places.reserve(samples.size());
  absl::flat_hash_set<Task> seen;
  bool uniform = true;
  for (const StoredSample& sample : samples) {
    places.push_back({sample.stack, sample.thread, places.size()});
    const Task task(sample.thread, sample.pid, sample.tid);
    if (seen.insert(task).second) tasks.push_back(task);
    uniform = uniform && sample.amount == Amount{1, samples.front().amount.weight};
  }
  std::sort(places.begin(), places.end(), kByStack);
  std::sort(tasks.begin(), tasks.end());

  std::vector<StackSum> sums;
  std::vector<uint32_t> entries(samples.size());
  for (const Place& place : places) {
    Accumulate(sums, {place.stack, place.thread, samples[place.sample].amount});
    entries[place.sample] = sums.size() - 1;
  }

  std::array<std::string, kColumns> columns;
  std::vector<Key> threads;
  int64_t previous_pid = 0;
  for (const auto& [thread, pid, tid] : tasks) {
    const bool new_name = threads.empty() || threads.back() != thread;
    if (new_name) threads.push_back(thread);
    PutSigned(columns[kTasks], (pid - previous_pid) * 2 + (new_name ? 1 : 0));
    PutSigned(columns[kTasks], int64_t{tid} - pid);
    previous_pid = pid;
  }
  Millis previous_time = start;
  for (size_t i = 0; i < samples.size(); ++i) {
    const StoredSample& sample = samples[i];
    PutNumber(columns[kTime], sample.time - std::exchange(previous_time, sample.time));
    columns[kEntryLow].push_back(static_cast<char>(entries[i]));
    PutNumber(columns[kEntryHigh], entries[i] >> 8);
    PutNumber(columns[kTask], IndexIn(tasks, {sample.thread, sample.pid, sample.tid}) -
                                  IndexIn(tasks, {sample.thread, INT32_MIN, INT32_MIN}));
    if (uniform) continue;
    PutNumber(columns[kAmounts], sample.amount.count);
    PutNumber(columns[kAmounts], sample.amount.weight);
  }

  Block block = EncodeSums(sums, threads);
  block.first = samples.front().time - start;
  block.last = samples.back().time - start;
  PutNumber(block.detail, uniform ? samples.front().amount.weight : 0);
  for (const std::string& column : columns) PutColumn(block.detail, column);
  block.traces = EncodeTraces(samples, block.detail);
  return block;
}

bool DecodeSamples(Millis start, absl::string_view sums, absl::string_view detail,
                   std::vector<StoredSample>& samples) {
  const SumsReader reader(sums);
  std::vector<std::pair<Key, size_t>> entries;
  entries.reserve(sums.size());
  if (!reader.ForEach([&](Key stack, size_t name, Amount) { entries.emplace_back(stack, name); })) {
    return false;
  }
  ByteCursor in(detail);
  const Amount usual = {1, static_cast<int64_t>(in.Unsigned())};
  std::array<std::string, kColumns> columns;
  for (std::string& column : columns) column = ReadColumn(in);

  std::vector<std::pair<int32_t, int32_t>> tasks;
  std::vector<size_t> first_task;  // by name
  uint32_t pid = 0;
  for (ByteCursor list(columns[kTasks]); !list.done();) {
    const int64_t head = list.ZigZag();
    if ((head & 1) != 0) first_task.push_back(tasks.size());
    pid += static_cast<uint32_t>(head >> 1);
    tasks.emplace_back(pid, pid + static_cast<uint32_t>(list.ZigZag()));
  }
  if (in.failed() || first_task.size() != reader.threads().size()) return false;

  ByteCursor times(columns[kTime]), highs(columns[kEntryHigh]), ranks(columns[kTask]);
  ByteCursor amounts(columns[kAmounts]);
  uint64_t offset = 0;
  for (const unsigned char low : columns[kEntryLow]) {
    const size_t entry = highs.Unsigned() << 8 | low;
    if (entry >= entries.size()) return false;
    const auto [stack, name] = entries[entry];
    const size_t task = first_task[name] + ranks.Unsigned();
    offset += times.Unsigned();
    if (task >= tasks.size() || offset >= kMinute) return false;
    Amount amount = usual;
    if (!columns[kAmounts].empty()) {
      amount = {static_cast<int64_t>(amounts.Unsigned()), static_cast<int64_t>(amounts.Unsigned())};
    }
    samples.push_back({start + static_cast<Millis>(offset), stack, reader.threads()[name],
                       tasks[task].first, tasks[task].second, amount});
  }
  return !times.failed() && !highs.failed() && !ranks.failed() && !amounts.failed() &&
         !columns[kEntryLow].empty();
}

absl::StatusOr<Block> MergeBlocks(Millis start, absl::Span<const Block> blocks, bool keep_detail) {
  if (keep_detail) {
    std::vector<StoredSample> samples;
    for (const Block& block : blocks) {
      const size_t first = samples.size();
      if (!DecodeSamples(start, block.sums, block.detail, samples) ||
          !DecodeTraces(block, absl::MakeSpan(samples).subspan(first))) {
        return Damaged("a block cannot be read");
      }
    }
    return EncodeSamples(start, std::move(samples));
  }
  std::vector<StackSum> sums, next, both;
  std::vector<Key> threads;
  for (const Block& block : blocks) {
    const SumsReader reader(block.sums);
    next.clear();
    if (!DecodeSums(reader, next) || next.empty()) return Damaged("a block cannot be read");
    threads.insert(threads.end(), reader.threads().begin(), reader.threads().end());
    both.resize(sums.size() + next.size());
    std::merge(sums.begin(), sums.end(), next.begin(), next.end(), both.begin(), kByStack);
    sums.clear();
    for (const StackSum& sum : both) Accumulate(sums, sum);
  }
  SortDistinct(threads);
  return EncodeSums(sums, threads);
}

}  // namespace brazier
