#include "agent/requests/decoder.h"

#include <algorithm>
#include <list>

#include "absl/strings/str_cat.h"
#include "agent/bpf/request_reader.h"
#include "agent/unwind/host_walk.h"
#include "base/byte_cursor.h"
#include "profile/attributes.h"
#include "profile/label_names.h"
#include "profile/request_names.h"

namespace brazier {
namespace {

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
    const bool is_other = names_.Add(key, value) == RequestNames::kOther;
    if (key.empty() || !((kept_.all && is_other) || IsListed(kept_, key))) return;
    std::string name = AttributeFor(key);
    if (decoded.attributes.size() < KeptAttributes::kMaxOthers ||
        decoded.attributes.contains(name)) {
      decoded.attributes[std::move(name)] = std::string(value);
    } else {
      decoded.cut = true;
    }
  }

  // A record's own ids come before any that its attributes give.
  void Finish(TraceIds ids) { names_.Put(ids, decoded.attributes); }

  DecodedRequest decoded;

 private:
  const KeptAttributes& kept_;
  RequestNames names_;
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
      if (name.size() <= kMaxAttributeName &&
          others == (RequestNames::RoleOf(name) == RequestNames::kOther) &&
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
