#include "collector/ingest/batch_decoder.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/compress.h"
#include "base/text.h"
#include "collector/ingest/agents.h"
#include "collector/ingest/coarsening.h"
#include "collector/store/ledger.h"
#include "profile/attributes.h"
#include "proto/limits.h"
#include "proto/uplink.pb.h"

namespace brazier {
namespace {

constexpr Key kRefusedLabels = 0;
constexpr Key kRefusedOverLimit = UINT64_MAX;

absl::Status Malformed(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat("a malformed batch: ", parts...));
}

uint64_t Sum(const auto& column) {
  uint64_t sum = 0;
  for (const uint32_t number : column) sum += number;
  return sum;
}

absl::Status SameSize(const char* table, uint64_t size, const auto&... columns) {
  if (((static_cast<uint64_t>(columns.size()) == size) && ...)) return absl::OkStatus();
  return Malformed("the columns of its ", table, " disagree in length");
}

absl::Status Below(const char* table, size_t limit, const auto&... columns) {
  const auto fits = [&](uint32_t index) { return index < limit; };
  if ((std::all_of(columns.begin(), columns.end(), fits) && ...)) return absl::OkStatus();
  return Malformed("an index into its ", limit, " ", table, " is out of range");
}

// After this, every index and length in the content can be trusted.
absl::Status CheckShape(const v1::Content& c, size_t frames, size_t stacks, size_t series) {
  frames += c.frame_name_size();
  stacks += c.stack_sizes_size();
  series += c.series_event_size();
  if (frames + stacks + series > kMaxDictionaryEntries) {
    return Malformed("its dictionary has over ", kMaxDictionaryEntries, " entries");
  }
  if (Sum(c.run_sizes()) > kMaxBatchSamples || size_t(c.thread_name_size()) > kMaxBatchSamples ||
      size_t(c.string_sizes_size()) > kMaxDictionaryEntries) {
    return Malformed("it has over ", kMaxBatchSamples, " samples or threads, or too many strings");
  }
  if (size_t(std::max(c.series_event_size(), c.run_series_size())) > kMaxSeriesAtOnce) {
    return Malformed("it has over ", kMaxSeriesAtOnce, " series; use fewer label values");
  }
  RETURN_IF_ERROR(SameSize("strings", Sum(c.string_sizes()), c.strings()));
  RETURN_IF_ERROR(SameSize("frames", c.frame_name_size(), c.frame_file(), c.frame_module(),
                           c.frame_build_id(), c.frame_line(), c.frame_start_line(), c.frame_kind(),
                           c.frame_flags()));
  RETURN_IF_ERROR(SameSize("stacks", Sum(c.stack_sizes()), c.stack_frames()));
  RETURN_IF_ERROR(SameSize("series", c.series_event_size(), c.series_unit(), c.series_capture_id(),
                           c.series_period(), c.series_label_counts()));
  RETURN_IF_ERROR(SameSize("labels", 2 * Sum(c.series_label_counts()), c.series_labels()));
  RETURN_IF_ERROR(SameSize("threads", c.thread_name_size(), c.thread_pid(), c.thread_tid()));
  if (!c.thread_attribute_counts().empty())
    RETURN_IF_ERROR(SameSize("threads", c.thread_name_size(), c.thread_attribute_counts()));
  RETURN_IF_ERROR(
      SameSize("attributes", 2 * Sum(c.thread_attribute_counts()), c.thread_attributes()));
  RETURN_IF_ERROR(SameSize("runs", c.run_series_size(), c.run_sizes(), c.run_weight()));
  RETURN_IF_ERROR(SameSize("samples", Sum(c.run_sizes()), c.sample_time(), c.sample_stack(),
                           c.sample_thread()));
  uint64_t weighed = 0;
  for (int i = 0; i < c.run_sizes_size(); ++i) weighed += c.run_weight(i) == 0 ? c.run_sizes(i) : 0;
  RETURN_IF_ERROR(SameSize("samples", weighed, c.sample_count(), c.sample_weight()));

  RETURN_IF_ERROR(Below("strings", c.string_sizes_size(), c.frame_name(), c.frame_file(),
                        c.frame_module(), c.frame_build_id(), c.series_event(), c.series_unit(),
                        c.series_capture_id(), c.series_labels(), c.thread_name(),
                        c.thread_attributes()));
  RETURN_IF_ERROR(Below("attributes of a sample", kMaxAttributes + 1, c.thread_attribute_counts()));
  RETURN_IF_ERROR(Below("kinds and flags", 256, c.frame_kind(), c.frame_flags()));
  RETURN_IF_ERROR(Below("levels of a stack", kMaxStackDepth + 1, c.stack_sizes()));
  RETURN_IF_ERROR(Below("frames", frames, c.stack_frames()));
  RETURN_IF_ERROR(Below("stacks", stacks, c.sample_stack()));
  RETURN_IF_ERROR(Below("series", series, c.run_series()));
  return Below("threads", c.thread_name_size(), c.sample_thread());
}

absl::StatusOr<std::vector<absl::string_view>> ReadStrings(const v1::Content& content) {
  std::vector<absl::string_view> strings;
  const char* next = content.strings().data();
  for (const uint32_t size : content.string_sizes()) {
    if (size > kMaxFrameText) return Malformed("a string is over ", kMaxFrameText, " bytes");
    strings.emplace_back(std::exchange(next, next + size), size);
  }
  // A few bytes can name a long string many times, and each frame is stored spelt out.
  uint64_t spelt_out = 0;
  for (const auto* column : {&content.frame_name(), &content.frame_file(), &content.frame_module(),
                             &content.frame_build_id(), &content.series_labels(),
                             &content.thread_name(), &content.thread_attributes()}) {
    for (const uint32_t index : *column) spelt_out += strings[index].size();
  }
  if (spelt_out > 4 * kMaxContentBytes)
    return Malformed("its frames and labels spell out to over 64 MiB");
  return strings;
}

}  // namespace

