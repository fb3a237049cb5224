#pragma once

#include <deque>
#include <string>

#include "collector/ingest/admission.h"
#include "collector/ingest/attribute_shares.h"
#include "collector/ingest/overlaps.h"

namespace brazier {
namespace v1 {
class Batch;
class Content;
}  // namespace v1

// One connection's dictionary. It holds little but the store's keys, 8 bytes an entry.
class BatchDecoder {
 public:
  // With `proven`, every series is labelled with `node`, whatever it says itself.
  BatchDecoder(std::string node, bool proven, Overlaps::Host host, Overlaps& overlaps,
               AttributeShares& shares)
      : node_(std::move(node)),
        proven_(proven),
        host_(std::move(host)),
        overlaps_(overlaps),
        shares_(shares) {}

  struct Outcome {
    bool repeated = false;
    int64_t stored = 0;
    int64_t coarsened = 0;   // of those
    int64_t duplicates = 0;  // left out, since another agent has delivered their like
    Refusals refusals;
    std::map<std::string, int64_t> lost;  // by the agent or by refusal, by reason
  };

  // InvalidArgument means that the batch can never be stored. After any failure, this one's or the
  // transaction's, no sample has been added and the decoder must not be used again.
  absl::StatusOr<Outcome> Add(const v1::Batch& batch, Transaction& transaction, Millis now);

  size_t entries() const { return frames_.size() + stacks_.size() + 4 * series_.size(); }

 private:
  using Strings = std::vector<absl::string_view>;

  class Threads;

  struct KnownSeries {
    Key key;  // one of kRefused* if it was refused
    Overlaps::Program program;
    uint32_t capture;  // a hash of its id, or 0
    bool coarsened;
    AttributeShares::Holder holder;
  };

  absl::Status AddFrames(const v1::Content& content, const Strings& strings,
                         Transaction& transaction);
  absl::Status AddStacks(const v1::Content& content, Transaction& transaction);
  absl::Status AddSeries(const v1::Content& content, const Strings& strings,
                         Transaction& transaction);
  // One for each of the content's runs. That of a refused series is empty.
  absl::StatusOr<std::vector<SeriesSamples>> ReadRuns(const v1::Content& content,
                                                      int64_t start_time, Threads& threads,
                                                      Refusals& refusals) const;
  int64_t RemoveDuplicates(const v1::Batch& batch, const v1::Content& content,
                           std::vector<SeriesSamples>& runs, Millis now);

  const std::string node_;
  const bool proven_;
  const Overlaps::Host host_;
  Overlaps& overlaps_;
  AttributeShares& shares_;
  std::deque<Key> frames_, stacks_;
  std::deque<KnownSeries> series_;
  std::string series_error_;
};

}  // namespace brazier
