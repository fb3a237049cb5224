// Each version of LuaJIT, from a real process's saved memory and registers.
#include <elf.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "agent/runtimes/luajit/build.h"
#include "agent/runtimes/luajit/stored_names.h"
#include "base/clock.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;
using testing::Contains;
using testing::EndsWith;
using testing::Not;

constexpr uint64_t kLater = UINT64_MAX / 2;  // than any sighting
constexpr char kUnknown[] = "[unknown Lua code]";

// That of tests/workloads/luajit/chain.lua.
Names Chain() {
  Names names = {"[frames read late]",
                 "<main> (chain.lua)",
                 "pcall",
                 "<function:48> (chain.lua)",
                 "open (chain.lua)",
                 "coroutine.resume",
                 "orders (chain.lua)",
                 "__index (chain.lua)",
                 "items (chain.lua)",
                 "string.gsub",
                 "sort (chain.lua)",
                 "compare (chain.lua)"};
  names.insert(names.end(), 20, "descend (chain.lua)");
  names.emplace_back("work (chain.lua)");
  return names;
}

SavedProcess Load(const std::string& name) {
  return SavedProcess::Load("tests/fixtures/runtimes/luajit-" + name + ".saved").value();
}

class SavedLuaJit : public testing::Test {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
  }
};

TEST_F(SavedLuaJit, EachVersionHasItsChain) {
  for (const std::string version :
       {"2022", "2025", "openresty-2023", "openresty-2025", "openresty-2026"}) {
    for (const char* jit : {"-jon", "-joff"}) {
      SavedProcess saved = Load(version + jit);
      EXPECT_EQ(SavedWalker(saved).Walk(kLater), Chain()) << version << jit;
    }
  }
}

TEST_F(SavedLuaJit, ALateWalkNamesOnlyWhatItHadSeenBeforeTheSample) {
  SavedProcess saved = Load("2022-joff");
  SavedWalker walker(saved);
  const Names first = walker.Walk(1);
  EXPECT_THAT(first, Contains(kUnknown));
  EXPECT_THAT(first, Not(Contains(EndsWith("(chain.lua)"))));
  EXPECT_EQ(walker.Walk(MonotonicNow()), Chain());
}

TEST_F(SavedLuaJit, ABuildThatIsRefusedIsMarked) {
  SavedProcess saved = Load("2022-joff");
  static_cast<LuaBuild&>(*saved.build).refusal = absl::UnimplementedError("it is too new");
  saved.rules[saved.registers.pc] = {.kind = BZ_RULE_ROOT};
  EXPECT_EQ(SavedWalker(saved).Walk(kLater), Names{"[unsupported runtime]"});
}

TEST_F(SavedLuaJit, DamageEndsInMarksAndPlaceholders) {
  for (const char* name : {"2022-joff", "openresty-2026-jon"}) {
    const SavedProcess original = Load(name);
    int changed = 0;
    EXPECT_TRUE(rc::check([&] {
      SavedProcess saved = original;
      std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
      std::string edits(5 * saved.pieces.size() * (1 + random() % 16), '\0');
      std::ranges::generate(edits, [&] { return static_cast<char>(random()); });
      saved.Damage(edits);
      const Names names = SavedWalker(saved).Walk(kLater);
      changed += names != Chain();
      for (const std::string& each : names) RC_ASSERT(!each.empty() && each == ValidUtf8(each));
    }));
    EXPECT_GT(changed, 0) << name;
  }
}

// Each MiB but the first has a function that defines the one in the next, thousands of times.
TEST(LuaNames, ASearchOfEndlessDefinitionsIsBounded) {
  constexpr uint64_t kStride = 1 << 20, kConstants = 32 << 10;
  constexpr uint32_t kDefinitions = 8000;
  const std::vector code(kDefinitions, LuaInstruction{LuaInstruction::kNewClosure});
  int reads = 0;
  RemoteMemory memory([&](uint64_t address, void* out, size_t size) {
    const uint64_t start = address / kStride * kStride, next = start + kStride;
    const bz_lua_prototype header = {
        .type = static_cast<__u8>(start != 0 ? BZ_LUA_PROTOTYPE : BZ_LUA_STRING),
        .instructions = kDefinitions,
        .constants = start + kConstants,
        .objects = 1,
        .size = kConstants,
        .flags = 1};
    std::string bytes(kConstants, '\0');
    memcpy(bytes.data(), &header, sizeof header);
    memcpy(&bytes[sizeof header], code.data(), 4 * code.size());
    memcpy(&bytes[kConstants - 8], &next, 8);
    return ++reads < 10'000 && bytes.copy(static_cast<char*>(out), size, address - start) == size;
  });
  EXPECT_THAT(FindDefinedNames(memory, LuaPrototype::Read(memory, kStride).value()).size(),
              testing::AllOf(testing::Gt(10U), testing::Lt(100U)));
}

TEST(LuaInterpreter, OtherCodeIsNotOne) {
  for (const uint16_t machine : {EM_X86_64, EM_AARCH64}) {
    for (const std::string& code : {std::string(), std::string(16 << 10, '\x90')})
      EXPECT_TRUE(absl::IsNotFound(ReadLuaInterpreter(code, machine).status()));
  }
}

TEST(LuaInterpreter, NarrowReferencesAreRefusedByName) {
  const absl::Status status =
      ReadLuaInterpreter("\x0f\xb6\xe8\x83\xc3\x04\xc1\xe8\x10", EM_X86_64).status();
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr("LJ_GC64"));
}

}  // namespace
}  // namespace brazier
