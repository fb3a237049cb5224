// Memory in, attributes out.
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "agent/requests/copies.h"
#include "agent/requests/decoder.h"
#include "agent/requests/process_context.h"
#include "base/bytes.h"

namespace brazier {
namespace {

using namespace std::string_literals;
using Pairs = std::vector<std::pair<std::string, std::string>>;

constexpr char kTrace[] = "000102030405060708090a0b0c0d0e0f", kSpan[] = "1011121314151617";

std::string Words(std::vector<uint64_t> words) {
  return {reinterpret_cast<const char*>(words.data()), 8 * words.size()};
}

std::string Field(int number, const std::string& value) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(value.size())} + value;
}

class RequestTest : public testing::Test {
 protected:
  uint64_t Put(const std::string& bytes) {
    const uint64_t address = std::exchange(end_, (end_ + bytes.size() + 7) / 8 * 8);
    memory_.replace(address, bytes.size(), bytes);
    return address;
  }

  DecodedRequest Decode(const std::string& copy) {
    if (copy.empty()) return {};
    return DecodeRequest(
        copy, RecordKeys({"http.route", "tenant"}, kept_), kept_,
        [](uint64_t address, size_t) { return address == kPagedOut ? "route" : ""; });
  }

  DecodedRequest OfRecord(const std::string& attributes, char valid = 1, size_t size = 0) {
    std::string record;
    while (record.size() < 24) record += static_cast<char>(record.size());
    absl::StrAppend(&record, std::string{valid, 1}, BytesOf<uint16_t>(size ?: attributes.size()),
                    attributes);
    const uint64_t variable = Put(Words({Put(record)}));
    return Decode(CopyRequest(process_, {.offset = -8, .form = BZ_REQUEST_RECORD}, {variable + 8}));
  }

  DecodedRequest OfLabelsAt(uint64_t labels, uint8_t form) {
    return Decode(CopyLabels(process_, {.form = form, .labels_at = 8}, Put(Words({0, labels}))));
  }

  std::string Text(const std::string& text) { return Words({Put(text), text.size()}); }

  DecodedRequest OfSlice(const Pairs& pairs) {
    std::string array;
    for (const auto& [key, value] : pairs) array += Text(key) + Text(value);
    return OfLabelsAt(Put(Words({Put(array), pairs.size()})), BZ_REQUEST_GO_SLICE);
  }

  // The label is in the last slot, and the others hold one that has been deleted.
  std::string Bucket(const std::string& key, const std::string& value, uint64_t overflow) {
    std::string keys, values;
    for (int slot = 0; slot < 7; ++slot) keys += Text("endpoint"), values += Text("deleted");
    return "\1\1\1\1\1\1\1\x80" + keys + Text(key) + values + Text(value) + Words({overflow});
  }

  DecodedRequest OfMap(uint64_t buckets, uint64_t bits) {
    return OfLabelsAt(Put(Words({Put(Words({3, bits << 8, buckets, 0}))})), BZ_REQUEST_GO_MAP);
  }

  static constexpr uint64_t kPagedOut = 1 << 30;
  std::string memory_ = std::string(1 << 20, '\0');
  uint64_t end_ = 8;
  std::function<void()> on_read_ = [] {};
  KeptAttributes kept_;
  NameCache names_{0};
  ProcessHandle process_{names_, [this](int, uint64_t address, void* out, size_t size) {
                           if (!Fits(address, size, memory_.size())) return false;
                           memcpy(out, &memory_[address], size);
                           on_read_();
                           return true;
                         }};
};

TEST_F(RequestTest, ARecordGivesItsIdsAndTheLastOfEachKey) {
  const std::string attributes = "\0\4/old\1\4ACME\0\4/new"s;
  Labels expected = {{"endpoint", "/new"}, {"trace_id", kTrace}, {"span_id", kSpan}};
  EXPECT_EQ(OfRecord(attributes).attributes, expected);
  kept_.keys = {"tenant"};
  expected["attribute.tenant"] = "ACME";
  EXPECT_EQ(OfRecord(attributes).attributes, expected);
}

TEST_F(RequestTest, ARecordThatIsNotValidGivesNothing) {
  for (const char valid : {0, 2}) EXPECT_EQ(OfRecord("\0\2/x"s, valid).attributes, Labels());
}

TEST_F(RequestTest, AHugeRecordKeepsOnlyItsIds) {
  const DecodedRequest decoded = OfRecord("\0\4/old"s, 1, 65535);
  EXPECT_EQ(decoded.attributes, (Labels{{"trace_id", kTrace}, {"span_id", kSpan}}));
  EXPECT_TRUE(decoded.cut);
}

TEST_F(RequestTest, UnknownKeysAndAnUnfinishedEntryArePassedOver) {
  const DecodedRequest decoded = OfRecord("\7\1x\0\2/x\0\5/y"s);
  EXPECT_EQ(decoded.attributes.at("endpoint"), "/x");
  EXPECT_TRUE(decoded.unknown_key);
}

