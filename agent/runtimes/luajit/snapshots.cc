#include "agent/runtimes/luajit/snapshots.h"

#include <algorithm>

#include "base/bytes.h"

namespace brazier {
namespace {

static_assert(offsetof(LuaTrace, code) == 88 && offsetof(LuaTrace, stack_bytes) == 102);

using enum LuaInstruction::Opcode;

#ifdef BZ_X86_64
constexpr uint64_t kCodeUnit = 1;
#else
constexpr uint64_t kCodeUnit = 4;
#endif

constexpr uint32_t kMaxTraces = 1 << 16;
constexpr uint32_t kFirstInstruction = 0x8000;
constexpr size_t kMaxCallees = 8;

// SnapShot. Its entries are followed by its place in the bytecode, above its innermost base.
struct Snapshot {
  uint32_t first_entry;
  uint16_t first_instruction;
  uint16_t code_offset;
  uint8_t slots, top_slot, entries, exits;
};

// IRIns. A constant of 64 bits is in the next one's place.
struct IrInstruction {
  enum Opcode : uint8_t {
    kReturnBelow = 11,
    kObject = 24,
    kNull = 27,
    kNumber = 28,
    kInteger64 = 29
  };
  uint16_t operands[2];
  uint8_t type, opcode;
  uint16_t unused;
};

// One frame of a snapshot.
struct Level {
  std::optional<LuaPrototype> prototype;
  bz_frame c_frame{};  // otherwise
  uint64_t slot = 0;   // of its base
  size_t index = 0;    // of the innermost's next instruction, or of the others' calls

  bool IsSame(const Level& other) const {
    const auto address = [](const Level& each) {
      return each.prototype ? each.prototype->address() : each.c_frame.second;
    };
    return slot == other.slot && address(*this) == address(other);
  }

  bz_frame Frame(bool with_place) const {
    if (!prototype) return c_frame;
    return {bz_tagged(BZ_LUA_FUNCTION, prototype->address()), 0,
            prototype->stamp() << BZ_LUA_PLACE_BITS | (with_place ? index + 1 : 0)};
  }
};

using Chain = std::vector<Level>;  // outermost first

class Reader {
 public:
  Reader(RemoteMemory& memory, const LuaTrace& trace) : memory_(memory), trace_(trace) {}

  std::optional<LuaStretch> Read(uint64_t address) {
    snapshots_.resize(trace_.snapshot_count);
    if (snapshots_.empty() ||
        !memory_.Read(trace_.snapshots, snapshots_.data(), snapshots_.size() * sizeof(Snapshot)) ||
        snapshots_[0].code_offset != 0)
      return std::nullopt;
    const size_t number = NumberAt(address - trace_.code);
    const Snapshot& from = snapshots_[number];
    const Chain before = ChainOf(from);
    if (before.empty()) return std::nullopt;
    if (!Entry(from, 1) && before[0].prototype)
      stretch_.entered = {before[0].prototype->address(), before[0].prototype->stamp()};

    // The last stretch runs on to the head of the loop, if there is one.
    const bool is_last = number + 1 == snapshots_.size();
    const uint32_t end =
        is_last ? trace_.instructions_end : snapshots_[number + 1].first_instruction;
    if ((is_last && trace_.loop_offset == 0) || end <= from.first_instruction + 1U ||
        ReturnsBelow(from.first_instruction, end)) {
      Keep(before, before.size(), false);
      return stretch_;
    }
    const Chain after = ChainOf(snapshots_[is_last ? NumberAt(trace_.loop_offset) : number + 1]);
    if (after.empty()) return std::nullopt;
    Compare(before, after);
    if (!stretch_.possible_callees.empty() && !HidesFunctions(address - trace_.code))
      stretch_.possible_callees.clear();
    return stretch_;
  }

 private:
  size_t NumberAt(uint64_t offset) const {
    size_t number = 0;
    while (number + 1 < snapshots_.size() &&
           snapshots_[number + 1].code_offset * kCodeUnit <= offset)
      ++number;
    return number;
  }

  IrInstruction Instruction(uint32_t reference) {
    return memory_.Get<IrInstruction>(trace_.instructions + 8ULL * reference);
  }

  // The entry for a slot, which has the slot in its top byte and a reference in its lower half.
  std::optional<uint16_t> Entry(const Snapshot& snapshot, uint64_t slot) {
    for (uint64_t i = 0; i < snapshot.entries; ++i) {
      const auto entry = memory_.Get<uint32_t>(trace_.entries + 4 * (snapshot.first_entry + i));
      if (entry >> 24 == slot) return entry;
    }
    return std::nullopt;
  }

  // 0 unless the slot has a constant of that kind.
  uint64_t Constant(const Snapshot& snapshot, uint64_t slot, IrInstruction::Opcode kind) {
    const std::optional<uint16_t> reference = Entry(snapshot, slot);
    if (!reference || *reference >= kFirstInstruction || Instruction(*reference).opcode != kind)
      return 0;
    return memory_.Get(trace_.instructions + 8ULL * (*reference + 1));
  }

