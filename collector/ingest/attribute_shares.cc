#include "collector/ingest/attribute_shares.h"

#include "absl/hash/hash.h"
#include "base/metrics.h"
#include "collector/store/series_shares.h"
#include "collector/store/threads.h"
#include "profile/attributes.h"

namespace brazier {
namespace {

// For each holder.
constexpr uint32_t kNames = 32;     // that start with "attribute."
constexpr uint32_t kValues = 2000;  // of each name
constexpr uint32_t kSets = 20'000;

// Once a pool has this many places taken, only small quotas grow, up to twice as many.
constexpr size_t kPlaces = 200'000;
constexpr uint32_t kSmallQuota = 100;

constexpr Millis kLifetime = kHour, kSweepInterval = 5 * kMinute;

constexpr char kOther[] = "[other]";

Counter coarsened("brazier_collector_coarsened_attributes_total",
                  "Sets of attributes that lost a value, since their workload has too many.");

bool IsUsers(const std::string& name) { return name.starts_with("attribute."); }

}  // namespace

AttributeShares::Holder AttributeShares::HolderOf(const Series& series) {
  if (!series.capture_id.empty()) return kUnlimited;
  return absl::HashOf(SeriesShares::HoldersOf(series)[SeriesShares::kWorkload], series.event) | 1;
}

absl::StatusOr<AttributeShares::Description> AttributeShares::Describe(Transaction& transaction,
                                                                       Holder holder,
                                                                       absl::string_view thread,
                                                                       Labels attributes,
                                                                       Millis now) {
  Description description = {.ids = TakeTraceIds(attributes)};
  if (holder != kUnlimited && !attributes.empty()) Limit(holder, attributes, now);
  ASSIGN_OR_RETURN(description.thread, AddThread(transaction, thread, attributes));
  return description;
}

void AttributeShares::Limit(Holder holder, Labels& attributes, Millis now) {
  if (std::abs(now - swept_) >= kSweepInterval) Sweep(now);
  bool lost = std::erase_if(attributes, [&](const auto& each) {
                return IsUsers(each.first) && !Admit(kRest, absl::HashOf(holder, kNames), kNames,
                                                     absl::HashOf(each.first), now);
              }) > 0;
  for (auto& [name, value] : attributes) {
    const Pool pool = name == kEndpoint ? kEndpoints : kRest;
    if (Admit(pool, absl::HashOf(holder, name), kValues, absl::HashOf(value), now)) continue;
    value = kOther;
    lost = true;
  }
  // Values that are each few can still combine without end. The endpoint is the one to keep.
  if (attributes.size() > 1 &&
      !Admit(kRest, absl::HashOf(holder, kSets), kSets, absl::HashOf(attributes), now)) {
    std::erase_if(attributes, [](const auto& each) { return IsUsers(each.first); });
    for (auto& [name, value] : attributes) {
      if (name != kEndpoint) value = kOther;
    }
    lost = true;
  }
  if (lost) coarsened.Add();
}

bool AttributeShares::Admit(Pool pool, uint64_t quota, uint32_t limit, uint64_t item, Millis now) {
  const Place place = {static_cast<uint32_t>(quota), static_cast<uint32_t>(now / kMinute), pool};
  const uint64_t key = absl::HashOf(quota, item);
  if (const auto known = places_.find(key); known != places_.end()) {
    known->second.minute = place.minute;
    return true;
  }
  size_t& total = totals_[pool];
  if (total >= 2 * kPlaces) return false;
  uint32_t& used = used_[place.quota];
  if (used >= limit || (total >= kPlaces && used >= kSmallQuota)) return false;
  ++used;
  ++total;
  places_[key] = place;
  return true;
}

void AttributeShares::Sweep(Millis now) {
  swept_ = now;
  absl::erase_if(places_, [&](const auto& entry) {
    const Place& place = entry.second;
    if (std::abs(now - place.minute * kMinute) <= kLifetime) return false;
    if (--used_[place.quota] == 0) used_.erase(place.quota);
    --totals_[place.pool];
    return true;
  });
}

}  // namespace brazier