TEST_F(RequestTest, ConventionsNameTheEndpoint) {
  const auto endpoint = [&](const Pairs& pairs) { return OfSlice(pairs).attributes["endpoint"]; };
  EXPECT_EQ(endpoint({{"http.route", "/a/{id}"}, {"span_name", "GET"}}), "/a/{id}");
  EXPECT_EQ(endpoint({{"trace endpoint", "GET /a"}}), "GET /a");
  EXPECT_EQ(endpoint({{"rpc.method", "Get"}, {"rpc.service", "shop.Cart"}}), "shop.Cart/Get");
  EXPECT_EQ(endpoint({{"rpc.method", "shop.Cart/Get"}, {"rpc.service", "Cart"}}), "shop.Cart/Get");
  EXPECT_EQ(endpoint({{"rpc.service", "shop.Cart"}, {"url.path", "/users/ada"}}), "");
}

TEST_F(RequestTest, IdsHaveOneSpelling) {
  EXPECT_EQ(OfSlice({{"span id", "1000000000000000"}, {"trace_id", "00000000000000AB"}}).attributes,
            (Labels{{"span_id", "00038d7ea4c68000"}, {"trace_id", std::string(30, '0') + "ab"}}));
  EXPECT_EQ(OfSlice({{"traceID", "00010203-0405-0607-0809-0A0B0C0D0E0F"}}).attributes,
            (Labels{{"trace_id", kTrace}}));
  EXPECT_EQ(
      OfSlice({{"span_id", std::string(16, '0')}, {"trace_id", "ada@example.com"}}).attributes,
      Labels());
}

TEST_F(RequestTest, OthersCannotCrowdOutTheEndpoint) {
  kept_.all = true;
  Pairs pairs = {{"a query", std::string(100'000, 'x')}};
  for (int i = 0; i < 20; ++i) pairs.emplace_back(absl::StrCat("b", i), "x");
  pairs.emplace_back("route", "/x");
  const DecodedRequest decoded = OfSlice(pairs);
  EXPECT_EQ(decoded.attributes.size(), KeptAttributes::kMaxOthers + 1);
  EXPECT_EQ(decoded.attributes.at("attribute.a_query").size(), BZ_MAX_TEXT);
  EXPECT_EQ(decoded.attributes.at("endpoint"), "/x");
  EXPECT_TRUE(decoded.cut);
}

TEST_F(RequestTest, AConstantThatIsPagedOutIsReadLater) {
  const uint64_t array =
      Put(Words({kPagedOut, 5}) + Text("/x") + Text("span id") + Words({~0ULL, 5}));
  const DecodedRequest decoded = OfLabelsAt(Put(Words({array, 2})), BZ_REQUEST_GO_SLICE);
  EXPECT_EQ(decoded.attributes, (Labels{{"endpoint", "/x"}}));
  EXPECT_TRUE(decoded.cut);
}

TEST_F(RequestTest, AMapIsReadThroughItsBucketsAndTheirOverflows) {
  const uint64_t overflow = Put(Bucket("route", "/x", 0));
  const uint64_t buckets = Put(Bucket("span_id", kSpan, overflow) + Bucket("trace_id", kTrace, 0));
  EXPECT_EQ(OfMap(buckets, 1).attributes,
            (Labels{{"endpoint", "/x"}, {"trace_id", kTrace}, {"span_id", kSpan}}));
}

TEST_F(RequestTest, EndlessLabelsEnd) {
  const uint64_t circle = Put(Bucket("route", "/x", 0));
  memory_.replace(circle + 8 * BZ_BUCKET_OVERFLOW_WORD, 8, Words({circle}));
  EXPECT_EQ(OfMap(circle, 255).attributes, (Labels{{"endpoint", "/x"}}));
  EXPECT_TRUE(OfLabelsAt(Put(Words({circle, ~0ULL})), BZ_REQUEST_GO_SLICE).cut);
}

TEST_F(RequestTest, AProcessContextIsTakenOnlyWhole) {
  const std::string payload =
      Field(1, Field(1, Field(1, "service.name") + Field(2, Field(1, "shop")))) +
      Field(2, Field(1, "threadlocal.attribute_key_map") +
                   Field(2, Field(5, Field(1, Field(1, "k")))));
  const auto header = [&](uint64_t size, uint64_t published) {
    return Put("OTEL_CTX" + Words({size << 32 | 2, published, Put(payload)}));
  };
  const uint64_t good = header(payload.size(), 7);
  const absl::StatusOr<ProcessContext> context = ReadProcessContext(process_, good, 0);
  ASSERT_TRUE(context.ok());
  EXPECT_EQ(context->resource, (Labels{{"service.name", "shop"}}));
  EXPECT_EQ(context->keys, std::vector<std::string>{"k"});
  EXPECT_FALSE(ReadProcessContext(process_, good, 7).ok());
  for (const uint64_t bad :
       {header(payload.size(), 0), header(payload.size() - 1, 7), header(1 << 19, 7)})
    EXPECT_FALSE(ReadProcessContext(process_, bad, 0).ok());
  on_read_ = [&] { ++memory_[good + 16]; };
  EXPECT_FALSE(ReadProcessContext(process_, good, 0).ok());
}

TEST(ProcessContextTest, ItIsFoundByItsMappingsName) {
  const std::string other = "1000-2000 r--p 00000000 00:01 7   /app/memfd:OTEL_CTX\n";
  EXPECT_EQ(FindProcessContext(other), 0);
  for (const char* name : {"/memfd:OTEL_CTX (deleted)", "[anon:OTEL_CTX]", "[anon_shmem:OTEL_CTX]"})
    EXPECT_EQ(FindProcessContext(other + "7f00-8000 rw-p 00000000 00:01 9   " + name), 0x7f00);
}

}  // namespace
}  // namespace brazier
