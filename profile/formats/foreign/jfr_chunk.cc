#include "profile/formats/foreign/jfr_chunk.h"

#include <endian.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "profile/fold.h"

namespace brazier::jfr {
namespace {

enum EventId : uint8_t { kMetadata, kPools };
enum Encoding : uint8_t { kNull, kEmpty, kInPool, kUtf8, kUtf16, kLatin1 };

constexpr int kMaxNesting = 16;
constexpr size_t kMaxMetadata = 8 << 20;  // the JDK's is 100 KiB
constexpr size_t kMaxMetadataStrings = 1 << 18;
constexpr size_t kMaxFields = 1 << 16;  // of all types together; also the most types

// Of things that each take a byte at least.
size_t Count(ByteCursor& in) {
  const uint64_t count = Number(in);
  if (count > in.rest().size()) throw Malformed{"a count is larger than its event"};
  return count;
}

void SkipString(ByteCursor& in) {
  switch (in.Byte()) {
    case kNull:
    case kEmpty:
      break;
    case kInPool:
      Number(in);
      break;
    case kUtf8:
    case kLatin1:
      in.Take(Count(in));
      break;
    case kUtf16:
      for (size_t left = Count(in); left > 0; --left) Number(in);
      break;
    default:
      throw Malformed{"a string has an unknown encoding"};
  }
}

// Every value takes a byte at least, so the work is bounded by the bytes and the nesting.
uint64_t ReadValue(ByteCursor& in, const Type& type, int depth) {
  switch (type.kind) {
    case Type::kNumber:
      return Number(in);
    case Type::kByte:
      return in.Byte();
    case Type::kFloat:
    case Type::kDouble:
      in.Take(type.kind == Type::kFloat ? 4 : 8);
      break;
    case Type::kString:
      SkipString(in);
      break;
    case Type::kRecord:
      if (type.fields.empty()) throw Malformed{"a value's type has no fields"};
      if (depth == kMaxNesting) throw Malformed{"a value is nested too deeply"};
      for (const Type::Field& field : type.fields) ReadField(in, field, depth + 1);
  }
  return 0;
}

// As a stack's frames are, which make up most of a file.
bool IsAllNumbers(const Type& type) {
  return type.kind == Type::kRecord && !type.fields.empty() &&
         std::ranges::all_of(type.fields, &Type::Field::is_number);
}

// Without a branch on each byte, since their lengths cannot be foreseen.
void SkipNumbers(ByteCursor& in, uint64_t count) {
  const absl::string_view rest = in.rest();
  size_t at = 0;
  for (size_t length = 0; count > 0 && at < rest.size(); ++at) {
    const bool longest = ++length == kLongestNumber;
    const bool last = static_cast<uint8_t>(rest.data()[at]) < 0x80 || longest;
    count -= last;
    length *= !last;
  }
  if (count > 0) throw Malformed{"an array runs past the end of its event"};
  in.Take(at);
}

Type::Kind KindOf(absl::string_view name) {
  if (name == "boolean" || name == "byte") return Type::kByte;
  if (name == "char" || name == "short" || name == "int" || name == "long") return Type::kNumber;
  if (name == "float") return Type::kFloat;
  if (name == "double") return Type::kDouble;
  return name == "java.lang.String" ? Type::kString : Type::kRecord;
}

// The metadata is a tree of elements with attributes. A "class" holds its "field"s.
class MetadataReader {
 public:
  MetadataReader(ByteCursor& in, std::vector<absl::string_view> strings,
                 absl::node_hash_map<uint64_t, Type>& types)
      : in_(in), strings_(std::move(strings)), types_(types) {}

  void ReadElement(Type* parent, int depth) {
    if (depth == kMaxNesting) throw Malformed{"its metadata is nested too deeply"};
    const absl::string_view element = String();
    absl::string_view name, id, type_id;
    Type::Field field;
    for (size_t left = Count(in_); left > 0; --left) {
      const absl::string_view key = String(), value = String();
      if (key == "name") name = value;
      if (key == "id") id = value;
      if (key == "class") type_id = value;
      if (key == "constantPool") field.pooled = true;
      if (key == "dimension") field.array = value != "0";
    }
    Type* type = nullptr;
    if (element == "class") {
      type = &TypeOf(id);
      *type = {name, KindOf(name)};
    } else if (element == "field" && parent != nullptr) {
      if (++fields_ > kMaxFields) throw Malformed{"its types have over 65,536 fields"};
      field.name = name;
      field.type = &TypeOf(type_id);
      parent->fields.push_back(field);
    }
    for (size_t left = Count(in_); left > 0; --left) ReadElement(type, depth + 1);
  }

 private:
  absl::string_view String() {
    const uint64_t index = Number(in_);
    if (index >= strings_.size()) throw Malformed{"its metadata lacks a string"};
    return strings_[index];
  }

  // A field may come before its type.
  Type& TypeOf(absl::string_view id) {
    uint64_t number = 0;
    if (!absl::SimpleAtoi(id, &number)) throw Malformed{"a type's id is not a number"};
    if (types_.size() > kMaxFields) throw Malformed{"it has over 65,536 types"};
    return types_[number];
  }

