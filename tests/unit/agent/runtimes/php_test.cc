// Each version of PHP, from a real process's saved memory and registers.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <random>

#include "agent/runtimes/php/build.h"
#include "agent/runtimes/php/names.h"
#include "agent/runtimes/php/reader.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;

constexpr uint64_t kLater = UINT64_MAX / 2;  // than any sighting

// That of tests/workloads/php/chain.php.
Names Chain() {
  Names names = {"{main} (chain.php)",
                 "Shop\\Café::open (chain.php)",
                 "Shop\\Café::orders (chain.php)",
                 "Shop\\Café::batches (chain.php)",
                 "Shop\\Café::items (chain.php)",
                 "array_map",
                 "Shop\\Café::{closure} (chain.php:39)",
                 "Shop\\Café::__call (chain.php)"};
  names.insert(names.end(), 20, "Shop\\descend (chain.php)");
  names.emplace_back("Shop\\work (chain.php)");
  return names;
}

SavedProcess Load(const std::string& name) {
  return SavedProcess::Load("tests/fixtures/runtimes/php-" + name + ".saved").value();
}

class SavedPhp : public testing::Test {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
  }
};

// Reads a saved process as the kernel would have at the sample.
class AtSample {
 public:
  explicit AtSample(const std::string& name)
      : saved(Load(name)), php{.settings = static_cast<PhpBuild&>(*saved.build).settings} {
    php.settings.globals += saved.bias;
    if (php.settings.globals_id != 0) php.settings.globals_id += saved.bias;
    php.settings.frameless = 0;
    if (!bz_php_begin(process.env(), &php, saved.stack.thread_pointer)) return;
    while (!bz_php_is_done(&php) && bz_php_read_frame(process.env(), &php)) {
      if (php.last.function != 0) frames.push_back({php.last.function, 0, php.last.second});
    }
  }

  char* At(uint64_t address) {
    const auto piece = saved.pieces.find(address - address % SavedProcess::kPieceBytes);
    return piece != saved.pieces.end() ? &piece->second[address - piece->first] : nullptr;
  }

  // The innermost function's name.
  uint64_t FindName() {
    bz_php_take_function(process.env(), &php, frames.front().first & ~uint64_t{BZ_PHP_FLAGS});
    return php.texts[BZ_PHP_NAME];
  }

  SavedProcess saved;
  bz_php php;
  NameCache cache{1 << 20};
  ProcessHandle process{cache, [this](int, uint64_t address, void* out, size_t size) {
                          for (size_t i = 0; i < size; ++i) {
                            if (At(address + i) == nullptr) return false;
                            static_cast<char*>(out)[i] = *At(address + i);
                          }
                          return true;
                        }};
  std::vector<bz_frame> frames;  // innermost first
};

TEST_F(SavedPhp, EachVersionHasItsChain) {
  Names expected = Chain();
  expected.insert(expected.begin(), "[frames read late]");
  for (const char* name : {"8.0", "8.1", "8.2", "8.4", "8.5"}) {
    SavedProcess saved = Load(name);
    EXPECT_EQ(SavedWalker(saved).Walk(kLater), expected) << name;
  }
}

TEST_F(SavedPhp, CodeOfARequestIsNotNamedUnlessItWasSeenBeforeTheSample) {
  SavedProcess saved = Load("8.2");
  EXPECT_EQ(SavedWalker(saved).Walk(1), Names{"[frames on the heap]"});
}

// These two marks say that the native walk has reached its root.
TEST_F(SavedPhp, TheWalkGetsThroughCompiledCode) {
  for (const char* name : {"8.2-jit", "8.5-jit", "zts-jit"}) {
    SavedProcess saved = Load(name);
    EXPECT_THAT(SavedWalker(saved).Walk(kLater).front(),
                testing::AnyOf("[frames read late]", "[frames on the heap]"))
        << name;
    std::erase_if(saved.areas, [](auto& area) { return area.path.starts_with("/dev/zero"); });
    EXPECT_EQ(SavedWalker(saved).Walk(kLater).front(), "[unknown code]") << name;
  }
}

