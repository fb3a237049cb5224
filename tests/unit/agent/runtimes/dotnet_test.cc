// .NET: saved threads of each version, and the readers of assemblies and PDBs.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <map>
#include <random>

#include "absl/strings/match.h"
#include "agent/runtimes/dotnet/build.h"
#include "agent/runtimes/dotnet/names.h"
#include "agent/runtimes/dotnet/pdb.h"
#include "agent/runtimes/dotnet/pe_image.h"
#include "base/text.h"
#include "tests/saved/saved_process.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;

constexpr uint64_t kLate = UINT64_MAX / 2;

std::string Fixture(const std::string& name) {
  return ReadFile("tests/fixtures/dotnet/" + name).value();
}

class SavedDotnet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifndef BZ_X86_64
    GTEST_SKIP() << "the processes were saved on x86-64";
#endif
  }

  SavedProcess saved_ =
      SavedProcess::Load("tests/fixtures/runtimes/dotnet-" + GetParam() + ".saved").value();
};

INSTANTIATE_TEST_SUITE_P(Versions, SavedDotnet, testing::Values("8", "9", "10"));

TEST_P(SavedDotnet, NamesJittedAndPrecompiledCode) {
  Names names = SavedWalker(saved_).Walk(kLate);
  // Whether the dictionary's methods are inlined depends on the version.
  std::erase_if(names, [](const auto& name) {
    return absl::StartsWith(name, "System.Collections.Generic.SortedDictionary<TKey,TValue>.");
  });
  ASSERT_GE(names.size(), 4);
  names.resize(4);
  EXPECT_THAT(names, ElementsAre("Shop.Program.Main", "Shop.Mixed.Library",
                                 "System.Collections.Generic.TreeSet<T>.AddIfNotPresent",
                                 "System.Collections.Generic.SortedSet<T>.AddIfNotPresent"));
}

TEST_P(SavedDotnet, DamageEndsInMarksAndPlaceholders) {
  SavedProcess intact = saved_;
  const Names expected = SavedWalker(intact).Walk(kLate);
  int changed = 0;
  EXPECT_TRUE(rc::check([&] {
    SavedProcess damaged = saved_;
    std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
    std::string edits(5 * damaged.pieces.size() * (1 + random() % 16), '\0');
    std::ranges::generate(edits, [&] { return static_cast<char>(random()); });
    damaged.Damage(edits);
    const Names names = SavedWalker(damaged).Walk(kLate);
    changed += names != expected;
    for (const std::string& each : names) RC_ASSERT(!each.empty() && each == ValidUtf8(each));
  }));
  EXPECT_GT(changed, 0);
}

class Descriptor : public SavedDotnet {
 protected:
  // In the descriptor's text.
  void Replace(const std::string& old, const std::string& with) {
    for (auto& [address, piece] : saved_.pieces) {
      if (const size_t at = piece.find(old); at != piece.npos) {
        piece.replace(at, with.size(), with);
        return;
      }
    }
    FAIL() << old;
  }
};

INSTANTIATE_TEST_SUITE_P(Versions, Descriptor, testing::Values("9", "10"));

TEST_P(Descriptor, GivesTheOffsets) {
  Replace(R"("Base":2)", R"("Base":3)");
  EXPECT_THAT(SavedWalker(saved_).Walk(kLate), testing::Each(testing::StartsWith("[")));
}

TEST_P(Descriptor, IsNotNeeded) {
  SavedProcess single_file = saved_;
  const Names expected = SavedWalker(saved_).Walk(kLate);
  static_cast<DotnetBuild&>(*single_file.build).descriptor = 0;
  EXPECT_EQ(SavedWalker(single_file).Walk(kLate), expected);
}

TEST_P(Descriptor, ThatMovesAFixedFieldIsRefused) {
  Replace(R"("ChunkIndex":2)", R"("ChunkIndex":3)");
  EXPECT_THAT(SavedWalker(saved_).Walk(kLate),
              testing::Not(testing::Contains("Shop.Program.Main")));
}

