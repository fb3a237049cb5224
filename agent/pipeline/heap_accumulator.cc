#include "agent/pipeline/heap_accumulator.h"

#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "agent/pipeline/held_stacks.h"
#include "agent/pipeline/request_budget.h"
#include "base/units.h"
#include "profile/attributes.h"
#include "profile/memory.h"

namespace brazier {
namespace {

constexpr size_t kMaxBlocks = 2 * BZ_MAX_BLOCKS;
constexpr uint64_t kLateNanoseconds = 1'000'000'000;  // it has been looked at since its window
constexpr size_t kMaxNames = 8192;

std::string Size(double bytes) { return FormatSize(static_cast<uint64_t>(std::max(bytes, 0.0))); }

class HeapAccumulator : public Accumulator {
 public:
  HeapAccumulator(const SamplingOptions& options, std::shared_ptr<HeapTracer> tracer)
      : event_(options.event.name), continuous_(options.continuous), tracer_(std::move(tracer)) {}

  void Add(const SampleInFlight& sample, absl::Span<const SharedNames> stack, Sink sink) override {
    const RawSample& raw = sample.raw;
    const Key key(sample.image->pid, raw.block.id);
    if (raw.about == BZ_ABOUT_RELEASE) {
      const auto freed = blocks_.extract(key);
      if (freed && sample.time - raw.block.id > kLateNanoseconds)
        ++freed.mapped().stack->freed_late;
    }
    if (raw.about != BZ_ABOUT_BLOCK && raw.about != BZ_ABOUT_RECORD) return;
    if (raw.about == BZ_ABOUT_RECORD) stack = OneFrameEach(stack);
    const Labels* type = raw.block.klass != 0 ? &ClassOf(sample) : nullptr;
    if (event_ == kAllocated) {
      allocated_ += static_cast<double>(raw.weight);
      return sink({.stack = stack, .stop = raw.stop, .weight = raw.weight, .attributes = type});
    }
    std::shared_ptr<HeldStack> held =
        blocks_.size() < kMaxBlocks ? stacks_.Hold(sample, stack) : nullptr;
    if (held == nullptr) {
      ++dropped_;
    } else if (raw.about == BZ_ABOUT_RECORD) {
      Record& record = records_[held];
      record = {record.bytes + raw.weight, static_cast<int64_t>(raw.block.id)};
    } else {
      blocks_[key] = {std::move(held), type != nullptr ? type->at(kClass) : "", EndpointOf(raw)};
    }
  }

  void EndWindow(SnapshotSink sink, const Window& window) override {
    if (dropped_ > 0) window.drops["too many stacks"] += std::exchange(dropped_, 0);
    if (continuous_) {
      GiveRecords(sink, false);
      records_.clear();
      innermost_.clear();
      return stacks_.Trim();
    }
    for (const Key& key : tracer_->TakeDead()) blocks_.erase(key);
    if (stacks_.size() > HeldStacks::kMaxStacks / 4) stacks_.Trim();  // which forgets their counts
    if (!window.last) return;
    std::vector<HeapReport> reports = tracer_->TakeReports();
    window.notes[event_] =
        event_ == kAllocated ? DescribeAllocations(reports) : GiveLive(reports, sink);
    if (const std::string gaps = tracer_->Gaps(); !gaps.empty()) window.notes[kNotFollowed] = gaps;
  }

 private:
  using Key = std::pair<int, uint64_t>;  // with a PID
  struct Block {
    std::shared_ptr<HeldStack> stack;
    std::string type;
    const Labels* request;  // in `endpoints_`, or null
  };
  struct Record {
    int64_t bytes = 0, sample = 0;
  };

  // A runtime's own profile lists inlined calls itself.
  absl::Span<const SharedNames> OneFrameEach(absl::Span<const SharedNames> stack) {
    if (innermost_.size() >= kMaxNames) innermost_.clear();
    scratch_.clear();
    for (const SharedNames& names : stack) {
      SharedNames& one = innermost_[names];
      if (one == nullptr) {
        NamedFrames copy = *names;
        copy.frames.erase(copy.frames.begin(), copy.frames.end() - 1);
        one = names->frames.size() == 1 ? names : std::make_shared<NamedFrames>(std::move(copy));
      }
      scratch_.push_back(one);
    }
    return scratch_;
  }

  const Labels& ClassOf(const SampleInFlight& sample) {
    if (classes_.size() >= kMaxNames) classes_.clear();
    const Key key(sample.image->pid, sample.raw.block.klass);
    const auto [known, added] = classes_.try_emplace(key);
    if (added) known->second = {{kClass, tracer_->ClassName(key.first, key.second)}};
    return known->second;
  }

  // A block outlives its request, so it keeps only the endpoint.
  const Labels* EndpointOf(const RawSample& raw) {
    if (raw.attributes == nullptr || !raw.attributes->contains(kEndpoint)) return nullptr;
    Labels request = {*raw.attributes->find(kEndpoint)};
    if (endpoints_.size() >= kMaxNames && !endpoints_.contains(request))
      request[kEndpoint] = RequestBudget::kOtherEndpoint;
    return &*endpoints_.insert(std::move(request)).first;
  }

  Estimate GiveRecords(SnapshotSink sink, bool of_ended) const {
    double bytes = 0, variance = 0;
    for (const auto& [held, record] : records_) {
      if (record.bytes <= 0 || held->lifetime.expired() != of_ended) continue;
      Entry entry = held->EntryOf(record.bytes);
      entry.count = std::max<int64_t>(record.bytes / std::max<int64_t>(record.sample, 1), 1);
      sink(held->owner, entry);
      bytes += static_cast<double>(record.bytes);
      variance += static_cast<double>(record.bytes) * static_cast<double>(record.sample);
    }
    return {bytes, bytes - 2 * std::sqrt(variance), bytes + 2 * std::sqrt(variance)};
  }

