#include <gmock/gmock.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "agent/symbols/source_maps/loader.h"
#include "agent/symbols/source_maps/outline.h"
#include "agent/symbols/source_maps/syntax.h"
#include "tests/unit/memory_file.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

using ::testing::HasSubstr;

// From esbuild --minify --format=cjs.
const std::string kScript = "function n(t){return t*2}module.exports=n;\n";
const std::string kMap = R"({"version":3,"sources":["../src/a b.ts"],
  "sourcesContent":["\nfunction twice(x: number) {\n  return x * 2;\n}\nmodule.exports = twice;\n"],
  "mappings":"AACA,SAASA,EAAMC,EAAW,CACxB,OAAOA,EAAI,CACb,CACA,OAAO,QAAUD","names":["twice","x"]})";
const ScriptFunction kTwice = {"n", 10, 25, 22};
const SourceFrame kOriginal = {"twice", "/app/src/a b.ts", 3, 2};

absl::StatusOr<std::shared_ptr<const SourceMap>> Load(const std::string& script,
                                                      const std::string& map,
                                                      size_t max_bytes = 1 << 20) {
  const auto open = [&](const std::string& path) -> absl::StatusOr<UniqueFd> {
    if (path != "/app/dist/a.js.map") return absl::NotFoundError(path);
    return MemoryFile(map);
  };
  return LoadMap({"/app/dist/a.js", Window::Of(script), open}, max_bytes, [] { return true; });
}

std::optional<SourceFrame> Find(const std::string& script, const std::string& map,
                                const ScriptFunction& function = kTwice) {
  const auto loaded = Load(script, map);
  EXPECT_TRUE(loaded.ok()) << loaded.status();
  return loaded.ok() ? (*loaded)->Find(function) : std::nullopt;
}

std::string MapWith(absl::string_view old_text, absl::string_view new_text) {
  EXPECT_THAT(kMap, HasSubstr(std::string(old_text)));
  return absl::StrReplaceAll(kMap, {{old_text, new_text}});
}

TEST(SourceMap, IsFoundByALinkOrBesideOrInline) {
  for (const char* link : {"", "//# sourceMappingURL=a.js.map\r\n", "//# sourceMappingURL=gone.map",
                           "/*# sourceMappingURL=file:///app/dist/%61.js.map */",
                           "//# sourceMappingURL=https://example.invalid/a.js.map"})
    EXPECT_EQ(Find(kScript + link, kMap), kOriginal) << link;
  for (const size_t padding : {0, 1, 2, 200'000}) {
    const std::string link = "//# sourceMappingURL=data:application/json;charset=utf-8;base64,";
    const std::string coded = absl::Base64Escape(std::string(padding, ' ') + kMap);
    EXPECT_EQ(Find(absl::StrCat(kScript, link, coded, "\n"), ""), kOriginal) << padding;
  }
}

TEST(SourceMap, MayBeSpeltInAnyWay) {
  for (const std::string& map :
       {"\xef\xbb\xbf" + kMap, ")]}'\n" + kMap, MapWith("\n", "\r\n"), MapWith("/", "\\/"),
        MapWith("AACA", "\\u0041ACA"), MapWith("\\n", "\\r\\u000a"), MapWith("a b", "a%20b"),
        MapWith(R"("sources":["../src/)",
                R"("x":[{"y":[1.5e3,"]"]}],"sourceRoot":"../src","sources":[")"),
        absl::StrCat(R"({"version":3,"sections":[{"offset":{"line":0,"column":0},"map":)", kMap,
                     "}]}")})
    EXPECT_EQ(Find(kScript, map), kOriginal) << map;
}

TEST(SourceMap, GivesANameOnlyIfItAgreesWithTheEngine) {
  EXPECT_EQ(Find(kScript, MapWith("sourcesContent", "other"))->name, "twice");
  EXPECT_EQ(Find(kScript, MapWith("sourcesContent", "other"), {"m", 10, 25})->name, "m");
  EXPECT_EQ(Find(kScript + "(()=>{})()", kMap, {"", 44, 50}), std::nullopt);
}

TEST(SourceMap, OfAnotherScriptIsRefused) {
  for (const char* script :
       {"", "let a=1;\n", "function total(items){return items*2}export{total};"})
    EXPECT_TRUE(absl::IsFailedPrecondition(Load(script, kMap).status())) << script;
}

TEST(SourceMap, ThatIsBrokenIsRefused) {
  for (size_t size = 0; size < kMap.size(); ++size)
    EXPECT_TRUE(absl::IsInvalidArgument(Load(kScript, kMap.substr(0, size)).status())) << size;
  for (const std::string& map :
       {MapWith(":3", ":2"), MapWith("AACA", "AA"), MapWith("AACA", "A!CA"),
        MapWith("AACA", "gggggggggA"), std::string(1 << 20, '[')})
    EXPECT_TRUE(absl::IsInvalidArgument(Load(kScript, map).status())) << map.substr(0, 300);
}

TEST(SourceMap, KeepsToItsLimits) {
  std::string mappings;
  for (int line = 0; line < 1000; ++line) mappings += "AACA;";
  const std::string map = MapWith("AACA,", mappings + "\",\"x\":\"");
  const std::string script(1000, '\n');
  EXPECT_TRUE(Load(script, map, 20'000).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Load(script, map, 10'000).status()));
  const auto open = [](const std::string&) { return MemoryFile(kMap); };
  EXPECT_FALSE(LoadMap({"/a.js", Window::Of(kScript), open}, 1 << 20, [] { return false; }).ok());
}

TEST(SourceMap, IsSharedByEqualScripts) {
  const auto first = Load(kScript, kMap);
  EXPECT_EQ(*first, *Load(kScript, kMap));
  EXPECT_NE(*first, *Load(kScript, MapWith("twice", "other")));
}

TEST(SourceMap, PathsShowWhatIsADependency) {
  EXPECT_EQ(ResolveUrl("/app/dist/", "../node_modules/qs/a.js"), "/app/node_modules/qs/a.js");
  EXPECT_EQ(ResolveUrl("/app/", "webpack://shop/./node_modules/a.js?1f"), "./node_modules/a.js");
  EXPECT_EQ(ResolveUrl("/app/", "webpack://@acme/shop/./src/a.ts"), "./src/a.ts");
  EXPECT_EQ(ResolveUrl("/app/", "webpack://shop/src/a.ts"), "./src/a.ts");
  EXPECT_EQ(ResolveUrl("/app/", "webpack:///webpack/bootstrap"), "webpack:///webpack/bootstrap");
}

TEST(Syntax, KnowsWhatAFunctionWasCalled) {
  for (const char* line :
       {"@export async function* f<T>(", "export const f: A<B> = @async (a) => {",
        "x; let f = @function (", "@export default abstract class f {"}) {
    const size_t at = absl::string_view(line).find('@');
    const std::string code = absl::StrReplaceAll(line, {{"@", ""}});
    EXPECT_EQ(DeclaredName(code, at), "f") << line;
  }
  for (const char* line :
       {"const f = list.map(@(a) => {", "const f = @g(() => 1)", "const f = 1, g = @() => 1",
        "if (f == @function (", "@class extends f {"}) {
    const size_t at = absl::string_view(line).find('@');
    const std::string code = absl::StrReplaceAll(line, {{"@", ""}});
    EXPECT_EQ(DeclaredName(code, at), "") << line;
  }
}

}  // namespace
}  // namespace brazier