  uint64_t PlaceOf(const Snapshot& snapshot) {
    return memory_.Get(trace_.entries + 4 * (uint64_t{snapshot.first_entry} + snapshot.entries));
  }

  // The links between its frames are constants, in the slots where the interpreter would have them.
  Chain ChainOf(const Snapshot& snapshot) {
    const uint64_t place = PlaceOf(snapshot);
    uint64_t pc = place >> 8;
    Chain chain;
    for (uint64_t slot = (place & 0xff) + 2;;) {
      const uint64_t link = slot > 2 ? Constant(snapshot, slot - 1, IrInstruction::kNumber) : 0;
      if (link % 8 != BZ_LUA_VARARG) {
        Level level = {.prototype = pc != 0 ? LuaPrototype::Holding(memory_, pc) : std::nullopt,
                       .slot = slot};
        if (level.prototype) {
          level.index = (pc - level.prototype->code()) / 4;
        } else {
          const uint64_t address = Constant(snapshot, slot - 2, IrInstruction::kObject);
          const auto closure = memory_.Get<bz_lua_closure>(address);
          const bool is_known = closure.type == BZ_LUA_CLOSURE && closure.id != 0;
          // One with many closures, such as coroutine.wrap's, is no constant. It has no name
          // anyway.
          if (!is_known && memory_.Get<LuaInstruction>(pc).opcode <= kLastHeader) return {};
          level.c_frame = is_known ? bz_lua_c_frame(address, &closure)
                                   : bz_frame{bz_tagged(BZ_LUA_C_FUNCTION, 0)};
        }
        chain.insert(chain.begin(), level);
        pc = link % 4 == 0 ? link - 4
             : link % 8 == BZ_LUA_CONTINUATION
                 ? Constant(snapshot, slot - 3, IrInstruction::kNumber) - 4
                 : 0;
      }
      if (slot == 2) return chain;
      const uint64_t distance =
          (link % 4 == 0 ? bz_lua_call_distance(memory_.Get<uint32_t>(pc)) : link) / 8;
      if (link == 0 || distance == 0 || distance > slot - 2) return {};
      slot -= distance;
    }
  }

  // The trace's outermost frame returns. A snapshot follows at once, with its slots counted anew.
  bool ReturnsBelow(uint32_t first, uint32_t end) {
    for (uint32_t reference = first; reference < std::min(end, 2 * kFirstInstruction);
         ++reference) {
      if (Instruction(reference).opcode == IrInstruction::kReturnBelow) return true;
    }
    return false;
  }

  void Keep(const Chain& chain, size_t count, bool has_line) {
    for (size_t i = 0; i < count; ++i)
      stretch_.frames.push_back(chain[i].Frame(i + 1 < count || has_line));
  }

  static bool IsAtStart(const Level& level) { return !level.prototype || level.index <= 1; }

  static bool IsOneLine(const Level& level, size_t end) {
    const auto lines = level.prototype ? level.prototype->Lines() : std::vector<uint32_t>();
    return level.index < end && end <= lines.size() &&
           std::all_of(
               lines.data() + level.index, lines.data() + end,
               [&](uint32_t line) { return line == lines[level.index]; });
  }

  void Compare(const Chain& before, const Chain& after) {
    size_t shared = 0;
    while (shared < std::min(before.size(), after.size()) && before[shared].IsSame(after[shared]) &&
           (shared == 0 || before[shared - 1].index == after[shared - 1].index))
      ++shared;
    // The innermost frame may end just where the stretch does, by a return or a tail call.
    const bool returns = shared == after.size() && shared < before.size() &&
                         std::all_of(
                             before.begin() + shared, before.end() - 1,
                             [](const Level& each) { return !each.prototype; }) &&
                         after.back().index == before[shared - 1].index + 1;
    const bool is_replaced = shared + 1 == before.size() && after.size() == before.size() &&
                             (shared == 0 || before[shared - 1].index == after[shared - 1].index) &&
                             IsAtStart(after.back());
    if (returns || is_replaced) {
      Keep(before, before.size(), false);
      AddCallees(before.back(), before.back().index, SIZE_MAX);
      return;
    }
    for (size_t i = shared; i < before.size(); ++i) AddPossible(before[i]);
    for (size_t i = shared; i < after.size(); ++i) {
      if (i + 1 < after.size() || !IsAtStart(after[i])) AddPossible(after[i]);
    }
    if (shared == 0) return;
    const Level &first = before[shared - 1], &last = after[shared - 1];
    Keep(before, shared, IsOneLine(first, last.index + (shared < after.size())));
    const size_t next = first.index + (shared < before.size());
    if (next <= last.index && first.index != last.index) {
      AddCallees(first, next, last.index);
    } else {
      // It goes round a loop, which ends somewhere after the one and starts before the other.
      AddCalleesOfLoop(first, next, last.index);
    }
  }

  void AddPossible(const Level& level) {
    if (level.prototype) stretch_.possible_frames.push_back(level.Frame(false));
  }