// A batch's threads, which are stored as samples ask for them: what is kept of their attributes
// depends on the series.
class BatchDecoder::Threads {
 public:
  Threads(const v1::Content& content, const Strings& strings, Transaction& transaction,
          AttributeShares& shares, Millis now)
      : content_(content),
        strings_(strings),
        transaction_(transaction),
        shares_(shares),
        now_(now),
        entries_(content.thread_name_size()) {
    int next = 0;
    for (int i = 0; i < content.thread_attribute_counts_size(); ++i) {
      entries_[i].begin = next;
      entries_[i].end = next += 2 * static_cast<int>(content.thread_attribute_counts(i));
    }
  }

  absl::Status Describe(uint32_t thread, AttributeShares::Holder holder, StoredSample& sample) {
    Entry& entry = entries_[thread];
    if (!entry.holder || (entry.holder != holder && entry.begin != entry.end)) {
      const absl::string_view name = strings_[content_.thread_name(thread)];
      spelt_out_ += name.size();
      Labels attributes;
      for (int i = entry.begin; i < entry.end; i += 2) {
        const absl::string_view key = strings_[content_.thread_attributes(i)];
        const absl::string_view value = strings_[content_.thread_attributes(i + 1)];
        attributes.emplace(key, value);
        spelt_out_ += key.size() + value.size();
      }
      if (spelt_out_ > 8 * kMaxContentBytes)
        return Malformed("its threads and attributes spell out to over 128 MiB");
      LimitAttributes(attributes);
      ASSIGN_OR_RETURN(entry.description,
                       shares_.Describe(transaction_, holder, name, std::move(attributes), now_));
      entry.holder = holder;
    }
    sample.thread = entry.description.thread;
    sample.ids = entry.description.ids;
    return absl::OkStatus();
  }

 private:
  struct Entry {
    int begin = 0, end = 0;                         // in thread_attributes
    std::optional<AttributeShares::Holder> holder;  // that it was last described for
    AttributeShares::Description description;
  };

  const v1::Content& content_;
  const Strings& strings_;
  Transaction& transaction_;
  AttributeShares& shares_;
  const Millis now_;
  std::vector<Entry> entries_;
  size_t spelt_out_ = 0;
};

