// The encoding of a flight recording, without what its events mean.
//
// A file is a series of chunks. Each has a header, and then events that start with their size and
// type. Type 0 describes the fields of all others. Type 1 holds pools of constants, such as stacks
// and classes, to which the events of the same chunk refer by key. The JDK's own reader, in
// jdk.jfr.internal.consumer, is the only specification.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "base/byte_cursor.h"
#include "base/status.h"

namespace brazier::jfr {

// Thrown by everything here.
struct Malformed {
  const char* what;
};

inline constexpr size_t kLongestNumber = 9;

// As LEB128, but a ninth byte is the last and gives all its bits.
inline uint64_t Number(ByteCursor& in) {
  const absl::string_view rest = in.rest();
  uint64_t value = 0;
  for (size_t at = 0; at < rest.size(); ++at) {
    const auto byte = static_cast<uint8_t>(rest.data()[at]);
    const bool last = byte < 0x80 || at + 1 == kLongestNumber;
    value |= uint64_t{last ? byte : byte & 0x7fU} << 7 * at;
    if (!last) continue;
    in.Take(at + 1);
    return value;
  }
  throw Malformed{"a number runs past the end of its event"};
}

struct Header {
  static constexpr size_t kSize = 68;
  explicit Header(absl::string_view bytes);

  // Unix nanoseconds, and a length of time.
  int64_t Time(uint64_t ticks) const;
  int64_t Nanoseconds(uint64_t ticks) const;

  int major = 0;
  uint64_t size = 0;  // of the chunk; 0 while it is being written
  int64_t start = 0;  // Unix nanoseconds
  int64_t duration = 0;
  uint64_t start_ticks = 0;
  double nanoseconds_per_tick = 0;
};

struct Type {
  enum Kind : uint8_t { kRecord, kByte, kFloat, kDouble, kNumber, kString };
  struct Field {
    absl::string_view name;
    const Type* type = nullptr;
    bool pooled = false;  // it holds a key
    bool array = false;

    bool is_number() const { return !array && (pooled || type->kind == kNumber); }
  };

  absl::string_view name;
  Kind kind = kRecord;
  std::vector<Field> fields;
};

// A field of one record. It is empty if the record's type has no such field.
struct Value {
  uint64_t number = 0;  // also a key, or an array's length
  const Type::Field* field = nullptr;
  absl::string_view bytes;  // from a string's start, or an array's first element, onwards
};

// Reads past one field.
Value ReadField(ByteCursor& in, const Type::Field& field, int depth = 0);

// Picks fields by their names, since each writer and version has its own set and order.
template <size_t N>
class Picker {
 public:
  Picker(const Type* type, const std::array<absl::string_view, N>& names) {
    if (type == nullptr) return;
    for (const Type::Field& field : type->fields)
      slots_.emplace_back(&field, std::ranges::find(names, field.name) - names.begin());
  }

  // Reads past one record.
  std::array<Value, N> Read(ByteCursor& in) const {
    std::array<Value, N> values;
    for (const auto& [field, slot] : slots_) {
      const Value value = field->is_number() ? Value{Number(in), field} : ReadField(in, *field);
      if (slot < N) values[slot] = value;
    }
    return values;
  }

  // All are empty if there is no record.
  std::array<Value, N> Read(std::optional<ByteCursor>&& in) const {
    return in ? Read(*in) : std::array<Value, N>{};
  }

 private:
  std::vector<std::pair<const Type::Field*, size_t>> slots_;
};

class Chunk {
 public:
  // Longer text is cut, so that no name costs much, however many records refer to it.
  static constexpr size_t kMaxText = 1024;
  static constexpr size_t kBytesPerConstant = 128;  // in the index, and in what is cached of it

  // `body` follows the header, and must outlive the chunk. If it is `cut` short, its last event is
  // left out. The index of its constants takes `max_bytes` at most.
  Chunk(absl::string_view body, bool cut, size_t max_bytes);
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;

  // Calls `visit` with each event's type id and fields, until that gives false.
  template <typename Visit>
  void ForEachEvent(Visit visit) const {
    for (absl::string_view rest = body_; !rest.empty();) {
      if (cut_ && rest.size() < 2 * kLongestNumber) return;
      ByteCursor in(rest);
      const uint64_t size = Number(in), type = Number(in);
      const size_t head = rest.size() - in.rest().size();
      if (cut_ && (size < head || size > rest.size())) return;
      if (size < head || size > rest.size()) throw Malformed{"an event has the wrong size"};
      if (!visit(type, ByteCursor(rest.substr(head, size - head)))) return;
      rest.remove_prefix(size);
    }
  }

  const absl::node_hash_map<uint64_t, Type>& types() const { return types_; }  // by id
  const Type* TypeNamed(absl::string_view name) const;

  // The constant of that type which `key` refers to.
  std::optional<ByteCursor> Constant(const Type* type, const Value& key) const;

  // Of a string, or of a constant whose first field is one, as a symbol's is. It lasts as long as
  // the chunk.
  absl::string_view Text(const Value& value);

 private:
  using Key = std::pair<const Type*, uint64_t>;

  void ReadMetadata(ByteCursor in);
  void ReadPools(ByteCursor in, size_t max_bytes);
  absl::string_view ReadString(ByteCursor in, bool may_refer);
  absl::string_view PooledText(Key key);

  const absl::string_view body_;
  const bool cut_;
  absl::node_hash_map<uint64_t, Type> types_;
  const Type* string_type_ = nullptr;
  absl::flat_hash_map<Key, const char*> constants_;
  absl::flat_hash_map<Key, absl::string_view> texts_;
  std::deque<std::string> converted_;  // strings that were not UTF-8
};

}  // namespace brazier::jfr
