#include "agent/runtimes/ruby/code.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/runtimes/ruby/identity.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

// With more bytecode, frames have no line.
constexpr uint32_t kMaxWords = 1 << 18;

// rb_iseq_constant_body.insns_info, and one of its entries.
struct LineTable {
  uint64_t entries, unused, count, index;
};
struct LineEntry {
  int32_t line, node, events;
};

// The index says at which words of the bytecode an entry starts (succ_index_table in iseq.c). For
// the first words it has running counts, nine to a word, and then blocks of bits.
constexpr uint32_t kCounted = 54, kBlockBits = 512, kBlockBytes = 80, kBlockHeader = 16;

size_t IndexBytes(uint32_t words) {
  if (words <= kCounted) return size_t{8} * ((words + 8) / 9);
  return kCounted / 9 * 8 + size_t{kBlockBytes} * ((words - kCounted - 1) / kBlockBits + 1);
}

// The number of entries that start at the word or before it, given that for the word before.
uint32_t EntriesUpTo(absl::string_view index, uint32_t word, uint32_t before) {
  if (word < kCounted) return LoadAt<uint64_t>(index, size_t{8} * (word / 9)) >> word % 9 * 7 & 127;
  const uint32_t block = (word - kCounted) / kBlockBits, bit = (word - kCounted) % kBlockBits;
  const size_t at = kCounted / 9 * 8 + block * kBlockBytes + kBlockHeader + bit / 8;
  return before + (LoadAt<uint8_t>(index, at) >> bit % 8 & 1);
}

// Rails ends the name of a template's method in numbers that differ from one process to the next.
std::string WithoutTemplateId(std::string name, absl::string_view file) {
  static const RE2 id(R"(__+\d{10,}_\d+$)");
  if (!absl::EndsWith(file, ".rb")) RE2::Replace(&name, id, "");
  return name;
}

// What a frame's stamp stands for.
struct Description {
  std::string name, file;
  uint64_t body = 0;  // 0 for a method in C
  uint64_t bytecode = 0;
  uint32_t words = 0;
  int32_t first_line = 0;

  bool operator==(const Description&) const = default;
};

class Describer {
 public:
  explicit Describer(const RubyCode::Source& source) : source_(source) {}

  std::optional<Description> Describe(const bz_frame& frame, uint64_t within) {
    source_.process.memory().Forget();
    const uint32_t stamp = frame.second >> 32;
    const bz_rb_method& method = read_.method;
    if ((frame.second & BZ_RB_METHOD) != 0) {
      if (!ReadMethod(frame.first) || bz_rb_stamp(method.hash) != stamp) return std::nullopt;
      if (method.type == BZ_RB_IN_RUBY) return OfCode(BodyOf(method.code), frame);
      const std::string name = source_.objects.Symbol(method.name);
      if (name.empty()) return std::nullopt;
      return Description{source_.objects.Qualifier(method.owner) + name};
    }
    const uint64_t body = BodyOf(frame.first);
    if (body == 0 || (within != 0 && !ReadMethod(within)) ||
        bz_rb_stamp_code(env_, &read_, body, (frame.second & BZ_RB_BY_TEXT) != 0,
                         source_.layout.version) != stamp) {
      return std::nullopt;
    }
    return OfCode(body, frame);
  }

 private:
  bool ReadMethod(uint64_t entry) {
    entry = bz_rb_read_object(env_, &read_.object, entry);
    return entry != 0 && (read_.object.words[0] & BZ_RB_INTERNAL_TYPE) == BZ_RB_METHOD_ENTRY &&
           bz_rb_take_method(env_, &read_, entry);
  }

  uint64_t BodyOf(uint64_t code) {
    return bz_rb_read_object(env_, &read_.object, code) != 0 ? bz_rb_body_of(&read_.object) : 0;
  }

