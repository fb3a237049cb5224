// Files that no real tool at hand writes: hostile JFR, and pprof with ids of 0.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "profile/formats/common/wire.h"
#include "profile/formats/formats.h"
#include "profile/formats/pprof.h"
#include "profile/java_names.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

using testing::HasSubstr;

std::string FoldedOrError(absl::string_view bytes, const ReadOptions& options = {}) {
  const absl::StatusOr<Profile> profile = ReadProfile(bytes, options);
  return profile.ok() ? *WriteProfile(*profile, "folded") : std::string(profile.status().message());
}

TEST(JavaNames, AGeneratedClassHasOneNameWhoeverSpeltIt) {
  for (const char* name : {"a/B$$Lambda$53/1771243284", "a/B$$Lambda/0x000000001c045a10",
                           "a/B$$Lambda.0x00007f9e70001a20", "a/B$$Lambda$7+0x0000000800c0/1234"}) {
    EXPECT_EQ(StableClassName(name), "a.B$$Lambda") << name;
  }
  EXPECT_EQ(StableClassName("a/v2/B$1"), "a.v2.B$1");
  EXPECT_EQ(StableTypeName("[[Ljava/lang/String;"), "java.lang.String[][]");
}

// One sample in "outer;inner", whose lines refer to the functions by `references`.
std::string Pprof(std::array<uint64_t, 2> ids, std::array<uint64_t, 2> references) {
  std::string bytes;
  wire::Writer out(bytes);
  wire::PutMessage(out, pprof::kSampleType, [](wire::Writer&) {});
  wire::PutMessage(out, pprof::kSample, [&](wire::Writer& sample) {
    wire::Put(sample, pprof::kSampleLocations, std::vector<uint64_t>{ids[1] + 1, 0});
    wire::Put(sample, pprof::kSampleValues, std::vector<uint64_t>{3});
  });
  for (size_t i = 0; i < 2; ++i) {
    wire::PutMessage(out, pprof::kLocation, [&](wire::Writer& location) {
      wire::Put(location, pprof::kId, i * (ids[1] + 1));
      wire::PutMessage(location, pprof::kLocationLine, [&](wire::Writer& line) {
        wire::Put(line, pprof::kLineFunction, references[i]);
      });
    });
    wire::PutMessage(out, pprof::kFunction, [&](wire::Writer& function) {
      wire::Put(function, pprof::kId, ids[i]);
      wire::Put(function, pprof::kFunctionName, i + 1);
    });
  }
  for (const absl::string_view text : {"", "outer", "inner"}) wire::Put(out, pprof::kString, text);
  return bytes;
}

TEST(Pprof, IdsOfZero) {
  EXPECT_EQ(FoldedOrError(Pprof({0, 0}, {1, 2})), "outer;inner 3\n");
  EXPECT_EQ(FoldedOrError(Pprof({0, 1}, {0, 1})), "outer;inner 3\n");
  EXPECT_THAT(FoldedOrError(Pprof({0, 0}, {1, 3})), HasSubstr("function is missing"));
}