  void AddCallees(const Level& level, size_t first, size_t end) {
    if (!level.prototype) return;
    const std::vector<LuaInstruction> bytecode = level.prototype->Bytecode();
    for (size_t i = first; i < std::min(end, bytecode.size()); ++i) {
      if (bytecode[i].opcode >= kFirstCall && bytecode[i].opcode <= kIterate &&
          stretch_.possible_callees.size() < kMaxCallees)
        stretch_.possible_callees.push_back(level.prototype->CalleeName(bytecode, i));
    }
  }

  // A loop that has been compiled has lost the distance of its jump back, so it is found by the
  // jump forward at its head: that of FORI, LOOP, or the JMP or ISNEXT before an iterator's body.
  void AddCalleesOfLoop(const Level& level, size_t from, size_t to) {
    if (!level.prototype) return;
    const std::vector<LuaInstruction> bytecode = level.prototype->Bytecode();
    size_t head = 1, end = bytecode.size();
    for (size_t i = std::min(to, bytecode.size()); i-- > 1;) {
      const uint8_t opcode = bytecode[i].opcode;
      const size_t target = i + 1 + bytecode[i].d() - 0x8000;
      const bool starts_loop =
          opcode == kStartFor || opcode == kStartFor + 1 || opcode == kFirstLoop ||
          opcode == kFirstLoop + 1 || opcode == kStartNext ||
          (opcode == kJump && target < bytecode.size() && bytecode[target].opcode == kIterate);
      if (!starts_loop || target + 2 < from) continue;
      head = i;
      end = target + (target < bytecode.size() && bytecode[target].opcode == kIterate);
      break;
    }
    AddCallees(level, from, end);
    AddCallees(level, head, to);
  }

  // A trace has a constant for each function that it has inlined. One without branches has no
  // snapshot, and one whose branches were hoisted has none in the loop.
  bool HidesFunctions(uint64_t offset) {
    std::vector<uint64_t> places;
    const size_t loop = trace_.loop_offset != 0 ? NumberAt(trace_.loop_offset) : 0;
    for (size_t i = offset >= trace_.loop_offset ? loop : 0; i < snapshots_.size(); ++i)
      places.push_back(PlaceOf(snapshots_[i]) >> 8);
    std::ranges::sort(places);
    for (uint32_t reference = trace_.first_constant; reference < kFirstInstruction; ++reference) {
      const uint8_t opcode = Instruction(reference).opcode;
      if (opcode < IrInstruction::kObject || opcode == IrInstruction::kNull ||
          opcode > IrInstruction::kInteger64)
        continue;
      uint64_t address = memory_.Get(trace_.instructions + 8ULL * ++reference);
      if (opcode != IrInstruction::kObject) continue;
      const auto closure = memory_.Get<bz_lua_closure>(address);
      if (closure.type == BZ_LUA_CLOSURE && closure.id == 0)
        address = closure.code - sizeof(bz_lua_prototype);
      const auto prototype = LuaPrototype::Read(memory_, address);
      if (!prototype) continue;
      const auto place = std::ranges::lower_bound(places, prototype->code());
      if (place == places.end() || !prototype->Holds(*place)) return true;
    }
    return false;
  }

  RemoteMemory& memory_;
  const LuaTrace& trace_;
  std::vector<Snapshot> snapshots_;
  LuaStretch stretch_;
};

}  // namespace

std::optional<LuaTrace> LuaTraces::Find(uint64_t global, uint64_t address) {
  const uint64_t table = global + settings_.traces;
  const auto search = [&](const std::vector<Listed>& list) -> std::optional<LuaTrace> {
    for (const Listed& each : list) {
      // A trace keeps its functions alive only while it is in the table.
      if (address - each.code >= each.size ||
          memory_.Get(memory_.Get(table) + 8 * (&each - list.data())) != each.trace)
        continue;
      const auto trace = memory_.Get<LuaTrace>(each.trace);
      if (trace.type == BZ_LUA_TRACE && address - trace.code < trace.code_size) return trace;
    }
    return std::nullopt;
  };
  std::vector<Listed> list;
  if (const std::vector<Listed>* known = lists_.Find(global)) {
    if (const auto trace = search(*known)) return trace;
    list = *known;
  }
  list.resize(std::min(memory_.Get<uint32_t>(table + 12), kMaxTraces));
  const std::string traces = memory_.Bytes(memory_.Get(table), 8 * list.size());
  // The new ones first. After a flush, a trace may have an earlier one's number and address.
  std::optional<LuaTrace> found;
  for (const bool only_new : {true, false}) {
    for (size_t number = 1; number < list.size() && !found; ++number) {
      const auto at = LoadAt<uint64_t>(traces, 8 * number);
      if (only_new && at == list[number].trace) continue;
      const LuaTrace trace = at != 0 ? memory_.Get<LuaTrace>(at) : LuaTrace{};
      list[number] = {at, trace.code, trace.code_size};
    }
    if (!found) found = search(list);
  }
  const size_t bytes = list.size() * sizeof(Listed);
  lists_.Insert(global, std::move(list), bytes);
  return found;
}

std::optional<LuaStretch> ReadLuaStretch(RemoteMemory& memory, const LuaTrace& trace,
                                         uint64_t address) {
  return Reader(memory, trace).Read(address);
}

}  // namespace brazier
