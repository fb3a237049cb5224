// Gathers from the store what the rules of profile/findings/ need, and applies them.
#pragma once

#include "collector/ingest/captures.h"
#include "collector/query/query.h"
#include "profile/findings/finding.h"

namespace brazier::findings {

// The query gives the selector, the range and the rules for own code; its event is not read.
struct StoredEvidence {
  // Of the continuous profile, and of the OOM kills in the range.
  absl::StatusOr<Explanation> ExplainRange(Millis now) const;
  absl::StatusOr<Explanation> ExplainCapture(const CombinedCapture& capture) const;

  // regressions.cc. Each workload is compared with its previous revision, or else the time before.
  absl::Status FindRegressions(Explanation& found) const;

  Query For(const char* event, TimeRange range) const;
  // One that divides the range into about 60 steps.
  static Millis StepFor(TimeRange range);

  Reader& reader;
  const Query& query;
  const Budget& budget;
};

}  // namespace brazier::findings