  ByteCursor& in_;
  const std::vector<absl::string_view> strings_;
  absl::node_hash_map<uint64_t, Type>& types_;
  size_t fields_ = 0;
};

}  // namespace

Header::Header(absl::string_view bytes) {
  const auto at = [&](size_t offset) { return be64toh(LoadAt<uint64_t>(bytes, offset)); };
  major = be16toh(LoadAt<uint16_t>(bytes, 4));
  size = at(8);
  start = std::max<int64_t>(0, static_cast<int64_t>(at(32)));
  duration = std::max<int64_t>(0, static_cast<int64_t>(at(40)));
  start_ticks = at(48);
  nanoseconds_per_tick = at(56) == 0 ? 0 : 1e9 / static_cast<double>(at(56));
}

int64_t Header::Nanoseconds(uint64_t ticks) const {
  const double length = static_cast<double>(static_cast<int64_t>(ticks)) * nanoseconds_per_tick;
  return static_cast<int64_t>(std::clamp(length, -9e18, 9e18));
}

int64_t Header::Time(uint64_t ticks) const {
  return std::max<int64_t>(0, SaturatingAdd(start, Nanoseconds(ticks - start_ticks)));
}

Value ReadField(ByteCursor& in, const Type::Field& field, int depth) {
  const auto read_one = [&] {
    const uint64_t number = field.pooled ? Number(in) : ReadValue(in, *field.type, depth);
    if (in.failed()) throw Malformed{"a value runs past the end of its event"};
    return number;
  };
  Value value = {field.array ? Count(in) : 0, &field, in.rest()};
  if (!field.array) {
    value.number = read_one();
  } else if (value.number > 0 && !field.pooled && IsAllNumbers(*field.type)) {
    SkipNumbers(in, value.number * field.type->fields.size());
  } else {
    for (size_t i = 0; i < value.number; ++i) read_one();
  }
  return value;
}

Chunk::Chunk(absl::string_view body, bool cut, size_t max_bytes) : body_(body), cut_(cut) {
  // The header points at both kinds of event, but not in a chunk that was still being written.
  std::optional<ByteCursor> metadata;
  ForEachEvent([&](uint64_t type, ByteCursor in) {
    if (type == kMetadata) metadata = in;  // a later one has all the types of an earlier one
    return true;
  });
  if (!metadata && !cut) throw Malformed{"a chunk has no metadata"};
  if (!metadata) return;
  ReadMetadata(*metadata);
  string_type_ = TypeNamed("java.lang.String");
  ForEachEvent([&](uint64_t type, ByteCursor in) {
    if (type == kPools) ReadPools(in, max_bytes);
    return true;
  });
}

void Chunk::ReadMetadata(ByteCursor in) {
  if (in.rest().size() > kMaxMetadata) throw Malformed{"its metadata is over 8 MiB"};
  for (int i = 0; i < 3; ++i) Number(in);  // its time, duration and serial number
  const size_t count = Count(in);
  if (count > kMaxMetadataStrings) throw Malformed{"its metadata has over 262,144 strings"};
  std::vector<absl::string_view> strings(count);
  for (absl::string_view& text : strings) {
    text = ReadString(in, /*may_refer=*/false);
    SkipString(in);
  }
  MetadataReader(in, std::move(strings), types_).ReadElement(nullptr, 0);
}

void Chunk::ReadPools(ByteCursor in, size_t max_bytes) {
  for (int i = 0; i < 3; ++i) Number(in);  // its time, duration and distance from the last
  in.Byte();                               // why it was written
  for (size_t pools = Count(in); pools > 0; --pools) {
    const auto type = types_.find(Number(in));
    if (type == types_.end() && cut_) return;
    if (type == types_.end()) throw Malformed{"a pool has an unknown type"};
    const Type::Field constant = {.type = &type->second};
    for (size_t left = Count(in); left > 0; --left) {
      const Key key(constant.type, Number(in));
      constants_.try_emplace(key, ReadField(in, constant).bytes.data());
      if (constants_.size() > max_bytes / kBytesPerConstant)
        throw Malformed{"a chunk has more constants than memory allows"};
    }
  }
}

const Type* Chunk::TypeNamed(absl::string_view name) const {
  const auto found =
      std::ranges::find_if(types_, [&](const auto& entry) { return entry.second.name == name; });
  return found == types_.end() ? nullptr : &found->second;
}

std::optional<ByteCursor> Chunk::Constant(const Type* type, const Value& key) const {
  const auto found = constants_.find(Key(type, key.number));
  if (key.field == nullptr || found == constants_.end()) return std::nullopt;
  return ByteCursor(body_.substr(found->second - body_.data()));
}

absl::string_view Chunk::Text(const Value& value) {
  if (value.field == nullptr || value.field->array) return "";
  if (value.field->pooled) return PooledText({value.field->type, value.number});
  if (value.field->type->kind != Type::kString) return "";
  return ReadString(ByteCursor(value.bytes), /*may_refer=*/true);
}

absl::string_view Chunk::PooledText(Key key) {
  if (const auto known = texts_.find(key); known != texts_.end()) return known->second;
  const auto found = constants_.find(key);
  if (found == constants_.end()) return "";
  ByteCursor in(body_.substr(found->second - body_.data()));
  const Type& type = *key.first;
  absl::string_view text;
  if (type.kind == Type::kString) {
    text = ReadString(in, /*may_refer=*/false);
  } else if (!type.fields.empty() && type.fields[0].type->kind == Type::kString) {
    text = Text(ReadField(in, type.fields[0]));
  }
  return texts_[key] = text;
}

absl::string_view Chunk::ReadString(ByteCursor in, bool may_refer) {
  const uint8_t encoding = in.Byte();
  if (encoding == kInPool && may_refer) return PooledText({string_type_, Number(in)});
  if (encoding < kUtf8) return "";
  const size_t size = std::min(Count(in), kMaxText);
  if (encoding == kUtf8) return in.Take(size);
  std::u16string text(size, u'\0');
  for (char16_t& unit : text) unit = encoding == kLatin1 ? in.Byte() : Number(in);
  return converted_.emplace_back(ToUtf8(text));
}

}  // namespace brazier::jfr
