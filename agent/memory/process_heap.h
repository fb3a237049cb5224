// All the heaps of one process: its allocators', and its runtimes' own. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/runtimes/runtime.h"

namespace brazier {

// The file that a process runs. It changes at an exec, and is zero once the process has ended.
using ProgramKey = std::pair<uint64_t, uint64_t>;
ProgramKey ProgramOf(int pid);

class ProcessHeap {
 public:
  enum class Purpose { kProfiles, kAllocations, kSurvival };

  // Unavailable while a runtime is starting. For kProfiles, it keeps no file open.
  static absl::StatusOr<std::unique_ptr<ProcessHeap>> Open(int pid, Purpose purpose);

  // Probes of one file that are planted together.
  struct Probes {
    enum Kind {
      kRare,     // on a runtime's own notices
      kMapping,  // on mmap
      kFreeing,
      kAllocating,
      kPooled,  // these stand in for probes on freeing too, since they see a block's next use
    } kind;
    int file;
    std::vector<uint64_t> offsets;
    std::vector<bz_heap_probe> meanings;
  };
  std::vector<Probes> probes;

  // Each names something that is not followed, and says why.
  std::vector<std::string> gaps;

  // Whether the probes on allocators see all that makes the process grow.
  bool explains_growth = true;
  uint64_t least_fixed = 0;  // as in bz_heap_pace

  // Null unless a runtime keeps a profile.
  Heap* profiled() const;

  // Later calls see the process as it is by then.
  void Forget() { process_.memory().Forget(); }
  bool Read(uint64_t address, void* out, size_t size) const {
    return process_.Read(address, out, size);
  }
  Heap::Look LookAt(const bz_live_block& block);
  std::string ClassName(uint64_t klass);
  std::optional<int64_t> SurvivingBytes();

  // An allocator's or a runtime's mappings hold other people's blocks, but glibc gives a large
  // block one to itself.
  enum class Mapper { kProgram, kOneBlock, kAllocator };
  Mapper MapperOf(const bz_live_block& mapping);

 private:
  struct OwnHeap {
    std::shared_ptr<RuntimeBinary> binary;
    std::unique_ptr<RuntimeProcess> process;
    std::unique_ptr<Heap> heap;
  };

  absl::Status AddRuntime(const Runtime& runtime, const Mapping& mapping);
  void AddAllocators();
  void AddProbes(const ElfFile& file, const std::vector<HeapProbe>& found);
  void AddGap(const std::string& what, absl::string_view why);

  NameCache no_names_{0};
  ProcessHandle process_{no_names_};
  std::shared_ptr<const ProcessImage> image_;
  std::vector<OwnHeap> heaps_;
  // Whether each file that has been looked at keeps a heap.
  std::map<const MappedFile*, bool> keepers_;
  Purpose purpose_ = Purpose::kProfiles;
};

}  // namespace brazier
