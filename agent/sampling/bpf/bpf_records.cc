#include "agent/sampling/bpf/bpf_records.h"

#include <bpf/bpf.h>
#include <sys/sysmacros.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "agent/processes/procfs.h"
#include "base/bytes.h"

namespace brazier {
namespace {

constexpr size_t kMaxCgroups = 3072;  // less than the kernel's map holds
constexpr size_t kMaxWaitingCopies = 1024;
constexpr uint64_t kMirrorNanoseconds = 500'000'000;

template <typename T>
std::vector<T> ArrayAt(absl::string_view bytes, size_t offset, size_t count) {
  std::vector<T> values(Fits(offset, count * sizeof(T), bytes.size()) ? count : 0);
  if (!values.empty()) memcpy(values.data(), bytes.data() + offset, count * sizeof(T));
  return values;
}

template <size_t N>
absl::string_view Text(const char (&field)[N]) {
  return {field, strnlen(field, N)};
}

}  // namespace

void BpfRecordReader::Read(absl::string_view record, std::vector<Event>& events) {
  const auto header = LoadAt<bz_record>(record, 0);
  Event event = {header.time, static_cast<int>(header.pid), static_cast<int>(header.tid)};
  switch (header.type) {
    case BZ_RECORD_CGROUP:
      return ReadCgroup(record);
    case BZ_RECORD_STACK_COPY:
      return ReadCopy(record);
    case BZ_RECORD_STACK_BLOCK:
      return ReadBlock(record);
    case BZ_RECORD_MIRRORED_COPY:
      return ReadMirroredCopy(record);
    case BZ_RECORD_STACK_PLACE:
      return ReadPlace(record);
    case BZ_RECORD_SAMPLE:
      event.what = ReadSample(record);
      break;
    default:
      event.what = ReadExec(record);
  }
  events.push_back(std::move(event));
}

void BpfRecordReader::ReadCgroup(absl::string_view record) {
  // Nothing says when a cgroup is gone. Start again, and the living are announced anew.
  if (cgroups_.size() >= kMaxCgroups) {
    const int announced = steppers_.shared().map("announced");
    for (const auto& [key, container] : cgroups_) bpf_map_delete_elem(announced, &key);
    steppers_.ForgetMemos();
    cgroups_.clear();
  }
  const auto cgroup = LoadAt<bz_cgroup>(record, 0);
  std::string path;
  for (size_t level = std::min<size_t>(cgroup.depth, BZ_MAX_CGROUP_DEPTH); level-- > 0;) {
    if (cgroup.names[level][0] != 0) absl::StrAppend(&path, "/", Text(cgroup.names[level]));
  }
  cgroups_[cgroup.key] = std::make_shared<ContainerRef>(ParseCgroupPath(path));
}

void BpfRecordReader::ReadCopy(absl::string_view record) {
  const auto copy = LoadAt<bz_stack_copy>(record, 0);
  auto unfinished = std::make_unique<UnfinishedWalk>();
  unfinished->walk = copy.walk;
  unfinished->stack = {copy.base, std::string(record.substr(sizeof copy))};
  unfinished->stack.thread_pointer = copy.thread_pointer;
  unfinished->stack.switches = copy.switches;
  for (size_t page = 0; page < unfinished->stack.bytes.size() / BZ_COPY_PAGE; ++page) {
    if (copy.unreadable[page] != 0) unfinished->stack.unreadable_pages |= uint64_t{1} << page;
  }
  Keep(copy.record, std::move(unfinished));
}

void BpfRecordReader::ReadBlock(absl::string_view record) {
  const auto sent = LoadAt<bz_stack_block>(record, 0);
  auto block = std::make_shared<SharedStack::Block>();
  std::ranges::copy(sent.bytes, block->bytes.begin());
  block->unreadable = sent.unreadable != 0;
  Mirror& mirror = mirrors_[sent.mirror];
  mirror.blocks[sent.index] = std::move(block);
  mirror.last_used = 0;
}

void BpfRecordReader::ReadMirroredCopy(absl::string_view record) {
  const auto copy = LoadAt<bz_mirrored_copy>(record, 0);
  Mirror& mirror = mirrors_[copy.mirror];
  mirror.last_used = 0;
  SharedStack::Blocks blocks(copy.blocks);
  for (size_t i = 0; i < blocks.size(); ++i) {
    blocks[i] = mirror.blocks[(copy.first / BZ_COPY_BLOCK + i) % BZ_MAX_COPY_BLOCKS];
    if (blocks[i] == nullptr) return;  // its CPU was stalled past a Trim
  }
  auto unfinished = std::make_unique<UnfinishedWalk>();
  unfinished->walk = copy.walk;
  unfinished->shared =
      std::make_shared<SharedStack>(copy.first, std::move(blocks), copy.thread_pointer);
  Keep(copy.record, std::move(unfinished));
}

void BpfRecordReader::Trim(uint64_t now) {
  for (auto& [key, mirror] : mirrors_) {
    if (mirror.last_used == 0) mirror.last_used = now;
  }
  absl::erase_if(mirrors_, [now](const auto& entry) {
    return entry.second.last_used + kMirrorNanoseconds < now;
  });
}

void BpfRecordReader::ReadPlace(absl::string_view record) {
  const auto place = LoadAt<bz_stack_place>(record, 0);
  const int tid = static_cast<int>(place.record.tid);
  auto unfinished = std::make_unique<UnfinishedWalk>();
  unfinished->walk = place.walk;
  unfinished->stack = {place.base, std::string(place.pages * BZ_COPY_PAGE, '\0')};
  unfinished->stack.thread_pointer = place.thread_pointer;
  unfinished->stack.switches = place.switches;
  for (uint64_t page = 0; page < place.pages; ++page) {
    const uint64_t offset = page * BZ_COPY_PAGE;
    if (!ReadProcessMemory(tid, place.base + offset, &unfinished->stack.bytes[offset],
                           BZ_COPY_PAGE)) {
      unfinished->stack.unreadable_pages |= uint64_t{1} << page;
    }
  }
  // A thread that has run since may have another stack by now.
  if (SwitchesOfSleeper(tid) == place.switches) Keep(place.record, std::move(unfinished));
}

void BpfRecordReader::Keep(const bz_record& of, std::unique_ptr<UnfinishedWalk> unfinished) {
  // A copy is left over when its sample did not fit in the ring.
  if (copies_.size() >= kMaxWaitingCopies) copies_.clear();
  absl::erase_if(copies_,
                 [&](const auto& entry) { return entry.first.first + 1'000'000'000 < of.time; });
  copies_[{of.time, of.tid}] = std::move(unfinished);
}

std::shared_ptr<const ContainerRef> BpfRecordReader::FindContainer(const __u64 (&keys)[2]) const {
  // On a hybrid machine, either hierarchy may be the one that names the container.
  std::shared_ptr<const ContainerRef> best;
  for (const uint64_t key : keys) {
    if (key == 0) continue;
    const auto found = cgroups_.find(key);
    if (found == cgroups_.end()) return nullptr;
    if (best == nullptr || !found->second->container_id.empty()) best = found->second;
  }
  return best;
}

EnteredRecording BpfRecordReader::ReadExec(absl::string_view record) const {
  const auto exec = LoadAt<bz_exec>(record, 0);
  const dev_t device = makedev(exec.root_device >> 20, exec.root_device % (1 << 20));
  return {.where = {FindContainer(exec.cgroups),
                    FileView::Key{exec.mount_namespace, device, exec.root_inode}},
          .familiar = exec.familiar != 0};
}

RawSample BpfRecordReader::ReadSample(absl::string_view record) {
  const auto header = LoadAt<bz_sample>(record, 0);
  const size_t frames_at = sizeof header + 8 * header.kernel_depth;
  const size_t request_at = frames_at + sizeof(bz_frame) * header.user_depth;
  RawSample sample = {
      .recording = header.record.recording,
      .weight = static_cast<int64_t>(header.weight),
      .thread_name = std::string(Text(header.comm)),
      .container = FindContainer(header.cgroups),
      .kernel = ArrayAt<uint64_t>(record, sizeof header, header.kernel_depth),
      .frames = ArrayAt<bz_frame>(record, frames_at, header.user_depth),
      .stop = header.stop,
      .urgent = header.urgent != 0,
      .identity = header.identity,
      .as_of = header.as_of,
      .request = std::string(absl::ClippedSubstr(record, request_at)),
      .wait = header.wait,
      .about = header.about,
  };
  if (header.stop == BZ_STOP_NEEDS_HOST) {
    auto copy =
        copies_.extract(std::pair<uint64_t, uint32_t>(header.record.time, header.record.tid));
    if (copy) sample.unfinished = std::move(copy.mapped());
  }
  return sample;
}

}  // namespace brazier