std::string Number(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string Text(const std::string& text) { return "\3" + Number(text.size()) + text; }

// A chunk with one sample, in a stack of one method.
class Flight {
 public:
  struct Field {
    std::string name;
    int type = 0;
    const char* flag = "unused";
  };

  Flight() {
    AddType(2, "long");
    AddType(3, "java.lang.String");
    AddType(4, "java.lang.Class", {{"name", 3}});
    AddType(5, "jdk.types.Method", {{"type", 4, "constantPool"}, {"name", 3}});
    AddType(6, "jdk.types.StackFrame", {{"method", 5, "constantPool"}});
    AddType(7, "jdk.types.StackTrace", {{"frames", 6, "dimension"}});
    AddType(8, "jdk.ExecutionSample", {{"startTime", 2}, {"stackTrace", 7, "constantPool"}});
    AddEvent(8, "\1\1");
    AddConstant(7, "\1\1");
    AddConstant(4, Text("shop/Cart"));
  }

  void AddType(int id, const std::string& name, const std::vector<Field>& fields = {}) {
    ++types_;
    absl::StrAppend(&classes_, String("class"), "\2", String("id"), String(absl::StrCat(id)),
                    String("name"), String(name), Number(fields.size()));
    for (const Field& field : fields) {
      absl::StrAppend(&classes_, String("field"), "\3", String("name"), String(field.name),
                      String("class"), String(absl::StrCat(field.type)), String(field.flag),
                      String("1"), Number(0));
    }
  }

  void AddConstant(int type, const std::string& value) {
    AddEvent(1, absl::StrCat("\1\1\1\1\1", Number(type), "\1\1", value));
  }

  // Its size is padded to four bytes, as the JVM's are.
  void AddEvent(int type, const std::string& fields) {
    const size_t size = 5 + fields.size();
    for (const int shift : {0, 7, 14}) events_ += static_cast<char>(size >> shift | 0x80);
    absl::StrAppend(&events_, Number(size >> 21), Number(type), fields);
  }

  std::string Bytes() {
    const std::string root = absl::StrCat(String("root"), Number(0), Number(types_), classes_);
    AddEvent(0, absl::StrCat("\1\1\1", Number(string_count_), strings_, root));
    std::string header("FLR\0\0\2", 6);
    header.resize(68);
    const uint64_t size = htobe64(header.size() + events_.size());
    memcpy(&header[8], &size, sizeof size);
    header[63] = 1;  // ticks a second
    return header + events_;
  }

 private:
  std::string String(const std::string& text) {
    strings_ += Text(text);
    return Number(string_count_++);
  }

  std::string strings_, classes_, events_;
  int string_count_ = 0, types_ = 0;
};

TEST(Jfr, EveryEncodingOfText) {
  const std::pair<std::string, const char*> names[] = {
      {Text("gr\u00f6\u00df"), "shop.Cart.gr\u00f6\u00df 1\n"},
      {"\5\2k\xf6", "shop.Cart.k\u00f6 1\n"},
      {"\4\2" + Number(0xd83d) + Number(0xde00), "shop.Cart.\U0001f600 1\n"},
      {"\2\1", "shop.Cart.pooled 1\n"},
      {"\2\7", "[unknown Java code] 1\n"}};
  for (const auto& [name, folded] : names) {
    Flight flight;
    flight.AddConstant(5, "\1" + name);
    flight.AddConstant(3, Text("pooled"));
    EXPECT_EQ(FoldedOrError(flight.Bytes()), folded);
  }
}

TEST(Jfr, AStringThatRefersToItselfIsNoName) {
  Flight flight;
  flight.AddConstant(5, "\1\2\1");
  flight.AddConstant(3, "\2\1");
  EXPECT_EQ(FoldedOrError(flight.Bytes()), "[unknown Java code] 1\n");
}

TEST(Jfr, AHugeNameIsCut) {
  Flight flight;
  flight.AddConstant(5, "\1" + Text(std::string(100'000, 'x')));
  EXPECT_EQ(FoldedOrError(flight.Bytes()), "shop.Cart." + std::string(1024, 'x') + " 1\n");
}

TEST(Jfr, TypesThatCouldTakeAnyTimeAreRefused) {
  const auto with = [](const std::vector<Flight::Field>& fields, const std::string& value) {
    Flight flight;
    flight.AddType(9, "hostile", fields);
    flight.AddType(10, "empty");
    flight.AddConstant(9, value);
    return FoldedOrError(flight.Bytes());
  };
  EXPECT_THAT(with({{"a", 9}, {"b", 9}}, "\1"), HasSubstr("nested too deeply"));
  EXPECT_THAT(with({{"a", 10, "dimension"}}, "\1\1"), HasSubstr("has no fields"));
  EXPECT_THAT(with({{"a", 2, "dimension"}}, Number(1ULL << 50)), HasSubstr("count is larger"));
}

TEST(Jfr, AChunkAndItsSamplesKeepToTheLimit) {
  Flight flight;
  for (int i = 0; i < 5000; ++i) flight.AddEvent(8, "\1\1");
  const std::string bytes = flight.Bytes();
  EXPECT_EQ(FoldedOrError(bytes), "[unknown Java code] 5001\n");
  EXPECT_THAT(FoldedOrError(bytes, {.max_bytes = 20'000}), HasSubstr("a chunk is larger"));
  EXPECT_THAT(FoldedOrError(bytes, {.max_bytes = 100'000}), HasSubstr("needs more memory"));
}

TEST(Jfr, OraclesOldFormatIsNamed) {
  std::string bytes = Flight().Bytes();
  bytes[5] = 0;
  EXPECT_THAT(FoldedOrError(bytes), HasSubstr("version 0"));
}

}  // namespace
}  // namespace brazier
