#include "collector/ingest/cumulative.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "base/metrics.h"
#include "profile/fold.h"

namespace brazier {

// A profile's weights by a hash of all that tells its samples apart.
struct Baselines::Totals {
  using Entry = std::pair<uint64_t, int64_t>;

  int64_t WeightOf(uint64_t key) const {
    const auto found = std::ranges::lower_bound(weights, key, {}, &Entry::first);
    return found != weights.end() && found->first == key ? found->second : 0;
  }
  bool Covers(const Totals& earlier) const {
    return std::ranges::all_of(
        earlier.weights, [&](const Entry& entry) { return WeightOf(entry.first) >= entry.second; });
  }

  std::vector<Entry> weights;  // by key
  int64_t sum = 0;
  Millis arrival = NowMillis();
};

namespace {

using Totals = Baselines::Totals;

constexpr size_t kBytesPerSample = 256;  // while a difference is made
constexpr size_t kMaxProcesses = 8;      // of one sender
// A difference is stored at one moment, which says little of a longer time.
constexpr Millis kBaselineLifetime = kHour;
// A new sender takes the place of one of its own service only after this silence. Otherwise senders
// that take turns would each lose their baseline before they could use it.
constexpr Millis kSilence = 5 * kMinute;

Counter profiles("brazier_collector_cumulative_profiles_total",
                 "Cumulative profiles, by what became of them.", "result");
Counter dropped("brazier_collector_dropped_baselines_total",
                "Baselines of cumulative profiles that were given up for want of memory.",
                "reason");

// A profile's samples, with those of the cumulative events summed by key.
class Difference {
 public:
  Difference(const Profile& profile, const CumulativeEvents& events) {
    std::vector<size_t> names(profile.string_count());
    for (uint32_t id = 0; id < names.size(); ++id)
      names[id] = absl::HashOf(profile.string(StringId{id}));
    absl::flat_hash_map<uint64_t, Sample> sums;
    for (const Sample& sample : profile.samples) {
      const Series& series = profile.series(sample.series);
      if (!events.contains(series.event)) {
        others_.push_back(sample);
        continue;
      }
      uint64_t key =
          absl::HashOf(series.event, series.labels, profile.attributes(sample.attributes),
                       names[Index(profile.thread(sample.thread).name)]);
      for (const FrameId id : profile.stack(sample.stack))
        key = absl::HashOf(key, names[Index(profile.frame(id).name)], profile.frame(id).line);
      const auto [sum, added] = sums.try_emplace(key, sample);
      if (!added) sum->second.weight = SaturatingAdd(sum->second.weight, sample.weight);
    }
    samples_.assign(sums.begin(), sums.end());
    std::ranges::sort(samples_, {}, &std::pair<uint64_t, Sample>::first);
    totals_->weights.reserve(samples_.size());
    for (const auto& [key, sample] : samples_) {
      totals_->weights.emplace_back(key, sample.weight);
      totals_->sum = SaturatingAdd(totals_->sum, sample.weight);
    }
  }

  const std::shared_ptr<Totals>& totals() const { return totals_; }

  // The samples of the other events, and what these have beyond a baseline that they cover.
  std::vector<Sample> Beyond(const Totals* baseline) && {
    if (baseline == nullptr) return std::move(others_);
    for (auto [key, sample] : samples_) {
      const int64_t before = std::max<int64_t>(baseline->WeightOf(key), 0);
      if (sample.weight <= before) continue;
      const double share = 1 - static_cast<double>(before) / static_cast<double>(sample.weight);
      sample.count = std::max<int64_t>(1, std::llround(static_cast<double>(sample.count) * share));
      sample.weight -= before;
      others_.push_back(sample);
    }
    return std::move(others_);
  }

