#include "profile/trace_ids.h"

#include <charconv>

#include "absl/strings/str_cat.h"

namespace brazier {
namespace {

constexpr size_t kDigits = 16;  // of 64 bits

bool ParseHex(absl::string_view text, uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, 16);
  return text.empty() || (error == std::errc() && end == text.end());
}

absl::Hex Digits(uint64_t number) { return absl::Hex(number, absl::kZeroPad16); }

}  // namespace

std::string TraceIds::TraceText() const {
  return has_trace() ? absl::StrCat(Digits(trace_high), Digits(trace_low)) : "";
}

std::string TraceIds::SpanText() const { return span != 0 ? absl::StrCat(Digits(span)) : ""; }

std::optional<TraceIds> ParseTraceId(absl::string_view text) {
  if (text.size() < kDigits || text.size() > 2 * kDigits) return std::nullopt;
  const size_t high = text.size() - kDigits;
  TraceIds ids;
  if (!ParseHex(text.substr(0, high), ids.trace_high) ||
      !ParseHex(text.substr(high), ids.trace_low)) {
    return std::nullopt;
  }
  return ids;
}

std::optional<TraceIds> ParseSpanId(absl::string_view text) {
  TraceIds ids;
  if (text.size() != kDigits || !ParseHex(text, ids.span)) return std::nullopt;
  return ids;
}

TraceIds TakeTraceIds(Labels& attributes) {
  TraceIds ids;
  if (const auto trace = attributes.extract(kTraceId))
    ids = ParseTraceId(trace.mapped()).value_or(TraceIds());
  if (const auto span = attributes.extract(kSpanId))
    ids.span = ParseSpanId(span.mapped()).value_or(TraceIds()).span;
  return ids;
}

void PutTraceIds(const TraceIds& ids, Labels& attributes) {
  if (ids.has_trace()) attributes[kTraceId] = ids.TraceText();
  if (ids.span != 0) attributes[kSpanId] = ids.SpanText();
}

}  // namespace brazier
