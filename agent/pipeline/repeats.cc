#include "agent/pipeline/repeats.h"

#include <tuple>

#include "absl/hash/hash.h"
#include "agent/pipeline/profile_builder.h"

namespace brazier {
namespace {

// A runtime names its frames as of the first hit, and its code may be replaced later.
constexpr uint64_t kWindowNanoseconds = 1'000'000;

template <typename T>
absl::string_view BytesIn(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

auto StackOf(const SampleInFlight& sample) {
  const RawSample& raw = sample.raw;
  return std::tuple(sample.destination.get(), sample.image.get(), raw.container.get(),
                    raw.attributes.get(), absl::string_view(raw.request), sample.tid,
                    absl::string_view(raw.thread_name), BytesIn(raw.kernel), BytesIn(raw.frames),
                    raw.stop, raw.as_of);
}

}  // namespace

SampleInFlight* RepeatFinder::Find(SampleBatch& batch, const SampleInFlight& sample) {
  if (!sample.destination->options().hits || sample.raw.unfinished != nullptr) return nullptr;
  const auto stack = StackOf(sample);
  const auto [entry, added] = latest_.try_emplace(absl::HashOf(stack), batch.size());
  if (added) return nullptr;
  SampleInFlight& earlier = batch[entry->second];
  if (sample.time - earlier.time < kWindowNanoseconds && StackOf(earlier) == stack) return &earlier;
  entry->second = batch.size();
  return nullptr;
}

}  // namespace brazier