  Estimate GiveSurvivors(HeapReport& report, SnapshotSink sink) {
    std::erase_if(report.survivors, [&](Survivor& each) {
      const auto block = blocks_.find(Key(report.pid, each.id));
      if (block == blocks_.end()) return true;
      each.stack = block->second.stack.get();
      each.sampled_at_stack = block->second.stack->samples;
      each.freed_late_at_stack = block->second.stack->freed_late;
      if (each.type.empty()) each.type = block->second.type;
      return false;
    });
    const Estimate estimate = Weigh(report);
    for (const Survivor& each : report.survivors) {
      const auto& held = *static_cast<const HeldStack*>(each.stack);
      const Labels type = {{kClass, each.type}};
      Entry entry = held.EntryOf(each.weight);
      entry.attributes = &type;
      entry.request = blocks_.at(Key(report.pid, each.id)).request;
      entry.state = each.lost       ? "[last seen before a full collection]"
                    : each.recycled ? "[first owner]"
                                    : "";
      if (each.weight > 0) sink(held.owner, entry);
    }
    // Without it, whatever little was found would fill the graph.
    if (estimate.missing > 0) {
      const SampleInFlight owner = {
          .raw = {.thread_name = report.name,
                  .container = std::make_shared<ContainerRef>(report.container)},
          .image =
              std::make_shared<ProcessImage>(ProcessImage{.pid = report.pid, .name = report.name})};
      sink(owner,
           {{}, BZ_STOP_ROOT, std::llround(estimate.missing), "[growth that no sample explains]"});
    }
    return estimate;
  }

  // Gives the note. Processes that have ended count only if there are no others, as for a command.
  std::string GiveLive(std::vector<HeapReport>& reports, SnapshotSink sink) {
    Estimate all = GiveRecords(sink, false);
    const bool ended = all.bytes == 0 && std::ranges::all_of(reports, &HeapReport::ended);
    if (ended) all = GiveRecords(sink, true);
    if (ended && !reports.empty())
      reports = {*std::ranges::max_element(reports, {}, &HeapReport::growth)};
    double growth = 0;
    bool unjudged = false;
    double sparsest = 1;
    std::erase_if(reports, [&](const HeapReport& report) { return report.ended != ended; });
    for (HeapReport& report : reports) {
      all.Add(GiveSurvivors(report, sink));
      growth += static_cast<double>(report.growth);
      if (report.coverage.elapsed > 0)
        sparsest = std::max({sparsest, report.coverage.scale().likely, 2.0});
      unjudged |= report.object_scale == 0;
    }
    std::string text =
        absl::StrCat(all.high > all.low                ? "about "
                     : sparsest > 1 || all.missing > 0 ? "at least "
                                                       : "",
                     Size(all.bytes),
                     event_ == kInUse ? " is live, as of the last collections"
                                      : " was allocated during the capture and is still live");
    if (ended && all.bytes > 0) text += ", as last seen before the process ended";
    if (all.high > all.low) {
      absl::StrAppend(&text, " (",
                      all.by_growth ? "by the process's growth; samples alone give " : "",
                      Size(all.low), " to ", Size(all.high), ")");
    }
    if (event_ == kInUse) return text;
    if (all.missing > 0)
      absl::StrAppend(&text, ". No sample explains ", Size(all.missing), " more of growth");
    if (sparsest > 1 && growth < all.low / 2)
      text += ". Little grew, so this mostly replaces older blocks";
    if (!reports.empty()) {
      absl::StrAppend(&text, ". Anonymous memory ", growth < 0 ? "fell" : "grew", " by ",
                      Size(std::abs(growth)));
    }
    if (sparsest > 1) {
      absl::StrAppend(&text, ". Probes saw one allocation in ", FormatCount(std::llround(sparsest)),
                      " or fewer, so a rare leak needs a longer capture");
    }
    if (unjudged) text += ". No collection ran, so no object is known to live; capture for longer";
    return text + ". This tells who leaks; for a spike, use -e resident";
  }

  std::string DescribeAllocations(const std::vector<HeapReport>& reports) const {
    double less = 1, more = 1;
    bool unsampled = false;
    for (const HeapReport& report : reports) {
      const Coverage::Scale scale = report.coverage.scale();
      unsampled |= report.coverage.elapsed > 0 && report.coverage.windows < 3;
      less = std::min(less, scale.low / scale.likely);
      more = std::max(more, scale.high / scale.likely);
    }
    return absl::StrCat(unsampled ? "at least " : "about ", Size(allocated_), " was allocated",
                        more > less ? absl::StrCat(" (", Size(allocated_ * less), " to ",
                                                   Size(allocated_ * more), ", from brief windows)")
                                    : "",
                        ". This tells who makes the garbage; for a leak, use -e retained");
  }

  const std::string event_;
  const bool continuous_;
  const std::shared_ptr<HeapTracer> tracer_;
  HeldStacks stacks_;
  absl::flat_hash_map<Key, Block> blocks_;
  absl::flat_hash_map<std::shared_ptr<HeldStack>, Record> records_;
  absl::flat_hash_map<Key, Labels> classes_;
  std::set<Labels> endpoints_;
  absl::flat_hash_map<SharedNames, SharedNames> innermost_;
  std::vector<SharedNames> scratch_;
  double allocated_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<Accumulator> MakeHeapAccumulator(const SamplingOptions& options,
                                                 std::shared_ptr<HeapTracer> tracer) {
  return std::make_unique<HeapAccumulator>(options, std::move(tracer));
}

}  // namespace brazier
