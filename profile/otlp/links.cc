#include "profile/otlp/links.h"

#include <endian.h>

namespace brazier::otlp {

std::string WriteLink(const TraceIds& ids) {
  const uint64_t words[] = {htobe64(ids.trace_high), htobe64(ids.trace_low), htobe64(ids.span)};
  const absl::string_view both(reinterpret_cast<const char*>(words), sizeof words);
  std::string bytes;
  wire::Writer link(bytes);
  wire::Put(link, kLinkTrace, both.substr(0, 16));
  wire::Put(link, kLinkSpan, both.substr(16));
  return bytes;
}

std::optional<TraceIds> ReadLink(Message link) {
  const absl::string_view trace = link.Text(kLinkTrace), span = link.Text(kLinkSpan);
  if ((!trace.empty() && trace.size() != 16) || (!span.empty() && span.size() != 8))
    return std::nullopt;
  uint64_t words[3] = {};
  std::copy(trace.begin(), trace.end(), reinterpret_cast<char*>(&words[0]));
  std::copy(span.begin(), span.end(), reinterpret_cast<char*>(&words[2]));
  return TraceIds{be64toh(words[0]), be64toh(words[1]), be64toh(words[2])};
}

}  // namespace brazier::otlp
