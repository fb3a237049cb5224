#include "base/compress.h"

#include "tests/unit/support.h"

namespace brazier {
namespace {

TEST(Compress, RoundTripsWithinTheLimitAndRefusesDamage) {
  std::string text;
  for (int64_t i = 0; i < 50000; ++i) text += std::to_string(i * i);
  for (const std::string& packed : {Gzip(text), Zstd(text)}) {
    EXPECT_EQ(Inflate(packed, text.size()).value_or(""), text);
    EXPECT_EQ(Inflate(packed + packed, 1 << 20).value_or(""), text + text);
    EXPECT_TRUE(absl::IsResourceExhausted(Inflate(packed, text.size() - 1).status()));
    EXPECT_TRUE(absl::IsDataLoss(Inflate(packed.substr(0, packed.size() - 1), 1 << 20).status()));
    std::string damaged = packed;
    damaged[packed.size() / 2] ^= 1;
    EXPECT_TRUE(absl::IsDataLoss(Inflate(damaged, 1 << 20).status()));
  }
  EXPECT_EQ(Inflate(Gzip(""), 0).value_or("failed"), "");
  EXPECT_EQ(Inflate(Zstd(""), 0).value_or("failed"), "");
  EXPECT_FALSE(Inflate("plain", 100).ok());
}

}  // namespace
}  // namespace brazier
