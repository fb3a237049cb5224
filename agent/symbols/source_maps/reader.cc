// Walks a map's segments and its script together. That finds where functions start, and shows
// whether the map is this script's: one from another build points into the middle of words.
#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/match.h"
#include "agent/symbols/source_maps/json_cursor.h"
#include "agent/symbols/source_maps/outline.h"
#include "agent/symbols/source_maps/source_map.h"
#include "agent/symbols/source_maps/syntax.h"
#include "base/text.h"

namespace brazier {
namespace {

constexpr size_t kLongestName = 1024;
constexpr uint32_t kLongestOriginalLine = 4096;  // beyond it, a source is itself minified
constexpr uint32_t kLongestWrittenLine = 200;    // up to it, a script's line is not

// Tools misplace a segment now and then. Another build's map misplaces most, from the first change.
constexpr int kMaxMisplacedOf64 = 3;

// Every so many words that the map gives no name for are compared with their source. Tools change
// some keywords and constants, and keep the rest.
constexpr int kWordsBetweenComparisons = 16;
constexpr int kFewestComparisons = 8;
constexpr double kLeastAgreement = 0.3;

// The numbers of a segment. In the map each is relative to the last.
enum { kColumn, kSource, kLine, kOriginalColumn, kName, kFields };

int Base64Digit(char c) {
  if (c >= 'A' && c <= 'Z') return c - 'A';
  if (c >= 'a' && c <= 'z') return c - 'a' + 26;
  if (c >= '0' && c <= '9') return c - '0' + 52;
  return c == '+' ? 62 : c == '/' ? 63 : -1;
}

// Where a column, in UTF-16 units, is in a line of UTF-8.
size_t ByteOfColumn(absl::string_view line, int64_t column) {
  size_t at = 0;
  while (column > 0 && at < line.size()) {
    const size_t length = (line[at] & 0x80) == 0 ? 1 : Utf8Length(line.substr(at));
    at += std::max<size_t>(length, 1);
    column -= length == 4 ? 2 : 1;
  }
  return at;
}

class MapReader {
 public:
  MapReader(const Window& map, const Window& script, size_t max_bytes)
      : mappings_(map),
        names_(map.WithBuffer(256)),
        contents_(map.WithBuffer(4096)),
        script_(script),
        ahead_(script),
        max_bytes_(max_bytes) {
    line_end_ = EndOfLine(0);
  }

  absl::Status Read(MapSection& section) {
    section_ = &section;
    first_source_ = map_.sources.size();
    if (first_source_ + section.sources.size() > UINT16_MAX)
      return absl::ResourceExhaustedError("it has too many sources");
    map_.sources.insert(map_.sources.end(), section.sources.begin(), section.sources.end());
    if (section.line < line_) return absl::InvalidArgumentError("its sections are out of order");
    mappings_.Seek(section.mappings);
    fields_ = {section.column};
    for (int64_t line = section.line;;) {
      std::optional<char> separator;
      const int count = ReadSegment(separator);
      if (mappings_.failed()) return absl::InvalidArgumentError("its mappings are corrupt");
      if (count > 0) Place(line, count);
      if (std::popcount(misplaced_) > kMaxMisplacedOf64) return Stale();
      if (kept_bytes_ > max_bytes_) return absl::ResourceExhaustedError("it is too large");
      if (!separator) return absl::OkStatus();
      if (separator == ';') ++line, fields_[kColumn] = 0;
    }
  }

  absl::StatusOr<SourceMap> Finish() {
    if (script_.failed() || ahead_.failed() || names_.failed() || contents_.failed())
      return absl::UnavailableError("it or its script could not be read to the end");
    if (compared_ >= kFewestComparisons && agreed_ < kLeastAgreement * compared_) return Stale();
    EndLine();
    std::ranges::stable_sort(map_.renamings, {}, &SourceMap::Renaming::start);
    map_.runs.shrink_to_fit();
    map_.renamings.shrink_to_fit();
    map_.names.shrink_to_fit();
    return std::move(map_);
  }

 private:
  static absl::Status Stale() {
    return absl::FailedPreconditionError("it is not from the same build as the script that runs");
  }

