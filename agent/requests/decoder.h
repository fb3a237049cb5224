// From a copy of a thread's request (agent/bpf/request_reader.h) to a sample's attributes.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "agent/requests/kept_attributes.h"
#include "profile/labels.h"

namespace brazier {

// The keys of a process's records that mean something to us, by their indexes.
struct RecordKeys {
  static constexpr size_t kMaxKept = 32;

  RecordKeys() = default;
  RecordKeys(const std::vector<std::string>& names, const KeptAttributes& kept);

  size_t count = 0;  // kept or not
  std::vector<std::pair<uint8_t, std::string>> kept;
};

struct DecodedRequest {
  Labels attributes;
  bool cut = false;          // the thread publishes more than was read
  bool unknown_key = false;  // the process may have named more keys by now
};

// Gives the text at an address if that never changes, or else "".
using ReadConstant = absl::FunctionRef<std::string(uint64_t address, size_t size)>;

// `copy` may hold anything.
DecodedRequest DecodeRequest(absl::string_view copy, const RecordKeys& keys,
                             const KeptAttributes& kept, ReadConstant read_constant);

// "attribute.KEY", with '_' for what a name may not hold.
std::string AttributeFor(absl::string_view key);

}  // namespace brazier
