// The ids of the trace and span that a sample was taken in. As attributes they are lower-case hex,
// of 32 and 16 digits.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "profile/labels.h"

namespace brazier {

inline constexpr char kTraceId[] = "trace_id";
inline constexpr char kSpanId[] = "span_id";

inline bool IsTraceAttribute(absl::string_view name) { return name == kTraceId || name == kSpanId; }

// An id of 0 is absent, as in W3C Trace Context.
struct TraceIds {
  uint64_t trace_high = 0;
  uint64_t trace_low = 0;
  uint64_t span = 0;

  bool has_trace() const { return (trace_high | trace_low) != 0; }
  bool empty() const { return !has_trace() && span == 0; }

  // "" for an absent one.
  std::string TraceText() const;
  std::string SpanText() const;

  auto operator<=>(const TraceIds&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const TraceIds& ids) {
    return Hash::combine(std::move(hash), ids.trace_high, ids.trace_low, ids.span);
  }
};

// Hex of either case. A trace id may lack leading zeros down to 16 digits, as Zipkin's and Jaeger's
// do. The other id is left absent.
std::optional<TraceIds> ParseTraceId(absl::string_view text);
std::optional<TraceIds> ParseSpanId(absl::string_view text);

// Moves both out of a sample's attributes.
TraceIds TakeTraceIds(Labels& attributes);

// Sets those that are not absent.
void PutTraceIds(const TraceIds& ids, Labels& attributes);

}  // namespace brazier
