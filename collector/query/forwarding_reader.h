#pragma once

#include "collector/store/store.h"

namespace brazier {

// A base for readers that change how another's samples are read, and pass the rest on.
class ForwardingReader : public Reader {
 public:
  explicit ForwardingReader(Reader& store) : store_(store) {}

  absl::StatusOr<SeriesGroups> FindSeries(const SeriesFilter& filter,
                                          const Grouping& grouping) override {
    return store_.FindSeries(filter, grouping);
  }
  absl::StatusOr<std::vector<std::string>> LabelNames(const SeriesFilter& filter) override {
    return store_.LabelNames(filter);
  }
  absl::Status CheckDamage(const Scan& scan) override { return store_.CheckDamage(scan); }
  absl::StatusOr<std::vector<StackId>> LoadStacks(absl::Span<const Key> keys,
                                                  Profile& profile) override {
    return store_.LoadStacks(keys, profile);
  }
  absl::StatusOr<std::vector<CapturePart>> Captures(const std::string& id,
                                                    TimeRange range) override {
    return store_.Captures(id, range);
  }

 protected:
  Reader& store_;
};

}  // namespace brazier
