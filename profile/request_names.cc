#include "profile/request_names.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "profile/attributes.h"

namespace brazier {
namespace {

using enum RequestNames::Role;

struct Convention {
  absl::string_view name;
  RequestNames::Role role;
};

// The best first. A path or a URL is no route: it has any number of values, and they may be
// personal.
constexpr Convention kConventions[] = {
    {kEndpoint, kRoute},
    {"http.route", kRoute},
    {"http_route", kRoute},
    {"route", kRoute},
    {"trace endpoint", kResource},
    {"datadog.trace_endpoint", kResource},
    {"rpc.method", kMethod},
    {"rpc_method", kMethod},
    {"grpc.method", kMethod},
    {"grpc_method", kMethod},
    {"span_name", kRootSpanName},  // Pyroscope's SDKs name a process's root span
    {"rpc.service", kService},
    {"rpc_service", kService},
    {"grpc.service", kService},
    {"grpc_service", kService},
    {kTraceId, kTrace},
    {"trace.id", kTrace},
    {"trace id", kTrace},
    {"traceID", kTrace},
    {"traceId", kTrace},
    {kSpanId, kSpan},
    {"span.id", kSpan},
    {"spanID", kSpan},
    {"spanId", kSpan},
    {"profile_id", kSpan},  // Pyroscope's earlier name
    {"span id", kDecimalSpan},
    {"local root span id", kUnusedId},
};
static_assert(std::size(kConventions) == RequestNames::kNames);

size_t IndexOf(absl::string_view name) {
  return std::ranges::find(kConventions, name, &Convention::name) - kConventions;
}

}  // namespace

RequestNames::Role RequestNames::RoleOf(absl::string_view name) {
  const size_t index = IndexOf(name);
  return index < kNames ? kConventions[index].role : kOther;
}

bool RequestNames::IsPerRequest(absl::string_view name) {
  const Role role = RoleOf(name);
  return role != kRoute && role != kMethod && role != kService && role != kOther;
}

RequestNames::Role RequestNames::Add(absl::string_view name, absl::string_view value) {
  const size_t index = IndexOf(name);
  if (index == kNames) return kOther;
  values_[index] = value;
  return kConventions[index].role;
}

absl::string_view RequestNames::Best(Role role) const {
  for (size_t i = 0; i < kNames; ++i) {
    if (kConventions[i].role == role && !values_[i].empty()) return values_[i];
  }
  return "";
}

void RequestNames::Put(TraceIds ids, Labels& attributes) const {
  PutTraceIds(ids.empty() ? Ids() : ids, attributes);
  for (const Role role : {kRoute, kResource, kMethod, kRootSpanName}) {
    const absl::string_view best = Best(role);
    if (best.empty()) continue;
    const bool is_bare =
        role == kMethod && !Best(kService).empty() && !absl::StrContains(best, '/');
    attributes[kEndpoint] = is_bare ? absl::StrCat(Best(kService), "/", best) : std::string(best);
    return;
  }
}

TraceIds RequestNames::Ids() const {
  constexpr size_t kUuidLength = 36;
  const absl::string_view trace = Best(kTrace), decimal = Best(kDecimalSpan);
  TraceIds ids =
      (trace.size() == kUuidLength ? ParseTraceId(absl::StrReplaceAll(trace, {{"-", ""}}))
                                   : ParseTraceId(trace))
          .value_or(TraceIds{});
  if (const std::optional<TraceIds> span = ParseSpanId(Best(kSpan))) {
    ids.span = span->span;
  } else if (int64_t wrapped = 0; absl::SimpleAtoi(decimal, &wrapped)) {
    ids.span = wrapped;  // Datadog's are negative where a label's number has wrapped
  } else if (!absl::SimpleAtoi(decimal, &ids.span)) {
    ids.span = 0;
  }
  return ids;
}

}  // namespace brazier
