#include "agent/runtimes/ruby/objects.h"

#include <algorithm>

#include "agent/runtimes/ruby/identity.h"
#include "agent/runtimes/script_names.h"

namespace brazier {
namespace {

constexpr uint64_t kMaxSearchedData = 4 << 20;
constexpr uint64_t kMaxVariables = 256;  // of a class, to search for its name

// The start of rb_symbols_t.
struct SymbolTable {
  uint64_t count;
  uint64_t by_name;
  uint64_t by_id;
};

// In 3.1, an st_table has a class's instance variables.
struct Table {
  uint64_t unused[4];
  uint64_t start, end, entries;
};
struct TableEntry {
  uint64_t hash, key, value;
};

// In 3.2, each shape adds one to its parent's.
struct Shape {
  uint64_t edges, name;
  uint32_t next_index, capacity, type, parent;
};

bool IsPointer(uint64_t word) { return word >= 1 << 16 && word % 8 == 0 && word >> 48 == 0; }

}  // namespace

std::string RubyObjects::String(uint64_t address) {
  bz_rb_object string{};
  address = bz_rb_read_object(process_.env(), &string, address);
  if (address == 0 || (string.words[0] & BZ_RB_TYPE) != BZ_RB_STRING) return {};
  const bz_rb_span text = bz_rb_text_of(&string, address, build_.layout.version);
  return ValidUtf8(memory_.Bytes(text.data, std::min<uint64_t>(text.size, kMaxScriptText)));
}

uint64_t RubyObjects::Element(uint64_t address, uint64_t index) {
  bz_rb_object array{};
  address = bz_rb_read_object(process_.env(), &array, address);
  const uint64_t flags = array.words[0];
  if (address == 0 || (flags & BZ_RB_TYPE) != BZ_RB_ARRAY) return 0;
  const bool embedded = (flags & BZ_RB_EMBEDDING) != 0;
  const uint64_t size =
      embedded ? flags >> 15 & (build_.layout.version == 31 ? 3 : 127) : array.words[2];
  return index < size ? memory_.Get((embedded ? address + 16 : array.words[4]) + 8 * index) : 0;
}

std::string RubyObjects::Path(uint64_t address) {
  for (const uint64_t each : {address, Element(address, 1), Element(address, 0)}) {
    if (std::string path = IsPointer(each) ? String(each) : ""; !path.empty()) return path;
  }
  return {};
}

// The names are in arrays of 512, each before its Symbol. An operator's ID is its own number.
std::string RubyObjects::Symbol(uint64_t id) {
  const uint64_t number = id > build_.layout.last_operator ? id >> 4 : id;
  return String(Element(Element(memory_.Get(symbols_), number / 512), number % 512 * 2));
}

bool RubyObjects::FindSymbols() {
  const SymbolPlace place = build_.places.symbols;
  const uint64_t start = (bias_ + place.address + 7) / 8 * 8;
  const std::string data = memory_.Bytes(start, std::min(place.size, kMaxSearchedData) / 8 * 8);
  for (size_t at = 0; at + sizeof(SymbolTable) <= data.size(); at += 8) {
    const auto table = LoadAt<SymbolTable>(data, at);
    if (table.count <= build_.layout.last_operator || table.count >> 28 != 0 ||
        !IsPointer(table.by_name) || !IsPointer(table.by_id)) {
      continue;
    }
    symbols_ = start + at + offsetof(SymbolTable, by_id);
    if (Symbol('+') == "+" && Symbol('~') == "~") return true;
  }
  return false;
}

// The VM points at the array of shapes and then at the root, which is the first of them.
bool RubyObjects::FindShapes(uint64_t object_class) {
  const uint64_t vm = memory_.Get(bias_ + build_.places.vm);
  for (uint64_t at = vm; at < vm + 1024; at += 8) {
    shapes_ = memory_.Get(at);
    if (IsPointer(shapes_) && shapes_ == memory_.Get(at + 8) &&
        (object_class != 0 ? NameOfModule(object_class) == "Object"
                           : memory_.Get(at + 16) >> 32 == 0)) {
      return true;
    }
  }
  return false;
}

bool RubyObjects::HasStarted() {
  memory_.Forget();
  return memory_.Get(bias_ + build_.places.thread_class) != 0;
}

bool RubyObjects::Open() {
  memory_.Forget();
  // A program that embeds Ruby may have its own copy of this variable, and leave that one zero.
  const uint64_t object_class = memory_.Get(bias_ + build_.places.object_class);
  if (!FindSymbols() || (build_.layout.version == 32 && !FindShapes(object_class))) return false;
  return object_class == 0 || (Qualifier(object_class) == "Object#" &&
                               Qualifier(memory_.Get(object_class + 8)) == "Object.");
}

// `id` is that of the name once it has been seen, and 0 before.
uint64_t RubyObjects::HiddenVariable(uint64_t module, absl::string_view name, uint64_t& id) {
  const auto is_wanted = [&](uint64_t key) {
    if (id == 0 && key != 0 && Symbol(key) == name) id = key;
    return key == id && id != 0;
  };
  if (build_.layout.version == 31) {
    const auto table = memory_.Get<Table>(memory_.Get(memory_.Get(module + 24) + 8));
    for (uint64_t i = table.start; i < table.end && i - table.start < kMaxVariables; ++i) {
      const auto entry = memory_.Get<TableEntry>(table.entries + i * sizeof(TableEntry));
      if (entry.hash != UINT64_MAX && is_wanted(entry.key)) return entry.value;
    }
    return 0;
  }
  uint32_t next = memory_.Get<uint32_t>(module + 4);
  for (uint64_t i = 0; i < kMaxVariables && next != 0 && next != UINT32_MAX; ++i) {
    const auto shape = memory_.Get<Shape>(shapes_ + next * sizeof(Shape));
    if (is_wanted(shape.name))
      return memory_.Get(memory_.Get(module + 32) + 8 * uint64_t{shape.next_index - 1});
    next = shape.parent;
  }
  return 0;
}

bool RubyObjects::IsModule(uint64_t address) {
  const uint64_t type = IsPointer(address) ? memory_.Get(address) & BZ_RB_TYPE : 0;
  return type == BZ_RB_CLASS || type == BZ_RB_MODULE;
}

std::string RubyObjects::NameOfModule(uint64_t module) {
  if (!IsModule(module)) return {};
  const uint16_t member = build_.layout.class_path;
  std::string name = String(member != 0 ? memory_.Get(module + member)
                                        : HiddenVariable(module, "__classpath__", path_id_));
  return name.starts_with('#') ? "" : name;  // that has an address, and is for the time being
}

std::string RubyObjects::Qualifier(uint64_t owner) {
  const RubyLayout& layout = build_.layout;
  const uint64_t flags = memory_.Get(owner);
  const bool singleton =
      (flags & BZ_RB_TYPE) == BZ_RB_CLASS && (flags & layout.singleton_flag) != 0;
  if (singleton) {
    owner = layout.class_attached != 0 ? memory_.Get(owner + layout.class_attached)
                                       : HiddenVariable(owner, "__attached__", attached_id_);
  }
  const std::string name = NameOfModule(owner);
  return name.empty() ? name : name + (singleton ? '.' : '#');
}

}  // namespace brazier
