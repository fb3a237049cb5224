#include "agent/runtimes/luajit/stored_names.h"

#include <deque>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/bytes.h"

namespace brazier {
namespace {

// GCtab
struct Table {
  uint8_t header[9];
  uint8_t type;
  uint64_t array;
  uint64_t gray;
  uint64_t metatable;
  uint64_t nodes;
  uint32_t array_size;
  uint32_t last_node;
};

struct Node {
  uint64_t value, key, next;
};

constexpr uint64_t kUpvalues = 40, kUpvalueTarget = 32;  // in a closure, and in a GCupval
constexpr size_t kMaxElements = 64;                      // of an array
constexpr size_t kMaxStackSlots = 256;
constexpr size_t kMaxSlots = 2'000'000;  // of all tables and functions together
constexpr size_t kReadSlots = 16;        // the cost of what takes reads of its own

// Better names first. A variable of another file is that file's alias or parameter.
enum Rank { kDefinition, kOwnVariable, kField, kOtherVariable, kNoName };

// A built-in is one function to all that hold it, so only its standard name is right for all.
bool IsStandard(absl::string_view name) {
  constexpr absl::string_view kNames =
      " assert bit collectgarbage coroutine debug dofile error ffi FILE* gcinfo getfenv"
      " getmetatable io ipairs jit load loadfile loadstring math newproxy next os pairs pcall print"
      " rawequal rawget rawlen rawset select setfenv setmetatable string table tonumber tostring"
      " type unpack xpcall ";
  return absl::StrContains(kNames, absl::StrCat(" ", name.substr(0, name.find('.')), " "));
}

class Search {
 public:
  explicit Search(RemoteMemory& memory) : memory_(memory) {}

  void AddTable(uint64_t address, uint64_t key, int depth) {
    if (address != 0 && Admit(address)) queue_.push_back({address, key, depth, true});
  }

  void AddDefinitions(const LuaPrototype& outer) {
    if (!Admit(outer.address())) return;
    for (std::vector<LuaPrototype> left = {outer}; !left.empty() && slots_ <= kMaxSlots;) {
      const LuaPrototype prototype = left.back();
      left.pop_back();
      Charge(prototype);
      for (auto& [address, name] : prototype.Definitions()) {
        slots_ += kReadSlots;
        const auto inner = LuaPrototype::Read(memory_, address);
        if (!inner) continue;
        Offer({address, inner->stamp()}, kDefinition, 0, std::move(name));
        if (Admit(address)) left.push_back(*inner);
      }
    }
  }

  // Its outermost frames have a script's own functions and variables.
  void AddStack(const bz_lua_thread& thread) {
    const size_t bytes = std::min<size_t>(thread.stack_end - thread.stack, 8 * kMaxStackSlots);
    AddElements({}, memory_.Bytes(thread.stack, bytes));
  }

  LuaStoredNames Finish() {
    for (; !queue_.empty(); queue_.pop_front()) {
      const Object object = queue_.front();
      object.is_table ? VisitTable(object) : VisitClosure(object);
    }
    LuaStoredNames names;
    for (auto& [key, best] : best_) names[key] = std::move(std::get<std::string>(best));
    return names;
  }

 private:
  struct Object {
    uint64_t address;
    uint64_t key;  // the string that a table was found under, or 0
    int depth;
    bool is_table;
  };

  bool Admit(uint64_t address) {
    return seen_.size() < kMaxLuaObjects && seen_.insert(address).second;
  }

  // Only so much of a large one is read.
  void Charge(const LuaPrototype& prototype) {
    slots_ += std::min(prototype.header().size / 8, LuaPrototype::kMaxInstructions);
  }

  // The order of a table's keys differs between processes, and the result must not.
  void Offer(const LuaFunctionKey& key, Rank rank, int depth, std::string name) {
    // The closures of an anonymous function may be in several variables, so it stays anonymous.
    std::tuple offer(name.empty() && rank != kDefinition ? kNoName : rank, depth, std::move(name));
    const auto [best, added] = best_.try_emplace(key, offer);
    if (!added && offer < best->second) best->second = std::move(offer);
  }

