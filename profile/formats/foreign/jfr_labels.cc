#include "profile/formats/foreign/jfr_labels.h"

#include "profile/formats/common/wire.h"
#include "profile/formats/foreign/jfr_chunk.h"

namespace brazier::jfr {
namespace {

enum : uint32_t { kContexts = 1, kStrings };
enum : uint32_t { kContextLabels = 1 };
enum : uint32_t { kKey = 1, kValue };  // of a map's entry

constexpr size_t kBytesPerEntry = 64;
constexpr Malformed kBadLabels = {"its labels are malformed or cut short"};

template <typename Result>
Result FieldOf(absl::string_view entry, uint32_t field, Result (*read)(wire::Reader&)) {
  wire::Reader in = wire::Open(entry);
  return in.next(field) ? read(in) : Result{};
}

}  // namespace

ContextLabels::ContextLabels(absl::string_view message, size_t max_bytes) try
    : allowance_(max_bytes) {
  for (const uint32_t table : {kContexts, kStrings}) {
    for (wire::Reader in = wire::Open(message); in.next(table);) {
      const absl::string_view entry = wire::Bytes(in);
      Charge(kBytesPerEntry);
      (table == kContexts ? contexts_ : strings_)[FieldOf(entry, kKey, wire::Number)] =
          FieldOf(entry, kValue, wire::Bytes);
    }
  }
} catch (const protozero::exception&) {
  throw kBadLabels;
}

Labels ContextLabels::Of(uint64_t context) try {
  Labels labels;
  const auto found = contexts_.find(context);
  if (found == contexts_.end()) return labels;
  Charge(found->second.size());
  for (wire::Reader in = wire::Open(found->second); in.next(kContextLabels);) {
    const absl::string_view entry = wire::Bytes(in);
    Charge(kBytesPerEntry);
    labels.emplace(Text(FieldOf(entry, kKey, wire::Number)),
                   Text(FieldOf(entry, kValue, wire::Number)));
  }
  labels.erase("");
  return labels;
} catch (const protozero::exception&) {
  throw kBadLabels;
}

std::string ContextLabels::Text(uint64_t number) {
  const auto found = strings_.find(number);
  const absl::string_view text =
      found == strings_.end() ? "" : found->second.substr(0, Chunk::kMaxText);
  Charge(text.size());
  return std::string(text);
}

// A small message can refer to a large entry many times, so all that is read is charged.
void ContextLabels::Charge(size_t bytes) {
  if (bytes > allowance_) throw TooLarge();
  allowance_ -= bytes;
}

}  // namespace brazier::jfr