TEST_F(SavedPhp, AThreadSafeBuildFindsItsThreadsChain) {
  AtSample sample("zts-jit");
  ASSERT_EQ(sample.frames.size(), Chain().size());
  const SharedNames names = PhpNames(sample.process, sample.php.settings).Name(sample.frames[0]);
  ASSERT_NE(names, nullptr);
  EXPECT_EQ(names->frames[0].name.view(), Chain().back());
}

TEST_F(SavedPhp, AFrameHasItsFileAndLines) {
  AtSample sample("8.4");
  const SharedNames names = PhpNames(sample.process, sample.php.settings).Name(sample.frames[1]);
  ASSERT_NE(names, nullptr);
  EXPECT_EQ(names->frames[0],
            (NamedFrame{"Shop\\descend (chain.php)", "/app/chain.php", 15, 13, FrameKind::kPhp}));
}

TEST_F(SavedPhp, AnotherFunctionAtTheAddressLendsNoName) {
  AtSample sample("8.2");
  *sample.At(sample.FindName() + sizeof(bz_php_string)) = 'C';
  EXPECT_EQ(PhpNames(sample.process, sample.php.settings).Name(sample.frames[0]), nullptr);
}

TEST_F(SavedPhp, NamesOutliveTheirProcessButStayInTheirContainer) {
  AtSample sample("8.2");
  const auto name_in = [&](uint64_t family) {
    PhpNames names(sample.process, sample.php.settings);
    names.ShareWith(family);
    return names.Name(sample.frames[0]);
  };
  const SharedNames first = name_in(1);
  ASSERT_NE(first, nullptr);
  sample.saved.pieces.clear();
  EXPECT_EQ(name_in(1), first);
  EXPECT_EQ(name_in(2), nullptr);
}

TEST_F(SavedPhp, TextsAreKeptFromASampleOutsideTheInterpreter) {
  AtSample sample("8.2");
  const auto php = sample.saved.build->Attach({sample.process, sample.saved.bias, 1});
  sample.saved.pieces.clear();
  const auto entry = [](bz_heap_tag tag, uint64_t first, uint64_t second = 0) {
    return bz_frame{bz_tagged(tag, first), 0, second};
  };
  std::vector<bz_frame> native, heap = {sample.frames[0],
                                        entry(BZ_HEAP_TEXT, 1),
                                        entry(BZ_HEAP_PIECE, 0, 'f'),
                                        entry(BZ_HEAP_TEXT, 0),
                                        entry(BZ_HEAP_TEXT, 0),
                                        entry(BZ_HEAP_END, sample.php.settings.globals)};
  uint8_t stop = BZ_STOP_ROOT;
  php->PlaceHeapFrames(heap, native, stop);
  EXPECT_TRUE(native.empty());
  EXPECT_EQ(php->Name(sample.frames[0])->frames[0].name.view(), "f");
}

TEST_F(SavedPhp, AStampOfAddressesHoldsOnlyForPermanentTexts) {
  for (const auto& [name, is_named] : {std::pair("8.2-jit", true), {"8.2", false}}) {
    AtSample sample(name);
    sample.FindName();
    bz_frame frame = sample.frames[0];
    frame.second = bz_php_stamp_by_addresses(&sample.php) << BZ_PHP_LINE_BITS;
    EXPECT_EQ(PhpNames(sample.process, sample.php.settings).Name(frame) != nullptr, is_named);
  }
}

TEST_F(SavedPhp, DamageEndsInMarksAndPlaceholders) {
  for (const char* name : {"8.0", "8.5", "8.2-jit", "zts-jit"}) {
    const SavedProcess original = Load(name);
    int changed = 0;
    SavedProcess intact = original;
    const Names expected = SavedWalker(intact).Walk(kLater);
    EXPECT_TRUE(rc::check([&] {
      SavedProcess saved = original;
      std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
      std::string edits(5 * saved.pieces.size() * (1 + random() % 64), '\0');
      std::ranges::generate(edits, [&] { return static_cast<char>(random()); });
      saved.Damage(edits);
      const Names names = SavedWalker(saved).Walk(kLater);
      changed += names != expected;
      for (const std::string& each : names) RC_ASSERT(!each.empty() && each == ValidUtf8(each));
    }));
    EXPECT_GT(changed, 0) << name;
  }
}

}  // namespace
}  // namespace brazier
