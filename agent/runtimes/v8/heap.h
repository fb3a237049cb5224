#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "agent/runtimes/v8/collections.h"
#include "agent/runtimes/v8/script_maps.h"

namespace brazier {

// Reads functions from V8's heap as it is now. Any address may be stale, so each object's type is
// checked.
class V8Heap {
 public:
  // Where the lines end in scripts for which V8 has no list, by address and id.
  using LineEnds = NameCache::Table<std::vector<int32_t>>;

  V8Heap(ProcessHandle& process, const V8Build& build, V8Collections& collections,
         LineEnds& line_ends, ScriptMaps* maps)
      : process_(process),
        collections_(collections),
        line_ends_(line_ends),
        maps_(maps),
        build_(build) {
    memory_.Forget();
  }

  // Where an object is, if the collector is moving it.
  uint64_t Current(uint64_t object);

  bool HasStamp(uint64_t shared, uint32_t stamp);

  // `position` is in characters from the start of its script. Without one, there is no line.
  std::optional<V8Frame> Function(uint64_t shared, std::optional<int32_t> position);

  // Zero if it has none.
  uint64_t Bytecode(uint64_t shared);

  // The source position of an offset in a function's bytecode.
  std::optional<int32_t> InterpretedPosition(uint64_t shared, int64_t offset);

  // The function, and those inlined into it at the address. Empty if they cannot be read.
  std::vector<V8Frame> Compiled(uint64_t shared, const bz_v8_code& code, uint64_t address);

  // Whether a file was left out for want of a proof, which a later sample will bring.
  bool provisional() const { return provisional_; }

 private:
  std::string FileOf(uint64_t shared, uint64_t script);
  uint64_t Member(uint64_t object, uint32_t offset) { return bz_v8_member(env_, object, offset); }
  uint64_t Element(uint64_t array, int64_t index);
  int64_t Length(uint64_t array);
  std::string ByteArray(uint64_t array);
  using PieceVisitor = absl::FunctionRef<bool(const TextPiece& piece)>;
  bool VisitPieces(uint64_t string, uint64_t from, uint64_t count, int depth, PieceVisitor visit);
  using TextVisitor = absl::FunctionRef<void(absl::string_view bytes, size_t width)>;
  bool VisitText(uint64_t string, uint64_t count, TextVisitor visit);
  std::optional<TextPiece> Source(uint64_t script);
  std::optional<std::string> Text(uint64_t string);
  const std::vector<int32_t>* FindLineEnds(uint64_t script);
  uint32_t Line(uint64_t script, int32_t position);
  std::vector<V8Frame> AtMaglevCall(uint64_t shared, const bz_v8_code& code, uint64_t address);

  ProcessHandle& process_;
  V8Collections& collections_;
  LineEnds& line_ends_;
  ScriptMaps* maps_;  // may be null
  const V8Build& build_;
  bz_env* env_ = process_.env();
  RemoteMemory& memory_ = process_.memory();
  const bz_v8_layout& layout_ = build_.layout;
  bool provisional_ = false;
};

}  // namespace brazier