  // A label such as "block in total" ends in the name of the method that the code was written in.
  std::string NameOf(const bz_rb_body& body, const bz_frame& frame) {
    RubyObjects& objects = source_.objects;
    const bz_rb_method& method = read_.method;
    std::string label = objects.String(body.label);
    if (method.entry == 0 || label.empty()) return label;
    if (method.type == BZ_RB_BY_BLOCK && (frame.second & BZ_RB_DEFINED) != 0) {
      const std::string name = objects.Symbol(method.name);
      return name.empty() ? label : objects.Qualifier(method.owner) + name;
    }
    if (method.type != BZ_RB_IN_RUBY) return label;
    const std::string name =
        objects.String(source_.process.memory().Get<bz_rb_body>(BodyOf(method.code)).label);
    if (name.empty() || !label.ends_with(name)) return label;
    return label.insert(label.size() - name.size(), objects.Qualifier(method.owner));
  }

  std::optional<Description> OfCode(uint64_t address, const bz_frame& frame) {
    const auto body = source_.process.memory().Get<bz_rb_body>(address);
    Description code = {
        NameOf(body, frame),
        source_.objects.Path(body.path),
        address,
        body.bytecode,
        body.size,
        static_cast<int32_t>(body.first_line >> (source_.layout.version == 31 ? 1 : 0))};
    return code.name.empty() ? std::nullopt : std::optional(std::move(code));
  }

  const RubyCode::Source& source_;
  bz_env* const env_ = source_.process.env();
  bz_rb_reading read_{};
};

}  // namespace

void RubyCode::ReadLines(const Source& source, uint64_t body) {
  RemoteMemory& memory = source.process.memory();
  const auto table = memory.Get<LineTable>(body + source.layout.body_lines);
  const auto count = static_cast<uint32_t>(table.count);
  if (words_ > kMaxWords || count > words_) return;
  const std::string entries = memory.Bytes(table.entries, count * sizeof(LineEntry));
  const std::string index = count > 1 ? memory.Bytes(table.index, IndexBytes(words_)) : "";
  uint32_t seen = 0;
  for (uint32_t word = 0; word < words_ && !entries.empty(); ++word) {
    seen = count > 1 ? EntriesUpTo(index, word, seen) : 1;
    const auto entry = LoadAt<LineEntry>(entries, (seen - uint64_t{1}) * sizeof(LineEntry));
    const uint32_t number = std::max(entry.line, 0);
    if (lines_.empty() || lines_.back().number != number) lines_.push_back({word, number});
  }
  if (seen != count) lines_.clear();  // the two do not belong together
  lines_.shrink_to_fit();
}

std::optional<RubyCode> RubyCode::Read(const Source& source, const bz_frame& frame,
                                       uint64_t within) {
  const std::optional<Description> found = Describer(source).Describe(frame, within);
  if (!found) return std::nullopt;
  RubyCode code;
  code.bytecode_ = found->bytecode;
  code.words_ = found->words;
  if (found->body != 0) code.ReadLines(source, found->body);
  // The collector may have freed or moved any of that between two reads.
  if (Describer(source).Describe(frame, within) != found) return std::nullopt;
  // Which core methods are written in Ruby depends on the version and the JIT. Names should not.
  const bool is_core = absl::StartsWith(found->file, "<internal:");
  code.names_ = {.name = ScriptFrameName(WithoutTemplateId(found->name, found->file),
                                         is_core ? "" : BaseName(found->file)),
                 .file = found->file,
                 .start_line = static_cast<uint32_t>(std::max(found->first_line, 0)),
                 .kind = FrameKind::kRuby};
  return code;
}

NamedFrames RubyCode::At(const bz_frame& frame) const {
  NamedFrames named = {{names_}};
  const uint32_t next = (frame.second - bytecode_ / 8) & BZ_RB_PLACE;
  if ((frame.second & BZ_RB_HAS_PLACE) == 0 || next > words_ || lines_.empty()) return named;
  // The program counter is past the instruction that runs.
  const auto after = std::ranges::upper_bound(lines_, std::max(next, 1U) - 1, {}, &Line::from);
  named.frames.front().line = after[-1].number;
  return named;
}

}  // namespace brazier
