#include "agent/runtimes/v8/heap.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "agent/elf/source_frame.h"
#include "agent/runtimes/script_names.h"
#include "agent/runtimes/v8/maglev.h"
#include "agent/runtimes/v8/positions.h"

namespace brazier {
namespace {

constexpr int64_t kMaxTable = 1 << 20;
constexpr int32_t kMaxCountedSource = 256 << 10;
constexpr int kMaxStringDepth = 10;

// The same in every supported version.
enum {
  kArrayLength = 8,
  kStringLength = 12,
  kStringBody = 16,  // its characters, or the first string that it is made of
  kStringSecond = 24,
  kScriptSource = 8,
  kScriptName = 16,
  kScriptFirstLine = 24,
  kScriptLineEnds = 56,
  kScopePositions = 32,  // from V8 13; before, they follow the names
  kPositionsAfterData = 8,
};

// From V8 13.6: indices in the deoptimisation data, and an offset from the size of the
// instructions.
enum { kTranslations = 0, kFirstTranslationStart = 13, kEntrySize = 3, kMetadataSize = 4 };

// A string's type.
enum { kSequential = 0, kCons = 1, kExternal = 2, kSliced = 3, kThin = 5, kForm = 7 };
enum { kOneByte = 8, kUncached = 16 };

char16_t CharacterAt(absl::string_view bytes, size_t at, size_t width) {
  return width == 1 ? LoadAt<uint8_t>(bytes, at) : LoadAt<char16_t>(bytes, at);
}

}  // namespace

// Node's own modules are known by their whole names, such as node:internal/timers.
std::string JavascriptName(absl::string_view function, absl::string_view file,
                           uint32_t start_line) {
  std::string place(absl::StartsWith(file, "node:") ? file : BaseName(file));
  if (function.empty() && !place.empty() && start_line != 0)
    absl::StrAppend(&place, ":", start_line);
  return ScriptFrameName(function.empty() ? "(anonymous)" : function, place);
}

uint64_t V8Heap::Current(uint64_t object) {
  const uint64_t map = memory_.Get(object);
  return map % 8 == 0 ? map : object;
}

int64_t V8Heap::Length(uint64_t array) { return bz_v8_integer(memory_.Get(array + kArrayLength)); }

uint64_t V8Heap::Element(uint64_t array, int64_t index) {
  return index >= 0 && index < Length(array) ? memory_.Get(array + BZ_V8_ELEMENTS + 8 * index) : 0;
}

std::string V8Heap::ByteArray(uint64_t array) {
  const int64_t size = Length(array);
  return size > 0 && size <= kMaxTable ? memory_.Bytes(array + BZ_V8_ELEMENTS, size) : "";
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
bool V8Heap::VisitPieces(uint64_t string, uint64_t from, uint64_t count, int depth,
                         PieceVisitor visit) {
  const int type = bz_v8_type(env_, string);
  if (type < 0 || type >= BZ_V8_FIRST_NOT_STRING || depth > kMaxStringDepth) return false;
  const uint64_t length = memory_.Get<uint32_t>(string + kStringLength);
  if (from >= length || count == 0) return true;
  count = std::min(count, length - from);
  uint64_t data = string + kStringBody;
  switch (type & kForm) {
    case kSequential:
      break;
    case kExternal:
      if ((type & kUncached) != 0) return false;
      data = memory_.Get(string + kStringSecond);
      break;
    case kSliced:
      from += bz_v8_integer(memory_.Get(string + kStringSecond));
      [[fallthrough]];
    case kThin:
      return VisitPieces(Member(string, kStringBody), from, count, depth + 1, visit);
    case kCons: {
      const uint64_t first = Member(string, kStringBody);
      const uint64_t first_length = memory_.Get<uint32_t>(first + kStringLength);
      const uint64_t skipped = std::min(from, first_length);
      const uint64_t taken = std::min(count, first_length - skipped);
      return VisitPieces(first, from, count, depth + 1, visit) &&
             VisitPieces(Member(string, kStringSecond), from - skipped, count - taken, depth + 1,
                         visit);
    }
    default:
      return false;
  }
  const size_t width = (type & kOneByte) != 0 ? 1 : 2;
  return visit({data + from * width, count, width});
}

bool V8Heap::VisitText(uint64_t string, uint64_t count, TextVisitor visit) {
  return VisitPieces(string, 0, count, 0, [&](const TextPiece& piece) {
    const std::string bytes = memory_.Bytes(piece.address, piece.count * piece.width);
    visit(bytes, piece.width);
    return !bytes.empty();
  });
}

// V8 makes it one piece to compile it.
std::optional<TextPiece> V8Heap::Source(uint64_t script) {
  std::optional<TextPiece> whole;
  const auto take = [&](const TextPiece& piece) { return !std::exchange(whole, piece); };
  return VisitPieces(Member(script, kScriptSource), 0, UINT32_MAX, 0, take) ? whole : std::nullopt;
}

std::optional<std::string> V8Heap::Text(uint64_t string) {
  std::u16string text;
  const auto append = [&text](absl::string_view bytes, size_t width) {
    for (size_t at = 0; at < bytes.size(); at += width) text += CharacterAt(bytes, at, width);
  };
  if (!VisitText(string, kMaxScriptText, append)) return std::nullopt;
  return ToUtf8(text);
}

const std::vector<int32_t>* V8Heap::FindLineEnds(uint64_t script) {
  const std::pair<uint64_t, uint64_t> key(script, bz_v8_identity(env_, script, 0));
  if (const std::vector<int32_t>* known = line_ends_.Find(key)) return known;
  std::vector<int32_t> ends;
  size_t before = 0;
  const auto add = [&](absl::string_view bytes, size_t width) {
    for (size_t at = bytes.find('\n'); at != bytes.npos; at = bytes.find('\n', at + 1)) {
      if (at % width == 0 && CharacterAt(bytes, at, width) == u'\n')
        ends.push_back(before + at / width);
    }
    before += bytes.size() / width;
  };
  if (!VisitText(Member(script, kScriptSource), kMaxCountedSource, add)) return nullptr;
  return &line_ends_.Insert(key, ends, ends.size() * sizeof(int32_t));
}

// Node has V8 list the ends of lines, but not for the scripts in its start-up snapshot.
uint32_t V8Heap::Line(uint64_t script, int32_t position) {
  if (position < 0) return 0;
  const uint64_t ends = Member(script, kScriptLineEnds);
  int64_t before = 0;
  if (bz_v8_type(env_, ends) == build_.array_type) {
    for (int64_t end = Length(ends); before < end;) {
      const int64_t middle = (before + end) / 2;
      if (bz_v8_integer(Element(ends, middle)) < position) {
        before = middle + 1;
      } else {
        end = middle;
      }
    }
  } else {
    const std::vector<int32_t>* own =
        position <= kMaxCountedSource ? FindLineEnds(script) : nullptr;
    if (own == nullptr) return 0;
    before = std::ranges::lower_bound(*own, position) - own->begin();
  }
  return std::max<int64_t>(0, before + 1 + bz_v8_integer(memory_.Get(script + kScriptFirstLine)));
}

bool V8Heap::HasStamp(uint64_t shared, uint32_t stamp) {
  if (bz_v8_type(env_, shared) != layout_.shared_type) return false;
  const uint64_t identity = bz_v8_identity(env_, Member(shared, layout_.shared_script),
                                           memory_.Get<uint32_t>(shared + layout_.shared_number));
  return bz_v8_stamp(env_, &layout_, shared, identity) == stamp;
}

// No stamp covers it, and a script that has died may point at a newer one's name. It was alive at
// the sample, so a reading from before that is right.
std::string V8Heap::FileOf(uint64_t shared, uint64_t script) {
  const std::string file = Text(Member(script, kScriptName)).value_or("");
  const bool proved =
      process_.WasThereAtSample(absl::HashOf(bz_v8_identity(env_, script, 0), file), 1) ||
      process_.CountIsUnchanged(collections_.CountOf(shared)) || process_.thread().HasNotRun();
  provisional_ |= !proved;
  return proved ? file : "";
}

std::optional<V8Frame> V8Heap::Function(uint64_t shared, std::optional<int32_t> position) {
  if (bz_v8_type(env_, shared) != layout_.shared_type) return std::nullopt;
  const uint64_t declared = bz_v8_name(env_, &layout_, shared);
  std::optional<std::string> name = declared != 0 ? Text(declared) : "";
  if (!name) return std::nullopt;

  int32_t start = -1, end = -1;
  const uint64_t info = Member(shared, layout_.shared_name);
  if (bz_v8_type(env_, info) == layout_.scope_type) {
    bz_v8_scope scope{};
    bz_v8_read_scope(env_, &layout_, info, &scope);
    uint64_t slot = scope.names + ((scope.flags & BZ_V8_HAS_NAME) != 0 ? 16 : 0);
    if ((scope.flags & BZ_V8_HAS_INFERRED_NAME) != 0) {
      if (name->empty()) name = Text(Member(slot, 0)).value_or("");
      slot += 8;
    }
    if (layout_.major >= 13) slot = info + kScopePositions;
    start = bz_v8_integer(memory_.Get(slot));
    end = bz_v8_integer(memory_.Get(slot + 8));
  }
  V8Frame frame = {{.kind = FrameKind::kJavascript}};
  const uint64_t script = Member(shared, layout_.shared_script);
  if (bz_v8_type(env_, script) == layout_.script_type) {
    const std::string file = FileOf(shared, script);
    frame.file = file;
    frame.start_line = Line(script, start);
    frame.line = Line(script, position.value_or(-1));
    if (maps_ != nullptr && start >= 0 && end > start) {
      frame.script =
          maps_->Find(bz_v8_identity(env_, script, 0), file, [&] { return Source(script); });
      frame.function = {*name, static_cast<uint32_t>(start), static_cast<uint32_t>(end)};
      if (position >= 0) frame.function.position = *position;
    }
  }
  frame.name = JavascriptName(*name, frame.file, frame.start_line);
  return frame;
}

uint64_t V8Heap::Bytecode(uint64_t shared) {
  uint64_t data = Member(shared, BZ_V8_SHARED_DATA);
  if (bz_v8_type(env_, data) == layout_.code_type) data = Member(data, layout_.code_data);
  return bz_v8_type(env_, data) == build_.bytecode_type ? data : 0;
}

std::optional<int32_t> V8Heap::InterpretedPosition(uint64_t shared, int64_t offset) {
  const uint64_t bytecode = Bytecode(shared);
  if (!build_.known || offset >= Length(bytecode)) return std::nullopt;
  const auto found =
      FindPosition(ByteArray(Member(bytecode, build_.bytecode_positions)), offset, layout_.major);
  return found ? std::optional(found->character) : std::nullopt;
}

std::vector<V8Frame> V8Heap::AtMaglevCall(uint64_t shared, const bz_v8_code& code,
                                          uint64_t address) {
  const uint64_t sizes = code.object + layout_.code_size;
  const std::string safepoints =
      memory_.Bytes(code.start + memory_.Get<uint32_t>(sizes),
                    std::min<int64_t>(memory_.Get<uint32_t>(sizes + kMetadataSize), kMaxTable));
  const std::optional<uint32_t> number = FindDeoptimisation(safepoints, address + 1 - code.start);
  if (!number) return {};
  const uint64_t data = Member(code.object, layout_.code_data);
  const uint64_t literals = bz_v8_object(Element(data, build_.data_literals));
  const uint64_t start = Element(data, kFirstTranslationStart + int64_t{kEntrySize} * *number);
  std::vector<V8Frame> frames;
  for (const InterpreterFrame& each : TranslatedFrames(
           ByteArray(bz_v8_object(Element(data, kTranslations))), bz_v8_integer(start))) {
    const uint64_t function = bz_v8_object(Element(literals, each.function));
    std::optional<V8Frame> frame =
        Function(function, InterpretedPosition(function, each.bytecode_offset));
    if (!frame || (frames.empty() && function != shared) || frames.size() > kMaxInlineDepth)
      return {};
    frame->flags = frames.empty() ? Frame::kCompiled : Frame::kInlined | Frame::kCompiled;
    frames.push_back(*std::move(frame));
  }
  return frames;
}

std::vector<V8Frame> V8Heap::Compiled(uint64_t shared, const bz_v8_code& code, uint64_t address) {
  if (!build_.known) return {};
  const auto offset = static_cast<int64_t>(address - code.start);
  const std::string table = ByteArray(Member(code.object, layout_.code_data + kPositionsAfterData));
  std::optional<SourcePosition> position;
  std::vector<V8Frame> frames;
  if (code.kind == layout_.baseline_kind) {
    const uint64_t bytecode = Bytecode(shared);
    const std::string program = memory_.Bytes(bytecode + layout_.bytecode_header,
                                              std::clamp<int64_t>(Length(bytecode), 0, kMaxTable));
    const auto place = FindBytecode(table, program, build_.bytecode_sizes, offset);
    if (place) position = {InterpretedPosition(shared, *place).value_or(-1)};
  } else if (table.empty() && layout_.major >= 13 && code.kind == layout_.baseline_kind + 1) {
    return AtMaglevCall(shared, code, address);
  } else {
    position = FindPosition(table, offset, layout_.major);
  }
  const uint64_t data = Member(code.object, layout_.code_data);
  while (position && position->inlining >= 0) {
    const std::string inlinings = ByteArray(bz_v8_object(Element(data, build_.data_inlinings)));
    const std::optional<Inlining> call = FindInlining(inlinings, position->inlining);
    if (!call || frames.size() >= kMaxInlineDepth) return {};
    const uint64_t literals = bz_v8_object(Element(data, build_.data_literals));
    const uint64_t callee =
        call->function < 0 ? shared : bz_v8_object(Element(literals, call->function));
    std::optional<V8Frame> frame = Function(callee, position->character);
    if (!frame) return {};
    frames.push_back(*std::move(frame));
    frames.back().flags = Frame::kInlined | Frame::kCompiled;
    position = call->position;
  }
  std::optional<V8Frame> outer = Function(shared, position ? position->character : -1);
  if (!outer) return {};
  frames.push_back(*std::move(outer));
  frames.back().flags = Frame::kCompiled;
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace brazier
