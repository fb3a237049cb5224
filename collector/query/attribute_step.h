// The part of a query that is about attributes. An engine knows nothing of those, so the query
// keeps its totals apart by thread (store/threads.h), and they are filtered and grouped here. A
// series' label of the same name comes first.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "collector/store/store.h"

namespace brazier {

class AttributeStep {
 public:
  // Leaves `selector` to find every series that may have matching samples.
  AttributeStep(Selector& selector, std::vector<std::string> group_by);

  // If not, the steps do nothing, and totals need not be apart by thread.
  bool needed() const { return needed_; }

  // The labels to find series by: `group_by`, and those of the matchers.
  const std::vector<std::string>& labels() const { return labels_; }

  // Drops the totals that do not match, and the members of groups in which nothing does.
  absl::Status Narrow(Reader& reader, SeriesGroups& found, std::vector<Total>& totals);

  // After Narrow, replaces `groups` by those of `group_by`.
  void Regroup(std::vector<Series>& groups, std::vector<Total>& totals) const;

  // Drops the samples that do not match.
  void Filter(Profile& profile) const;

 private:
  const Selector selector_;
  const std::vector<std::string> group_by_;
  std::vector<std::string> labels_;
  bool needed_;
  std::map<Series, uint32_t> numbers_;                             // of the new groups
  absl::flat_hash_map<std::pair<uint32_t, Key>, uint32_t> moves_;  // by old group and thread
};

// For what goes by whole series. Moves out the matchers of attributes, but for names that some of
// the series have as labels.
absl::StatusOr<Selector> TakeAttributes(Reader& reader, SeriesFilter& filter);

// For listings: the sets of attributes in the last hour of 1,000 of the series that match. It looks
// no further back once it has 1,000 sets, and gives at most 10,000, and some trace ids. Given a
// `name`, it looks only where that is stored.
absl::StatusOr<std::vector<Labels>> RecentAttributes(Reader& reader, SeriesFilter filter,
                                                     const std::string& name);

}  // namespace brazier