  // Adds a segment's numbers to `fields_`, and gives how many it has.
  int ReadSegment(std::optional<char>& separator) {
    int count = 0, shift = 0;
    int64_t value = 0;
    while ((separator = mappings_.Byte()) && separator != ',' && separator != ';') {
      const int digit = Base64Digit(*separator);
      if (digit < 0 || shift > 30 || count == kFields) return mappings_.Fail(), 0;
      value |= int64_t{digit & 31} << shift;
      shift += 5;
      if ((digit & 32) != 0) continue;
      fields_[count++] += (value & 1) != 0 ? -(value >> 1) : value >> 1;
      value = shift = 0;
    }
    if (shift != 0 || count == 2 || count == 3) mappings_.Fail();
    return count;
  }

  uint32_t EndOfLine(uint32_t at) {
    for (absl::string_view rest; !(rest = ahead_.From(at)).empty(); at += rest.size()) {
      if (const size_t end = rest.find('\n'); end != rest.npos) return at + end;
    }
    return at;
  }

  // Some tools give a line one segment, which then covers it.
  void EndLine() {
    if (in_run_ && line_end_ - line_start_ <= kLongestWrittenLine) Extend(line_end_);
    in_run_ = false;
  }

  void Extend(uint32_t to) {
    SourceMap::Run& run = map_.runs.back();
    run.reach = std::clamp<int64_t>(int64_t{to} - run.start, run.reach, UINT16_MAX);
  }

  void Place(int64_t line, int count) {
    for (; line_ < line && line_end_ < script_.size(); ++line_) {
      EndLine();
      line_start_ = line_end_ + 1;
      line_end_ = EndOfLine(line_start_);
    }
    const int64_t at = line_start_ + fields_[kColumn];
    const bool inside = line == line_ && at >= line_start_ && at <= line_end_;
    const uint32_t before = inside && at > 0 ? 1 : 0;
    absl::string_view code = inside ? script_.From(at - before, kLookAhead) : "";
    const bool splits = before == 1 && code.size() > 1 && IsWordCharacter(code[0]) &&
                        IsWordCharacter(code[1]) && ((code[0] | code[1]) & 0x80) == 0;
    misplaced_ = misplaced_ << 1 | (!inside || splits ? 1 : 0);
    if (!inside || splits || at < last_) return;
    last_ = at;
    code = absl::ClippedSubstr(code, before, kLookAhead - before);

    const auto source = static_cast<uint64_t>(fields_[kSource]);
    if (count == 1 || source >= section_->sources.size() || section_->sources[source].empty() ||
        fields_[kLine] < 0 || fields_[kLine] >= INT32_MAX) {
      in_run_ = false;
      return;
    }
    const absl::string_view word = WordAt(code);
    std::optional<size_t> start = FunctionAt(code);
    // Terser maps the parenthesis around an arrow function, and not the function.
    if (!start && absl::StartsWith(code, "(") && FunctionAt(code.substr(1)) == 0) start = 1;
    AddToRun(at, at + std::max(word.size(), start.value_or(0)));
    if (start) NameFromSource(at + *start, word == "class");
    if (word == "constructor" && !class_.first.empty()) {
      if (const auto own = FunctionNamedAt(code)) Rename(at + *own, class_.first, class_.second);
    } else if (count == kFields && !word.empty()) {
      NameFromMap(at, code, word);
    } else if (!word.empty() && ++words_ % kWordsBetweenComparisons == 0) {
      Compare(word);
    }
    if (word == "class") NoteClass(at, code);
  }

  void AddToRun(uint32_t at, uint32_t reach) {
    const SourceMap::Run run = {at, static_cast<uint32_t>(fields_[kLine] + 1), 0,
                                static_cast<uint16_t>(first_source_ + fields_[kSource])};
    std::vector<SourceMap::Run>& runs = map_.runs;
    if (!in_run_ || runs.back().line != run.line || runs.back().source != run.source ||
        reach - runs.back().start > UINT16_MAX) {
      if (!runs.empty() && runs.back().start == at) runs.pop_back();
      if (!runs.empty())
        runs.back().reach = std::min<uint32_t>(runs.back().reach, at - 1 - runs.back().start);
      runs.push_back(run);
      kept_bytes_ += sizeof run;
    }
    in_run_ = true;
    Extend(reach);
  }

  // The segment's line in its source and its place in that, if the map has the text.
  std::optional<std::pair<std::string, size_t>> Original() {
    const auto source = static_cast<size_t>(fields_[kSource]);
    const int64_t column = fields_[kOriginalColumn];
    if (source >= section_->lines.size() || fields_[kLine] >= std::ssize(section_->lines[source]) ||
        column < 0 || column > kLongestOriginalLine)
      return std::nullopt;
    contents_.Seek(section_->lines[source][fields_[kLine]]);
    std::string line = contents_.Line(3 * column + kLookAhead);
    const size_t at = ByteOfColumn(line, column);
    return std::pair(std::move(line), at);
  }

