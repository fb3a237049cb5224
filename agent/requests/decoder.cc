#include "agent/requests/decoder.h"

#include <algorithm>
#include <array>
#include <list>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "agent/bpf/request_reader.h"
#include "agent/unwind/host_walk.h"
#include "base/byte_cursor.h"
#include "profile/attributes.h"
#include "profile/label_names.h"
#include "profile/trace_ids.h"

namespace brazier {
namespace {

// The first few say what a request's endpoint is, the best first.
enum Role : uint8_t {
  kOwnEndpoint,
  kRoute,
  kResource,
  kMethod,
  kRootSpanName,
  kService,  // of kMethod
  kTrace,
  kSpan,
  kDecimalSpan,
  kOther,
};

// A path or a URL is no route: it has any number of values, and they may be personal.
constexpr std::pair<absl::string_view, Role> kConventions[] = {
    {"endpoint", kOwnEndpoint},
    {"http.route", kRoute},
    {"http_route", kRoute},
    {"route", kRoute},
    {"trace endpoint", kResource},
    {"datadog.trace_endpoint", kResource},
    {"rpc.method", kMethod},
    {"rpc_method", kMethod},
    {"grpc.method", kMethod},
    {"grpc_method", kMethod},
    {"span_name", kRootSpanName},
    {"rpc.service", kService},
    {"rpc_service", kService},
    {"grpc.service", kService},
    {"grpc_service", kService},
    {"trace_id", kTrace},
    {"trace.id", kTrace},
    {"trace id", kTrace},
    {"traceID", kTrace},
    {"traceId", kTrace},
    {"span_id", kSpan},
    {"span.id", kSpan},
    {"spanID", kSpan},
    {"spanId", kSpan},
    {"span id", kDecimalSpan},
};

Role RoleOf(absl::string_view key) {
  const auto* found =
      std::ranges::find(kConventions, key, [](const auto& each) { return each.first; });
  return found != std::end(kConventions) ? found->second : kOther;
}

bool IsListed(const KeptAttributes& kept, absl::string_view key) {
  return std::ranges::find(kept.keys, key) != kept.keys.end();
}

uint64_t BigEndianAt(absl::string_view bytes, size_t at) {
  return __builtin_bswap64(LoadAt<uint64_t>(bytes, at));
}

// Gathers a request's pairs, of which the last for a key counts. They must outlive it.
class Request {
 public:
  explicit Request(const KeptAttributes& kept) : kept_(kept) {}

  void Add(absl::string_view key, absl::string_view value) {
    const Role role = RoleOf(key);
    values_[role] = value;
    if (key.empty() || !((kept_.all && role == kOther) || IsListed(kept_, key))) return;
    std::string name = AttributeFor(key);
    if (decoded.attributes.size() < KeptAttributes::kMaxOthers ||
        decoded.attributes.contains(name)) {
      decoded.attributes[std::move(name)] = std::string(value);
    } else {
      decoded.cut = true;
    }
  }

  // A record's own ids come before any that its attributes give.
  void Finish(TraceIds ids) {
    if (ids.empty()) ids = IdsOfPairs();
    PutTraceIds(ids, decoded.attributes);
    const auto* best = std::find_if(values_.data(), &values_[kService],
                                    [](absl::string_view value) { return !value.empty(); });
    if (best == &values_[kService]) return;
    const bool bare_method =
        best == &values_[kMethod] && !values_[kService].empty() && !absl::StrContains(*best, '/');
    decoded.attributes.emplace(
        kEndpoint, bare_method ? absl::StrCat(values_[kService], "/", *best) : std::string(*best));
  }

  DecodedRequest decoded;

 private:
  TraceIds IdsOfPairs() const {
    constexpr size_t kUuidLength = 36;
    const absl::string_view trace = values_[kTrace];
    TraceIds ids =
        (trace.size() == kUuidLength ? ParseTraceId(absl::StrReplaceAll(trace, {{"-", ""}}))
                                     : ParseTraceId(trace))
            .value_or(TraceIds{});
    if (const std::optional<TraceIds> span = ParseSpanId(values_[kSpan])) {
      ids.span = span->span;
    } else if (!absl::SimpleAtoi(values_[kDecimalSpan], &ids.span)) {
      ids.span = 0;
    }
    return ids;
  }

  const KeptAttributes& kept_;
  std::array<absl::string_view, kOther + 1> values_;
};

void DecodeRecord(ByteCursor in, const RecordKeys& keys, Request& request) {
  const absl::string_view head = in.Take(BZ_RECORD_BYTES);
  while (!in.done()) {
    const uint8_t index = in.Byte();
    const absl::string_view value = in.Take(in.Byte());
    if (in.failed()) break;
    request.decoded.unknown_key |= index >= keys.count;
    const auto key =
        std::ranges::find(keys.kept, index, [](const auto& each) { return each.first; });
    if (key != keys.kept.end()) request.Add(key->second, value);
  }
  request.Finish({BigEndianAt(head, 0), BigEndianAt(head, 8), BigEndianAt(head, 16)});
}

void DecodeLabels(ByteCursor in, ReadConstant read_constant, Request& request) {
  std::list<std::string> constants;
  const auto next_text = [&]() -> absl::string_view {
    const auto size = in.Fixed<uint16_t>();
    if ((size & BZ_TEXT_ABSENT) == 0) return in.Take(size);
    const std::string& text = constants.emplace_back(
        read_constant(in.Fixed<uint64_t>(), std::min<size_t>(size - BZ_TEXT_ABSENT, BZ_MAX_TEXT)));
    request.decoded.cut |= text.empty();
    return text;
  };
  while (!in.done()) {
    const absl::string_view key = next_text();
    const absl::string_view value = next_text();
    if (!in.failed()) request.Add(key, value);
  }
  request.Finish({});
}

}  // namespace

RecordKeys::RecordKeys(const std::vector<std::string>& names, const KeptAttributes& wanted)
    : count(names.size()) {
  // Those with a role come first, so that others cannot crowd them out.
  for (const bool others : {false, true}) {
    for (size_t i = 0; i < names.size() && kept.size() < kMaxKept; ++i) {
      const std::string& name = names[i];
      if (name.size() <= kMaxAttributeName && others == (RoleOf(name) == kOther) &&
          (!others || wanted.all || IsListed(wanted, name)))
        kept.emplace_back(i, name);
    }
  }
}

DecodedRequest DecodeRequest(absl::string_view copy, const RecordKeys& keys,
                             const KeptAttributes& kept, ReadConstant read_constant) {
  Request request(kept);
  request.decoded.cut = LoadAt<uint8_t>(copy, BZ_REQUEST_CUT_AT) != 0;
  const ByteCursor in(absl::ClippedSubstr(copy, BZ_REQUEST_START));
  if (LoadAt<uint8_t>(copy, BZ_REQUEST_FORM_AT) == BZ_REQUEST_RECORD) {
    DecodeRecord(in, keys, request);
  } else {
    DecodeLabels(in, read_constant, request);
  }
  return std::move(request.decoded);
}

std::string AttributeFor(absl::string_view key) {
  return LabelNameOf(absl::StrCat("attribute.", key));
}

}  // namespace brazier
