// A wait is stored with the time at which it ended, and its weight passed before that, within the
// same minute (profile/waits.h). This reader gives each range and step the share that lies in it.
// It also keeps to a query's thread ids, which sums by minute do not have.
#pragma once

#include "collector/query/forwarding_reader.h"
#include "collector/query/query.h"

namespace brazier {

class SpanReader final : public ForwardingReader {
 public:
  // All three must outlive it.
  SpanReader(Reader& store, const Query& query, const Budget& budget);

  absl::StatusOr<std::vector<Total>> Sum(const Scan& scan) override;
  absl::Status ForEachSample(const Scan& scan, const SampleVisitor& visit) override;

 private:
  class Span;
  absl::Status ForEachSpan(
      Scan scan,
      const std::function<absl::Status(uint32_t, const StoredSample&, const Span&)>& visit);
  absl::Status AddSampleBySample(const Scan& scan, std::vector<Total>& totals);

  const Query& query_;
  const Budget& budget_;
  const bool waits_;
};

}  // namespace brazier