  // `chunk` is that of the function whose variable holds it. A field has none.
  void AddClosure(uint64_t address, const Object& holder, std::string name, uint64_t chunk) {
    slots_ += kReadSlots;
    const auto closure = memory_.Get<bz_lua_closure>(address);
    if (closure.type != BZ_LUA_CLOSURE) return;
    const auto prototype =
        closure.id == 0 ? LuaPrototype::Read(memory_, closure.code - sizeof(bz_lua_prototype))
                        : std::nullopt;
    if (closure.id == 0 && !prototype) return;
    const Rank rank = chunk == 0                                        ? kField
                      : prototype && prototype->header().chunk == chunk ? kOwnVariable
                                                                        : kOtherVariable;
    // What has no file goes by its library too, as "string.rep" does.
    const bool is_built_in = prototype ? prototype->is_built_in() : closure.id > 1;
    if ((!prototype || is_built_in) && holder.key != 0 && !name.empty()) {
      const std::string library = ReadLuaString(memory_, holder.key);
      if (library != "_LOADED" && !library.empty()) name = absl::StrCat(library, ".", name);
    }
    if (is_built_in && (rank != kField || !IsStandard(name))) name.clear();
    // Frames do not tell its closures apart, and the others may be under any name, or out of reach.
    if (prototype && prototype->has_several_closures()) name.clear();
    Offer(prototype ? LuaFunctionKey(prototype->address(), prototype->stamp())
                    : LuaKeyOf(bz_lua_c_frame(address, &closure)),
          rank, holder.depth, std::move(name));
    if (prototype && Admit(address)) queue_.push_back({address, 0, holder.depth + 1, false});
  }

  void AddElement(const Object& table, uint64_t value, uint64_t key) {
    if (const uint64_t inner = bz_lua_object(value, BZ_LUA_TABLE)) {
      // A class's methods go by the class.
      const bool has_methods = table.key != 0 && ReadLuaString(memory_, key) == "__index";
      AddTable(inner, has_methods ? table.key : key, table.depth + 1);
    }
    if (const uint64_t closure = bz_lua_object(value, BZ_LUA_CLOSURE))
      AddClosure(closure, table, key != 0 ? ReadLuaString(memory_, key) : "", 0);
  }

  void AddElements(const Object& holder, absl::string_view values) {
    for (size_t at = 0; at < values.size(); at += 8)
      AddElement(holder, LoadAt<uint64_t>(values, at), 0);
  }

  void VisitTable(const Object& object) {
    const auto table = memory_.Get<Table>(object.address);
    if (table.type != BZ_LUA_TABLE || slots_ > kMaxSlots) return;
    const size_t count = table.last_node < kMaxLuaFields ? table.last_node + 1 : 0;
    const std::string nodes = memory_.Bytes(table.nodes, count * sizeof(Node));
    for (size_t at = 0; at < nodes.size(); at += sizeof(Node)) {
      const auto node = LoadAt<Node>(nodes, at);
      AddElement(object, node.value, bz_lua_object(node.key, BZ_LUA_STRING));
    }
    const std::string array =
        memory_.Bytes(table.array, 8 * std::min<size_t>(table.array_size, kMaxElements));
    AddElements(object, array);
    AddTable(table.metatable, 0, object.depth + 1);
    slots_ += count + array.size() / 8;
  }

  void VisitClosure(const Object& object) {
    const auto closure = memory_.Get<bz_lua_closure>(object.address);
    const auto prototype = LuaPrototype::Read(memory_, closure.code - sizeof(bz_lua_prototype));
    if (!prototype || slots_ > kMaxSlots) return;
    Charge(*prototype);
    AddDefinitions(*prototype);
    AddTable(closure.environment, 0, object.depth + 1);
    const std::vector<std::string> names = prototype->UpvalueNames();
    for (size_t i = 0; i < names.size(); ++i) {
      const uint64_t upvalue = memory_.Get(object.address + kUpvalues + 8 * i);
      // A file's functions share its variables.
      if (!variables_.insert(upvalue).second) continue;
      const uint64_t value = memory_.Get(memory_.Get(upvalue + kUpvalueTarget));
      AddTable(bz_lua_object(value, BZ_LUA_TABLE), 0, object.depth + 1);
      if (const uint64_t inner = bz_lua_object(value, BZ_LUA_CLOSURE))
        AddClosure(inner, object, names[i], prototype->header().chunk);
    }
    slots_ += kReadSlots * names.size();
  }

  RemoteMemory& memory_;
  std::deque<Object> queue_;
  absl::flat_hash_set<uint64_t> seen_, variables_;
  size_t slots_ = 0;
  absl::flat_hash_map<LuaFunctionKey, std::tuple<Rank, int, std::string>> best_;
};

}  // namespace

LuaStoredNames FindDefinedNames(RemoteMemory& memory, const LuaPrototype& outer) {
  Search search(memory);
  search.AddDefinitions(outer);
  return search.Finish();
}

LuaStoredNames FindStoredNames(RemoteMemory& memory, const bz_lua_settings& settings,
                               uint64_t global) {
  Search search(memory);
  const auto main_thread = memory.Get<bz_lua_thread>(memory.Get(global + BZ_LUA_VM_STATE + 8));
  search.AddTable(main_thread.environment, 0, 0);
  // The registry is the one table among these values.
  for (const uint64_t before : {96, 104, 112}) {
    const uint64_t value = memory.Get(global + settings.running - before);
    search.AddTable(bz_lua_object(value, BZ_LUA_TABLE), 0, 0);
  }
  search.AddStack(main_thread);
  return search.Finish();
}

}  // namespace brazier
