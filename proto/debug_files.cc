// As in agent/elf/elf_identity.cc.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "proto/debug_files.h"

#include <openssl/sha.h>

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/units.h"

namespace brazier {
namespace {

constexpr char kHex[] = "0123456789abcdef";
constexpr char kInNamespaces[] = "abcdefghijklmnopqrstuvwxyz0123456789-";

bool IsMadeOf(const std::string& text, const char* characters, size_t least, size_t most) {
  return text.size() >= least && text.size() <= most &&
         text.find_first_not_of(characters) == text.npos;
}

}  // namespace

std::string DebugFileName::Text() const {
  return absl::StrCat(id, ".", digest, ".", size, ".", name_space);
}

absl::StatusOr<DebugFileName> DebugFileName::Parse(absl::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(text, '.');
  DebugFileName name;
  if (fields.size() != 4 || !absl::SimpleAtoi(fields[2], &name.size))
    return absl::InvalidArgumentError("not the name of a debug file");
  name = {fields[3], fields[0], fields[1], name.size};
  RETURN_IF_ERROR(name.Check());
  return name;
}

absl::Status DebugFileName::Check() const {
  if (!IsMadeOf(name_space, kInNamespaces, 0, 63))
    return absl::InvalidArgumentError("a namespace is up to 63 of a-z, 0-9 and -");
  if (!IsMadeOf(id, kHex, 8, 80))
    return absl::InvalidArgumentError("an id is 8 to 80 digits of lower-case hex");
  if (!IsMadeOf(digest, kHex, 64, 64))
    return absl::InvalidArgumentError("a digest is 64 digits of lower-case hex");
  if (size == 0 || size > kMaxDebugFileBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a debug file has from one byte to ", FormatSize(kMaxDebugFileBytes)));
  }
  return absl::OkStatus();
}

uint64_t DebugFileName::SizeOfPart(uint32_t part) const {
  return part < parts() ? std::min(kDebugPartBytes, size - part * kDebugPartBytes) : 0;
}

struct DebugFileDigest::State : SHA256_CTX {};

DebugFileDigest::DebugFileDigest() : state_(std::make_unique<State>()) {
  SHA256_Init(state_.get());
}
DebugFileDigest::~DebugFileDigest() = default;

void DebugFileDigest::Add(absl::string_view bytes) {
  SHA256_Update(state_.get(), bytes.data(), bytes.size());
}

std::string DebugFileDigest::Finish() {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256_Final(digest, state_.get());
  return absl::BytesToHexString(BytesOf(digest));
}

}  // namespace brazier
