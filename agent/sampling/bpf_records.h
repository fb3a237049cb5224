#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/sampling/events.h"

namespace brazier {

// Turns the kernel programs' records into events. For one thread.
class BpfRecordReader {
 public:
  // `announced` is the kernel's map of the cgroups that it has described to us.
  explicit BpfRecordReader(int announced) : announced_(announced) {}

  void Read(absl::string_view record, std::vector<Event>& events);

 private:
  void ReadCgroup(absl::string_view record);
  void ReadCopy(absl::string_view record);
  void ReadPlace(absl::string_view record);
  void Keep(const bz_record& of, std::unique_ptr<UnfinishedWalk> unfinished);
  EnteredRecording ReadExec(absl::string_view record) const;
  RawSample ReadSample(absl::string_view record);
  std::shared_ptr<const ContainerRef> FindContainer(const __u64 (&keys)[2]) const;

  int announced_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<const ContainerRef>> cgroups_;
  // Copies whose samples are still to come, by time and thread. Each CPU has one at most.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::unique_ptr<UnfinishedWalk>> copies_;
};

}  // namespace brazier