TEST(DotnetNames, FollowWhatTheUserWrote) {
  using Part = DeclaredMethod::Part;
  const auto name = [](std::vector<Part> types, Part method) {
    return DeclaredMethod{"N", std::move(types), std::move(method)}.Name();
  };
  const Part cart = {"Cart"}, box = {"Box`1", {"T"}};
  EXPECT_EQ(name({cart}, {".ctor"}), "N.Cart..ctor");
  EXPECT_EQ(name({box, {"Lid`1", {"T", "U"}}}, {"Map", {"V", "W"}}), "N.Box<T>.Lid<U>.Map<V,W>");
  EXPECT_EQ(name({box, {"<Map>d__3`1", {"T", "V"}}}, {"MoveNext"}), "N.Box<T>.Map<V>");
  EXPECT_EQ(name({cart, {"<>c"}}, {"<Pay>b__12_3"}), "N.Cart.Pay.{lambda#3}");
  EXPECT_EQ(name({cart, {"<>c__DisplayClass2_0`1", {"V"}}}, {"<Pay>b__1"}),
            "N.Cart.Pay<V>.{lambda#1}");
  EXPECT_EQ(name({cart, {"<>c"}, {"<<Pay>b__2_0>d"}}, {"MoveNext"}), "N.Cart.Pay.{lambda#0}");
  EXPECT_EQ(name({cart, {"<<<Main>$>g__Ask|0_2>d"}}, {"MoveNext"}), "N.Cart.Main.Ask");
  EXPECT_EQ(name({cart}, {"<Main>$"}), "N.Cart.Main");
  EXPECT_EQ(name({cart, {"<Items>d__1"}}, {"System.IDisposable.Dispose"}), "N.Cart.Items.Dispose");
  EXPECT_EQ(name({cart, {"<Items>d__1"}}, {".ctor"}), "N.Cart.Items..ctor");
  EXPECT_EQ(name({cart, {"<System-IList<T>-Go>d__1"}}, {"MoveNext"}), "N.Cart.System.IList<T>.Go");
  EXPECT_EQ(name({{"<Regex_g>F01AB__Words_0"}}, {"Scan"}), "N.Words_0.Scan");
  // These are of no method of the user's.
  EXPECT_EQ(name({cart, {"<>c"}}, {".cctor"}), "N.Cart.<>c..cctor");
  EXPECT_EQ(name({cart}, {"<>n__0"}), "N.Cart.<>n__0");
  EXPECT_EQ(name({cart}, {"<"}), "N.Cart.<");
}

// The lines of each method that has some, by its name.
std::multimap<std::string, std::vector<SequencePoint>> Lines(const std::string& assembly,
                                                             std::string pdb_bytes) {
  RemoteMemory memory(FetchFromBytes(assembly));
  const std::optional<PeImage> image = PeImage::Open(memory, 0);
  if (!image) return {};
  if (image->embedded_pdb != 0) pdb_bytes = image->ReadEmbeddedPdb(memory, 1 << 20);
  RemoteMemory pdb_memory(FetchFromBytes(pdb_bytes));
  const std::optional<CliMetadata> pdb = CliMetadata::Open(pdb_memory, 0, pdb_bytes.size());
  if (!pdb || pdb->PdbId() != image->pdb_id) return {};
  std::multimap<std::string, std::vector<SequencePoint>> lines;
  for (uint32_t row = 1; row <= image->metadata.rows(CliMetadata::kMethodDef); ++row) {
    if (std::vector<SequencePoint> points = ReadSequencePoints(*pdb, row); !points.empty())
      lines.emplace(DeclaredMethod::Read(image->metadata, row).Name(), std::move(points));
  }
  return lines;
}

TEST(DotnetFiles, GiveTheLinesOfTheSource) {
  const std::string source = ReadFile("tests/workloads/dotnet/Shop.cs").value();
  const auto lines = Lines(Fixture("Shop.dll"), Fixture("Shop.pdb"));
  const auto each = lines.find("Shop.Chain.Shelf<TItem>.Each<TKey>");
  ASSERT_NE(each, lines.end());
  ASSERT_EQ(each->second.size(), 1);
  EXPECT_EQ(each->second[0].file.view(), "/src/Shop.cs");
  EXPECT_EQ(each->second[0].line,
            1 + std::ranges::count(source.substr(0, source.find("LINE Each")), '\n'));
}

TEST(DotnetFiles, GiveAnEmbeddedPdbWithAMethodInTwoFiles) {
  const auto lines = Lines(Fixture("Embedded.dll"), "");
  ASSERT_EQ(lines.count("Embedded.Main"), 1);
  const std::vector<SequencePoint>& points = lines.find("Embedded.Main")->second;
  EXPECT_EQ(points.front().line, 300);
  EXPECT_EQ(points.front().file.view(), "/src/Embedded.cs");
  EXPECT_EQ(points.back().line, 20);
  EXPECT_EQ(points.back().file.view(), "/src/Other.cs");
}

TEST(DotnetFiles, RefuseAnEmbeddedPdbOverTheLimit) {
  const std::string assembly = Fixture("Embedded.dll");
  RemoteMemory memory(FetchFromBytes(assembly));
  const PeImage image = PeImage::Open(memory, 0).value();
  const size_t size = image.ReadEmbeddedPdb(memory, 1 << 20).size();
  EXPECT_EQ(image.ReadEmbeddedPdb(memory, size).size(), size);
  EXPECT_EQ(image.ReadEmbeddedPdb(memory, size - 1), "");
}

TEST(DotnetFiles, SurviveDamage) {
  const std::string originals[] = {Fixture("Shop.dll"), Fixture("Shop.pdb")};
  const size_t methods = Lines(originals[0], originals[1]).size();
  int changed = 0;
  EXPECT_TRUE(rc::check([&] {
    std::string files[] = {originals[0], originals[1]};
    std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
    for (std::string& file : files) {
      for (int i = 0; i < 50; ++i) file[random() % file.size()] = static_cast<char>(random());
    }
    const auto lines = Lines(files[0], files[1]);
    changed += lines.size() != methods;
    for (const auto& [name, points] : lines) RC_ASSERT(name == ValidUtf8(name));
  }));
  EXPECT_GT(changed, 0);
}

}  // namespace
}  // namespace brazier