  void Compare(absl::string_view word) {
    const auto original = Original();
    if (!original) return;
    ++compared_;
    agreed_ += WordAt(absl::string_view(original->first).substr(original->second)) == word;
  }

  // A minifier that moves a function to its only use drops its name.
  void NameFromSource(uint32_t start, bool is_class) {
    declared_.clear();
    const std::array place = {fields_[kSource], fields_[kLine], fields_[kOriginalColumn]};
    // A coarse map gives a function the place of the one around it.
    if (std::exchange(last_function_, place) == place) return;
    const auto original = Original();
    if (!original) return;
    const absl::string_view name = DeclaredName(original->first, original->second);
    if (is_class) declared_ = std::string(name);
    Rename(start, "", name);
  }

  void NameFromMap(uint32_t at, absl::string_view code, absl::string_view word) {
    const std::optional<size_t> start = FunctionNamedAt(code);
    const bool names_class = at == class_name_at_;
    if ((!start && !names_class) || static_cast<uint64_t>(fields_[kName]) >= section_->names.size())
      return;
    names_.Seek(section_->names[fields_[kName]]);
    std::string name = names_.Text(kLongestName);
    // A bundler tells equal names apart, as total2 or cart_total, before a minifier sees them.
    if (const auto original = Original()) {
      const absl::string_view written =
          WordAt(absl::string_view(original->first).substr(original->second));
      name = absl::StrContains(name, written) ? std::string(written) : "";
    }
    if (name.empty()) return;
    if (names_class) {
      class_ = {std::string(word), name};
      return Rename(class_at_, word, name);
    }
    Rename(at + *start, word, name, fields_[kLine] + 1);
    if (WordAt(code.substr(*start)) == "class")
      assigned_ = {static_cast<uint32_t>(at + *start), std::string(word), name};
  }

  // An engine calls a constructor after its class.
  void NoteClass(uint32_t at, absl::string_view code) {
    const absl::string_view rest = absl::StripLeadingAsciiWhitespace(code.substr(5));
    const absl::string_view own = WordAt(rest);
    class_at_ = at;
    class_name_at_ = at + (code.size() - rest.size());
    if (!own.empty() && own != "extends") {
      class_ = {std::string(own), declared_};
    } else if (assigned_.start == at) {
      class_ = {assigned_.now, declared_.empty() ? assigned_.before : declared_};
    } else {
      class_ = {};
    }
  }

  void Rename(uint32_t start, absl::string_view now, absl::string_view before, uint32_t line = 0) {
    if (before.empty() || before == now) return;
    const auto add = [&](absl::string_view name) {
      const auto offset = static_cast<uint32_t>(map_.names.size());
      map_.names.append(name.data(), name.size()).push_back('\0');
      return offset;
    };
    map_.renamings.push_back({start, add(now), add(before), line});
    kept_bytes_ += sizeof(SourceMap::Renaming) + now.size() + before.size() + 2;
  }

  JsonCursor mappings_, names_, contents_;
  Window script_, ahead_;
  const size_t max_bytes_;
  SourceMap map_;
  size_t kept_bytes_ = 0;

  const MapSection* section_ = nullptr;
  size_t first_source_ = 0;
  std::array<int64_t, kFields> fields_{};

  int64_t line_ = 0;  // of the script
  uint32_t line_start_ = 0, line_end_ = 0;
  int64_t last_ = 0;  // the place of the last segment
  bool in_run_ = false;

  uint64_t misplaced_ = 0;  // a bit for each of the last segments
  int words_ = 0, compared_ = 0, agreed_ = 0;

  std::array<int64_t, 3> last_function_ = {-1};
  std::string declared_;
  std::pair<std::string, std::string> class_;  // the last one's name, now and before
  uint32_t class_at_ = 0, class_name_at_ = UINT32_MAX;
  struct {
    uint32_t start = UINT32_MAX;
    std::string now, before;
  } assigned_;  // the last class that a variable names
};

}  // namespace

absl::StatusOr<SourceMap> SourceMap::Read(const Window& map, const Window& script,
                                          absl::string_view folder, size_t max_bytes) {
  ASSIGN_OR_RETURN(std::vector<MapSection> sections, ReadOutline(map, folder, max_bytes));
  MapReader reader(map, script, max_bytes);
  for (MapSection& section : sections) RETURN_IF_ERROR(reader.Read(section));
  return reader.Finish();
}

}  // namespace brazier
