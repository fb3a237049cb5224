// Trace and span ids are stored beside single samples and are in no sum, so they cost nothing to a
// query that does not name them. For one that does, this reader sums the samples that match. Ids
// that the answer shows pass for stored attributes (store/threads.h), under keys of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/query/forwarding_reader.h"

namespace brazier {

class TraceReader final : public ForwardingReader {
 public:
  // Both must outlive it.
  TraceReader(Reader& store, const Budget& budget) : ForwardingReader(store), budget_(budget) {}

  // Call once, first. Takes over the filter's matchers of ids. Of `shown`, the ids' names count.
  absl::Status Plan(SeriesFilter& filter, const std::vector<std::string>& shown);

  absl::StatusOr<std::vector<Total>> Sum(const Scan& scan) override;
  absl::Status ForEachSample(const Scan& scan, const SampleVisitor& visit) override;
  absl::StatusOr<std::vector<StackId>> LoadStacks(absl::Span<const Key> keys,
                                                  Profile& profile) override;

 private:
  struct Test {
    Selector::Matcher matcher;
    bool of_trace;
    std::optional<absl::flat_hash_set<TraceIds>> listed;  // if its value is a list of ids
  };

  void AddTest(const Selector::Matcher& matcher);
  bool Passes(const TraceIds& ids) const;
  Key KeyFor(const StoredSample& sample);

  const Budget& budget_;
  std::vector<Test> tests_;
  TraceScan wanted_;
  bool snapshots_ = false, shows_trace_ = false, shows_span_ = false;
  std::vector<std::pair<Key, TraceIds>> described_;  // by our key: the stored thread, and its ids
  absl::flat_hash_map<std::pair<Key, TraceIds>, Key> keys_;
};

// For listings: the ids of up to 1,000 samples in the range, from its end if that has any.
absl::StatusOr<std::vector<TraceIds>> SomeTraceIds(Reader& reader,
                                                   absl::Span<const SeriesGroups::Member> members,
                                                   TimeRange range);

}  // namespace brazier