absl::Status BatchDecoder::AddFrames(const v1::Content& content, const Strings& strings,
                                     Transaction& transaction) {
  for (int i = 0; i < content.frame_name_size(); ++i) {
    const FrameText frame = {strings[content.frame_name(i)],
                             strings[content.frame_file(i)],
                             strings[content.frame_module(i)],
                             strings[content.frame_build_id(i)],
                             content.frame_line(i),
                             content.frame_start_line(i),
                             static_cast<FrameKind>(content.frame_kind(i)),
                             static_cast<uint8_t>(content.frame_flags(i))};
    ASSIGN_OR_RETURN(frames_.emplace_back(), transaction.AddFrame(frame));
  }
  return absl::OkStatus();
}

absl::Status BatchDecoder::AddStacks(const v1::Content& content, Transaction& transaction) {
  auto next = content.stack_frames().begin();
  std::vector<Key> frames;
  for (const uint32_t size : content.stack_sizes()) {
    frames.resize(size);
    for (Key& frame : frames) frame = frames_[*next++];
    ASSIGN_OR_RETURN(stacks_.emplace_back(), transaction.AddStack(frames));
  }
  return absl::OkStatus();
}

absl::Status BatchDecoder::AddSeries(const v1::Content& content, const Strings& strings,
                                     Transaction& transaction) {
  const auto text = [&](uint32_t index) { return std::string(strings[index]); };
  auto next = content.series_labels().begin();
  for (int i = 0; i < content.series_event_size(); ++i) {
    Series series = {text(content.series_event(i)), text(content.series_unit(i)),
                     content.series_period(i), 0, text(content.series_capture_id(i))};
    for (uint32_t label = 0; label < content.series_label_counts(i); ++label, next += 2) {
      if (label <= 2 * kMaxLabels) series.labels[text(next[0])] = text(next[1]);
    }
    if (std::string& node = series.labels["node"]; proven_ || node.empty()) node = node_;
    const absl::Status valid = CheckSeries(series);
    const absl::StatusOr<PlacedSeries> placed =
        valid.ok() ? PlaceSeries(transaction, series) : valid;
    if (valid.ok() && !placed.ok() && !absl::IsOutOfRange(placed.status())) return placed.status();
    const auto [key, coarsened] =
        placed.value_or(PlacedSeries{valid.ok() ? kRefusedOverLimit : kRefusedLabels});
    const uint32_t capture =
        series.capture_id.empty() ? 0 : std::hash<std::string>()(series.capture_id) | 1;
    series_.push_back(
        {key, Overlaps::ProgramOf(series), capture, coarsened, AttributeShares::HolderOf(series)});
    if (!placed.ok()) series_error_ = std::string(placed.status().message());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SeriesSamples>> BatchDecoder::ReadRuns(const v1::Content& content,
                                                                  int64_t start_time,
                                                                  Threads& threads,
                                                                  Refusals& refusals) const {
  std::vector<SeriesSamples> runs;
  int next = 0, next_weighed = 0;
  for (int i = 0; i < content.run_series_size(); ++i) {
    const KnownSeries& series = series_[content.run_series(i)];
    const bool refused = series.key == kRefusedLabels || series.key == kRefusedOverLimit;
    SeriesSamples run = {series.key};
    run.samples.resize(content.run_sizes(i));
    uint64_t micros = start_time / 1000;  // unsigned, so that nonsense wraps and is then untimely
    int64_t count = 0;
    for (StoredSample& sample : run.samples) {
      const uint32_t thread = content.sample_thread(next);
      micros += content.sample_time(next);
      sample = {static_cast<int64_t>(micros) / 1000,
                stacks_[content.sample_stack(next++)],
                0,
                content.thread_pid(thread),
                content.thread_tid(thread),
                {1, content.run_weight(i)}};
      if (content.run_weight(i) == 0) {
        sample.amount = {content.sample_count(next_weighed), content.sample_weight(next_weighed)};
        ++next_weighed;
      }
      RETURN_IF_ERROR(CheckAmount(sample.amount));
      if (!refused) RETURN_IF_ERROR(threads.Describe(thread, series.holder, sample));
      count += sample.amount.count;
    }
    if (refused) {
      refusals.Add(run.series == kRefusedLabels ? "bad labels" : "too many series", count,
                   series_error_);
      run.samples.clear();
    }
    runs.push_back(std::move(run));
  }
  return runs;
}

int64_t BatchDecoder::RemoveDuplicates(const v1::Batch& batch, const v1::Content& content,
                                       std::vector<SeriesSamples>& runs, Millis now) {
  if (runs.empty() && batch.has_capture()) return 0;
  // Every agent of a node is asked for a capture, and a large one comes in several batches.
  const std::string stream =
      absl::StrCat(runs.empty() ? 0 : series_[content.run_series(0)].capture, " ", node_);
  std::vector<Overlaps::Program> programs;
  for (const uint32_t series : content.run_series()) programs.push_back(series_[series].program);
  // What a wrong clock puts out of reach is not stored, so it covers nothing.
  const TimeRange range = {batch.start_time() / kNanosPerMilli,
                           std::min(batch.end_time() / kNanosPerMilli, now + kMaxClockLead)};
  return overlaps_.Remove({stream, host_, batch.source(), range}, programs, runs, now);
}

absl::StatusOr<BatchDecoder::Outcome> BatchDecoder::Add(const v1::Batch& batch,
                                                        Transaction& transaction, Millis now) {
  if (batch.sequence() == 0 || batch.sequence() > INT64_MAX)
    return Malformed("a bad sequence number");
  RETURN_IF_ERROR(
      transaction.Admit(node_, batch.start_time() / kNanosPerMilli, batch.content().size()));
  if (batch.reset_dictionary()) frames_ = stacks_ = {}, series_ = {};
  v1::Content content;
  if (!batch.content().empty()) {
    const absl::StatusOr<std::string> bytes = Inflate(batch.content(), kMaxContentBytes);
    if (!bytes.ok()) return Malformed(bytes.status().message());
    if (!content.ParseFromString(*bytes)) return Malformed("its content is not a Content message");
  }
  RETURN_IF_ERROR(CheckShape(content, frames_.size(), stacks_.size(), series_.size()));
  ASSIGN_OR_RETURN(const Strings strings, ReadStrings(content));
  RETURN_IF_ERROR(AddFrames(content, strings, transaction));
  RETURN_IF_ERROR(AddStacks(content, transaction));
  RETURN_IF_ERROR(AddSeries(content, strings, transaction));
  Threads threads(content, strings, transaction, shares_, now);

  Outcome outcome;
  ASSIGN_OR_RETURN(std::vector<SeriesSamples> runs,
                   ReadRuns(content, batch.start_time(), threads, outcome.refusals));
  outcome.duplicates = RemoveDuplicates(batch, content, runs, now);
  KeySet coarse;
  for (const uint32_t series : content.run_series()) {
    if (series_[series].coarsened) coarse.insert(series_[series].key);
  }
  DropUntimely(runs, transaction.horizon(), now, outcome.refusals);
  for (const SeriesSamples& run : runs) {
    int64_t count = 0;
    for (const StoredSample& sample : run.samples) count += sample.amount.count;
    outcome.stored += count;
    if (coarse.contains(run.series)) outcome.coarsened += count;
  }
  const auto lose = [&](const std::string& reason, int64_t count) {
    AgentState::Count(outcome.lost, ValidUtf8(reason), std::min<int64_t>(count, INT32_MAX));
  };
  for (const auto& [reason, count] : batch.drops()) lose(reason, count);
  for (const auto& [reason, count] : outcome.refusals.by_reason) lose(reason, count);
  if (!batch.has_capture()) {
    // A window that a wrong clock puts out of reach is entered as it arrives.
    const Millis end = batch.end_time() / kNanosPerMilli;
    const Millis time = end > std::max<Millis>(transaction.horizon(), 0) && end < now ? end : now;
    RETURN_IF_ERROR(AddToLedger(transaction, node_, time, {outcome.stored, outcome.lost}, runs));
  }
  // With the node in it, no agent can use up the numbers of another.
  const BatchId id = {absl::StrCat(node_, "/", absl::Hex(batch.source())), batch.sequence()};
  ASSIGN_OR_RETURN(const bool added, transaction.AddBatch(id, std::move(runs)));
  outcome.repeated = !added;
  return outcome;
}

}  // namespace brazier
