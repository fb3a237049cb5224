// The contents of a block: `sums`, which most queries read alone, and `detail`, which says which
// sum each sample belongs to and when it was taken.
//
// sums    unit weight (0 if weights are listed), thread names, then entries ordered by stack:
//         one number for (stack - previous stack, index of thread name, count != 1), the count if
//         it is not 1, and the weight if there is no unit weight
// detail  columns, each compressed by itself, with the samples in order of time
// traces  a hash of `detail`, then columns: the distinct pairs of trace and span ids, and for each
//         sample, 0 or how far back its pair is from the next new one
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "base/byte_writer.h"
#include "collector/store/store.h"

namespace brazier {

struct StackSum {
  Key stack = 0;
  Key thread = 0;
  Amount amount;
};

struct Block {
  std::string sums;
  std::string detail;  // empty in a roll-up
  Millis first = 0;    // the times of its samples, as offsets from its start; 0 in a roll-up
  Millis last = 0;
  Amount amount;
  std::string traces;  // empty unless it has detail, and a sample has an id

  size_t bytes() const { return sums.size() + detail.size() + traces.size(); }
};

// `samples` must not be empty, and lie in the minute at `start`.
Block EncodeSamples(Millis start, std::vector<StoredSample> samples);

// Appends to `samples`. False for damaged bytes.
bool DecodeSamples(Millis start, absl::string_view sums, absl::string_view detail,
                   std::vector<StoredSample>& samples);

// Whether `wanted` may want any of the block's samples.
bool MayHold(absl::string_view traces, const TraceScan& wanted);

// Gives the block's samples, as DecodeSamples left them, their ids. False for damaged bytes.
bool DecodeTraces(const Block& block, absl::Span<StoredSample> samples);

// Adds up blocks, as one with detail if `keep_detail`.
absl::StatusOr<Block> MergeBlocks(Millis start, absl::Span<const Block> blocks, bool keep_detail);

// `sums` as a row holds them. Those that compress to less are two zeros, which no others start with
// since they have a thread, and then a column.
std::string PackSums(const std::string& sums);

// Gives damaged bytes for damaged bytes.
std::string UnpackSums(absl::string_view stored);

// Walks `sums`. This is the inner loop of every long query.
class SumsReader {
 public:
  explicit SumsReader(absl::string_view sums) : in_(sums), unit_(in_.Unsigned()) {
    threads_.resize(in_.Count());
    for (Key& thread : threads_) thread = in_.Unsigned();
  }

  const std::vector<Key>& threads() const { return threads_; }

  // Calls visit(stack, index into threads(), amount). False for damaged bytes.
  template <typename Visit>
  bool ForEach(Visit visit) const {
    const size_t threads = threads_.size();
    const int thread_bits = std::bit_width(static_cast<uint32_t>(threads - 1));
    ByteCursor in = in_;
    for (Key stack = 0; !in.done();) {
      const uint64_t head = in.Unsigned();
      const size_t thread = head >> 1 & ((uint64_t{1} << thread_bits) - 1);
      if (thread >= threads) return false;
      stack += head >> (thread_bits + 1);
      const uint64_t count = (head & 1) != 0 ? in.Unsigned() : 1;
      const uint64_t weight = unit_ != 0 ? count * unit_ : in.Unsigned();
      visit(stack, thread, Amount{static_cast<int64_t>(count), static_cast<int64_t>(weight)});
    }
    return !in.failed();
  }

 private:
  ByteCursor in_;
  uint64_t unit_;
  std::vector<Key> threads_;
};

}  // namespace brazier
