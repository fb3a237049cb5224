#include "collector/debug_files/debug_files.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/units.h"

namespace brazier {
namespace {

constexpr absl::Duration kListAgainAfter = absl::Seconds(5);
constexpr absl::Duration kAbandonedAfter = absl::Hours(1);

Gauge stored_bytes("brazier_collector_debug_file_bytes", "Bytes of uploaded debug files.");
Counter evicted("brazier_collector_evicted_debug_files_total",
                "Debug files that went to keep to --debug-limit.");

}  // namespace

absl::Status DebugFileStore::Refresh(bool force) {
  if (!force && absl::Now() < next_listing_) return listed_;
  absl::StatusOr<std::vector<Shelf::Entry>> entries = shelf_->List();
  listed_ = entries.status();
  next_listing_ =
      shelf_->shared() || !listed_.ok() ? absl::Now() + kListAgainAfter : absl::InfiniteFuture();
  RETURN_IF_ERROR(listed_);
  entries_ = *std::move(entries);
  std::ranges::sort(entries_, {}, &Shelf::Entry::time);
  // The same at every collector, so that an agent which moves need not list them again.
  uint64_t version = 0, bytes = 0;
  for (const Shelf::Entry& entry : entries_) {
    bytes += entry.name.size;
    if (!entry.complete()) continue;
    version += std::hash<std::string>()(entry.name.Text()) * (absl::ToUnixNanos(entry.time) | 1);
  }
  version_ = version;
  stored_bytes.Set(static_cast<double>(bytes));
  return absl::OkStatus();
}

// A file counts in full from its first part, and for at least its share of the most files.
absl::Status DebugFileStore::MakeRoom(const DebugFileName& name) {
  const auto cost = [&](const DebugFileName& file) {
    return std::max(file.size, limit_ / kMaxDebugFiles + 1);
  };
  std::map<std::string, uint64_t> used = {{name.name_space, cost(name)}};
  uint64_t total = cost(name);
  std::vector<Shelf::Entry> kept, going;
  for (const Shelf::Entry& entry : entries_) {
    const bool abandoned = !entry.complete() && absl::Now() > entry.time + kAbandonedAfter;
    (abandoned ? going : kept).push_back(entry);
    if (abandoned) continue;
    used[entry.name.name_space] += cost(entry.name);
    total += cost(entry.name);
  }
  while (total > limit_) {
    const auto largest = std::ranges::max_element(used, {}, [](auto& each) { return each.second; });
    const auto oldest = std::ranges::find_if(
        kept, [&](const Shelf::Entry& entry) { return entry.name.name_space == largest->first; });
    if (oldest == kept.end()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "there is no room for ", FormatSize(name.size), " in this namespace's share of ",
          FormatSize(limit_), "; raise the collector's --debug-limit"));
    }
    largest->second -= cost(oldest->name);
    total -= cost(oldest->name);
    going.push_back(*oldest);
    kept.erase(oldest);
  }
  for (const Shelf::Entry& entry : going) {
    RETURN_IF_ERROR(shelf_->Remove(entry.name));
    if (!entry.complete()) continue;
    evicted.Add();
    LogWarning("removed the debug file %s of the namespace '%s', to keep to --debug-limit",
               entry.name.id, entry.name.name_space);
  }
  return absl::OkStatus();
}

// Before it takes a good file's place.
absl::Status DebugFileStore::DropIfDamaged(const DebugFileName& name) {
  DebugFileDigest digest;
  for (uint32_t part = 0; part < name.parts(); ++part) {
    ASSIGN_OR_RETURN(const std::string bytes, shelf_->Get(name, part));
    digest.Add(bytes);
  }
  if (digest.Finish() == name.digest) return absl::OkStatus();
  RETURN_IF_ERROR(shelf_->Remove(name));
  RETURN_IF_ERROR(Refresh(true));
  return absl::InvalidArgumentError("the parts do not have that digest; upload the file again");
}

absl::StatusOr<bool> DebugFileStore::Put(const DebugFileName& name, uint32_t part,
                                         absl::string_view bytes) {
  RETURN_IF_ERROR(name.Check());
  if (bytes.empty() || bytes.size() != name.SizeOfPart(part)) {
    return absl::InvalidArgumentError(absl::StrCat("part ", part, " of a file of this size has ",
                                                   name.SizeOfPart(part), " bytes"));
  }
  const std::lock_guard lock(mutex_);
  const auto find = [&] { return std::ranges::find(entries_, name, &Shelf::Entry::name); };
  RETURN_IF_ERROR(Refresh(shelf_->shared()));
  const bool was_complete = find() != entries_.end() && find()->complete();
  absl::Status status = find() == entries_.end() ? MakeRoom(name) : absl::OkStatus();
  if (status.ok()) status = shelf_->Put(name, part, bytes);
  status.Update(Refresh(true));
  RETURN_IF_ERROR(status);
  if (find() == entries_.end() || !find()->complete()) return false;
  if (!was_complete || part + 1 == name.parts()) RETURN_IF_ERROR(DropIfDamaged(name));

  bool replaces = false;
  for (const Shelf::Entry& entry : entries_) {
    if (entry.name == name) break;  // those that are newer will replace this
    if (entry.name.id != name.id || entry.name.name_space != name.name_space || !entry.complete())
      continue;
    RETURN_IF_ERROR(shelf_->Remove(entry.name));
    replaces = true;
  }
  RETURN_IF_ERROR(Refresh(replaces));
  return true;
}

absl::StatusOr<std::vector<Shelf::Entry>> DebugFileStore::List() {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Refresh(false));
  std::vector<Shelf::Entry> complete;
  std::ranges::copy_if(entries_, std::back_inserter(complete), &Shelf::Entry::complete);
  return complete;
}

uint64_t DebugFileStore::Version() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) Refresh(false).IgnoreError();
  return version_;
}

}  // namespace brazier