 private:
  std::vector<Sample> others_;
  std::vector<std::pair<uint64_t, Sample>> samples_;
  std::shared_ptr<Totals> totals_ = std::make_shared<Totals>();
};

int64_t BytesOf(const std::vector<std::shared_ptr<const Totals>>& processes) {
  constexpr size_t kOverhead = 512;
  size_t bytes = 0;
  for (const auto& totals : processes)
    bytes += kOverhead + totals->weights.size() * sizeof(Totals::Entry);
  return static_cast<int64_t>(bytes);
}

}  // namespace

absl::Status SubtractPrevious(const Profile& previous, const CumulativeEvents& events,
                              Profile& profile) {
  RETURN_IF_ERROR(
      ReserveMemory(kBytesPerSample * (previous.samples.size() + profile.samples.size())));
  const std::shared_ptr<Totals> before = Difference(previous, events).totals();
  Difference difference(profile, events);
  const bool covers = difference.totals()->Covers(*before);
  profile.samples = std::move(difference).Beyond(covers ? before.get() : nullptr);
  return absl::OkStatus();
}

void Baselines::Resize(uint64_t service, int64_t growth) {
  int64_t& bytes = services_[service].bytes;
  by_size_.erase({bytes, service});
  bytes += growth;
  bytes_ += growth;
  if (bytes > 0) {
    by_size_.emplace(bytes, service);
  } else {
    services_.erase(service);
  }
}

bool Baselines::Drop(uint64_t id) {
  const auto entry = senders_.extract(id);
  if (!entry) return false;
  const Sender& sender = entry.mapped();
  services_[sender.service].senders.erase({sender.processes.back()->arrival, id});
  Resize(sender.service, -BytesOf(sender.processes));
  return true;
}

void Baselines::Keep(uint64_t id, const Sender& sender) {
  const bool is_new = !Drop(id);
  const Millis now = sender.processes.back()->arrival;
  senders_[id] = sender;
  Service& own = services_[sender.service];
  own.senders.emplace(now, id);
  Resize(sender.service, BytesOf(sender.processes));
  for (auto next = senders_.begin(); bytes_ > max_bytes_ && next != senders_.end();) {
    const auto& [each, other] = *next++;
    if (now - other.processes.back()->arrival > kBaselineLifetime) Drop(each);
  }
  while (bytes_ > max_bytes_) {
    const auto [most, largest] = *by_size_.rbegin();
    const bool is_own = own.bytes == most;
    const auto& senders = (is_own ? own : services_[largest]).senders;
    const auto oldest = std::ranges::find_if(
        senders, [&](const auto& each) { return !busy_.contains(each.second); });
    if (oldest == senders.end() || (is_own && is_new && now - oldest->first < kSilence)) {
      dropped.Add(1, "no room");
      Drop(id);
      return;
    }
    dropped.Add(1, "evicted");
    Drop(oldest->second);
  }
}

Baselines::Update::~Update() {
  if (claimed_.empty()) return;
  const std::lock_guard lock(baselines_->mutex_);
  for (const auto& [id, sender] : claimed_) baselines_->busy_.erase(id);
}

absl::StatusOr<Baselines::Sender*> Baselines::Update::Claim(uint64_t sender) {
  if (claimed_.contains(sender)) return &claimed_[sender];
  const std::lock_guard lock(baselines_->mutex_);
  if (!baselines_->busy_.insert(sender).second)
    return absl::UnavailableError("this sender's last profile is still being stored; try again");
  const auto known = baselines_->senders_.find(sender);
  return &(claimed_[sender] = known != baselines_->senders_.end() ? known->second : Sender());
}

absl::Status Baselines::Update::Subtract(const Labels& sender, const CumulativeEvents& events,
                                         Profile& profile) {
  if (events.empty()) return absl::OkStatus();
  if (baselines_ == nullptr) {
    return absl::UnimplementedError(
        "collectors that share ClickHouse take no cumulative profiles; send what was added since "
        "the last one, as Alloy does");
  }
  RETURN_IF_ERROR(ReserveMemory(kBytesPerSample * profile.samples.size()));
  ASSIGN_OR_RETURN(Sender* const claimed, Claim(absl::HashOf(sender, events)));
  claimed->service = absl::HashOf(LabelValue(sender, "service_name"));
  Difference difference(profile, events);
  const std::shared_ptr<const Totals> totals = difference.totals();
  Processes& processes = claimed->processes;  // the newest is last
  std::erase_if(processes, [&](const auto& each) {
    return totals->arrival - each->arrival > kBaselineLifetime;
  });
  // The greatest leaves the least, so where it is in doubt nothing counts twice.
  std::shared_ptr<const Totals> baseline;
  for (const auto& each : processes) {
    if ((baseline == nullptr || each->sum >= baseline->sum) && totals->Covers(*each))
      baseline = each;
  }
  std::erase(processes, baseline);
  if (processes.size() == kMaxProcesses) processes.erase(processes.begin());
  processes.push_back(totals);
  results_.push_back(baseline != nullptr ? "subtracted" : "first");
  profile.samples = std::move(difference).Beyond(baseline.get());
  return absl::OkStatus();
}

void Baselines::Update::Commit() {
  if (claimed_.empty()) return;
  for (const char* result : results_) profiles.Add(1, result);
  const std::lock_guard lock(baselines_->mutex_);
  for (const auto& [id, sender] : claimed_) baselines_->Keep(id, sender);
}

}  // namespace brazier
