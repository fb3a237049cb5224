#include "agent/runtimes/dotnet/metadata.h"

#include <bit>

#include "absl/types/span.h"

namespace brazier {
namespace {

constexpr uint32_t kSignature = 0x424a5342;  // "BSJB"
constexpr size_t kMaxStreams = 16;
constexpr uint32_t kRowsInOneRead = 48;
constexpr size_t kMaxPivots = 448;
constexpr size_t kMaxFound = 32;
constexpr uint32_t kMaxUnsortedRows = 1 << 16;

// Each table's columns. A digit is a number of that many bytes; s, g and b index the heaps of
// strings, GUIDs and blobs; other letters are in kReferences.
constexpr const char* kColumns[CliMetadata::kTables] = {
    "2sggg",      // Module
    "Rss",        // TypeRef
    "4ssTfm",     // TypeDef
    "f",          // FieldPtr
    "2sb",        // Field
    "m",          // MethodPtr
    "422sbp",     // MethodDef
    "p",          // ParamPtr
    "22s",        // Param
    "tT",         // InterfaceImpl
    "Psb",        // MemberRef
    "2Cb",        // Constant
    "AYb",        // CustomAttribute
    "Fb",         // FieldMarshal
    "2Db",        // DeclSecurity
    "24t",        // ClassLayout
    "4f",         // FieldLayout
    "b",          // StandAloneSig
    "te",         // EventMap
    "e",          // EventPtr
    "2sT",        // Event
    "ty",         // PropertyMap
    "y",          // PropertyPtr
    "2sb",        // Property
    "2mS",        // MethodSemantics
    "tMM",        // MethodImpl
    "s",          // ModuleRef
    "b",          // TypeSpec
    "2Wsr",       // ImplMap
    "4f",         // FieldRVA
    "44",         // EncLog
    "4",          // EncMap
    "422224bss",  // Assembly
    "4",          // AssemblyProcessor
    "444",        // AssemblyOS
    "22224bssb",  // AssemblyRef
    "4a",         // AssemblyRefProcessor
    "444a",       // AssemblyRefOS
    "4sb",        // File
    "44ssI",      // ExportedType
    "44sI",       // ManifestResource
    "tt",         // NestedClass
    "22Os",       // GenericParam
    "Mb",         // MethodSpec
    "nT",         // GenericParamConstraint
    "",           // three that are unused
    "",           //
    "",           //
    "bgbg",       // Document
    "db",         // MethodDebugInformation
};

constexpr uint64_t Tables(std::initializer_list<int> numbers) {
  uint64_t bits = 0;
  for (const int number : numbers) bits |= uint64_t{1} << number;
  return bits;
}

// A row of one of `tables`, over a tag that says which.
struct Reference {
  char letter;
  int tag_bits;
  uint64_t tables;
};

constexpr Reference kReferences[] = {
    {'t', 0, Tables({0x02})},
    {'f', 0, Tables({0x04})},
    {'m', 0, Tables({0x06})},
    {'p', 0, Tables({0x08})},
    {'e', 0, Tables({0x14})},
    {'y', 0, Tables({0x17})},
    {'r', 0, Tables({0x1a})},
    {'a', 0, Tables({0x23})},
    {'n', 0, Tables({0x2a})},
    {'d', 0, Tables({0x30})},
    {'T', 2, Tables({0x01, 0x02, 0x1b})},              // TypeDefOrRef
    {'C', 2, Tables({0x04, 0x08, 0x17})},              // HasConstant
    {'F', 1, Tables({0x04, 0x08})},                    // HasFieldMarshal
    {'D', 2, Tables({0x02, 0x06, 0x20})},              // HasDeclSecurity
    {'P', 3, Tables({0x01, 0x02, 0x06, 0x1a, 0x1b})},  // MemberRefParent
    {'S', 1, Tables({0x14, 0x17})},                    // HasSemantics
    {'M', 1, Tables({0x06, 0x0a})},                    // MethodDefOrRef
    {'W', 1, Tables({0x04, 0x06})},                    // MemberForwarded
    {'I', 2, Tables({0x23, 0x26, 0x27})},              // Implementation
    {'Y', 3, Tables({0x06, 0x0a})},                    // CustomAttributeType
    {'R', 2, Tables({0x00, 0x01, 0x1a, 0x23})},        // ResolutionScope
    {'O', 1, Tables({0x02, 0x06})},                    // TypeOrMethodDef
    // HasCustomAttribute
    {'A', 5, Tables({0x00, 0x01, 0x02, 0x04, 0x06, 0x08, 0x09, 0x0a, 0x0e, 0x11, 0x14,
                     0x17, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28, 0x2a, 0x2b, 0x2c})},
};

bool IsWide(char column, uint8_t wide_heaps, absl::Span<const uint32_t> rows) {
  if (const size_t heap = absl::string_view("sgb").find(column); heap != absl::string_view::npos)
    return (wide_heaps >> heap & 1) != 0;
  const auto* reference = std::ranges::find(kReferences, column, &Reference::letter);
  if (reference == std::end(kReferences)) return column == '4';
  for (uint64_t left = reference->tables; left != 0; left &= left - 1) {
    if (rows[std::countr_zero(left)] >> (16 - reference->tag_bits) != 0) return true;
  }
  return false;
}

// The bytes of a row's first columns.
uint32_t Span(uint16_t wide_columns, size_t columns) {
  return 2 * (columns + std::popcount(wide_columns & ((1U << columns) - 1)));
}

}  // namespace

std::optional<CliMetadata> CliMetadata::Open(RemoteMemory& memory, uint64_t address,
                                             uint64_t size) {
  if (memory.Get<uint32_t>(address) != kSignature) return std::nullopt;
  uint64_t at = address + 16 + memory.Get<uint32_t>(address + 12);  // past the version's text
  const size_t count = std::min<size_t>(memory.Get<uint16_t>(at + 2), kMaxStreams);
  at += 4;
  CliMetadata metadata;
  metadata.memory_ = &memory;
  Stream tables;
  for (size_t i = 0; i < count; ++i) {
    const auto offset = memory.Get<uint32_t>(at);
    const Stream stream = {address + offset, memory.Get<uint32_t>(at + 4)};
    const std::string name = memory.CString(at + 8, 32);
    at += 8 + (name.size() + 4) / 4 * 4;
    if (!Fits(offset, stream.size, size)) return std::nullopt;
    if (name == "#~" || name == "#-") tables = stream;  // Reflection.Emit writes the second
    if (name == "#Strings") metadata.strings_ = stream;
    if (name == "#Blob") metadata.blobs_ = stream;
    if (name == "#Pdb") metadata.pdb_ = stream;
  }
  return metadata.ReadTables(tables) ? std::optional(metadata) : std::nullopt;
}

bool CliMetadata::ReadTables(Stream tables) {
  constexpr uint8_t kHasExtraWord = 0x40;
  tables_ = tables.address;
  wide_heaps_ = memory_->Get<uint8_t>(tables_ + 6);
  sorted_ = memory_->Get(tables_ + 16);
  uint64_t at = 24;
  for (uint64_t left = memory_->Get(tables_ + 8); left != 0; left &= left - 1, at += 4) {
    if (const size_t table = std::countr_zero(left); table < kTables)
      rows_[table] = memory_->Get<uint32_t>(tables_ + at);
  }
  if (wide_heaps_ & kHasExtraWord) at += 4;
  for (size_t table = 0; table < kTables; ++table) {
    const absl::string_view columns = kColumns[table];
    for (size_t i = 0; i < columns.size(); ++i)
      wide_columns_[table] |= static_cast<int>(IsWide(columns[i], wide_heaps_, rows_)) << i;
    starts_[table] = at;
    at += uint64_t{rows_[table]} * Span(wide_columns_[table], columns.size());
  }
  return at <= tables.size;
}

uint32_t CliMetadata::Cell(Table table, uint32_t row, int column) const {
  if (row == 0 || row > rows_[table]) return 0;
  const uint16_t wide = wide_columns_[table];
  const uint64_t address = tables_ + starts_[table] + Span(wide, column) +
                           uint64_t{row - 1} * Span(wide, strlen(kColumns[table]));
  return (wide >> column & 1) != 0 ? memory_->Get<uint32_t>(address)
                                   : memory_->Get<uint16_t>(address);
}

// Every search starts with the same few rows, and each would be a system call.
uint32_t CliMetadata::Pivot(Table table, uint32_t row, int column) const {
  const uint64_t key = uint64_t{row} << 16 | table << 8 | column;
  if (const auto known = pivots_.find(key); known != pivots_.end()) return known->second;
  const uint32_t value = Cell(table, row, column);
  if (pivots_.size() < kMaxPivots) pivots_[key] = value;
  return value;
}

uint32_t CliMetadata::LastAtMost(Table table, int column, uint32_t value) const {
  uint32_t low = 0;
  for (uint32_t high = rows_[table]; low < high;) {
    const uint32_t middle = high - (high - low) / 2;
    if ((high - low > kRowsInOneRead ? Pivot(table, middle, column)
                                     : Cell(table, middle, column)) <= value) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

std::vector<uint32_t> CliMetadata::Find(Table table, int column, uint32_t value) const {
  const bool sorted = (sorted_ >> table & 1) != 0;
  const uint32_t last = sorted ? rows_[table] : std::min(rows_[table], kMaxUnsortedRows);
  std::vector<uint32_t> found;
  for (uint32_t row = sorted ? LastAtMost(table, column, value - 1) + 1 : 1;
       row <= last && found.size() < kMaxFound; ++row) {
    if (Cell(table, row, column) == value) {
      found.push_back(row);
    } else if (sorted) {
      break;
    }
  }
  return found;
}

std::string CliMetadata::String(uint32_t index) const {
  if (index >= strings_.size) return {};
  const size_t limit = std::min<size_t>(strings_.size - index, kMaxString);
  std::string text;
  for (char next = 0; text.size() < limit &&
                      (next = memory_->Get<char>(strings_.address + index + text.size()));) {
    text += next;
  }
  return text;
}

std::string CliMetadata::Blob(uint32_t index, size_t max_bytes) const {
  if (index >= blobs_.size) return {};
  const std::string prefix =
      memory_->Bytes(blobs_.address + index, std::min<size_t>(blobs_.size - index, 4));
  ByteCursor in(prefix, index);
  const uint32_t size = TakeCompressed(in);
  if (in.failed() || size > max_bytes || !Fits(in.address(), size, blobs_.size)) return {};
  return memory_->Bytes(blobs_.address + in.address(), size);
}

std::string CliMetadata::PdbId() const {
  constexpr size_t kGuidBytes = 16;
  return pdb_.size >= kGuidBytes ? memory_->Bytes(pdb_.address, kGuidBytes) : "";
}

uint32_t TakeCompressed(ByteCursor& in) {
  uint32_t value = in.Byte();
  if (value < 0x80) return value;
  const int more = value < 0xc0 ? 1 : 3;
  value &= 0x3f;
  for (int i = 0; i < more; ++i) value = value << 8 | in.Byte();
  return value;
}

// The sign is rotated into the lowest bit.
int32_t TakeCompressedSigned(ByteCursor& in) {
  const int bits = in.Peek() < 0x80 ? 6 : in.Peek() < 0xc0 ? 13 : 28;
  const uint32_t value = TakeCompressed(in);
  return static_cast<int32_t>((value >> 1) - ((value & 1) << bits));
}

}  // namespace brazier
