// One process's code as the walker sees it: which binary or runtime owns each address. It finishes
// the process's walks, and tells the kernel enough to do the next ones by itself. For one thread.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "agent/pipeline/binary_cache.h"
#include "agent/pipeline/generated_frames.h"
#include "agent/pipeline/process_runtimes.h"
#include "agent/requests/requests.h"

namespace brazier {

class ProcessCode : private CodeMap {
 public:
  ProcessCode(BinaryCache& binaries, NameCache& names, Requests& requests, int pid)
      : binaries_(binaries),
        names_(names),
        pid_(pid),
        runtimes_(names),
        requests_(requests.Follow(runtimes_.process())) {}
  ProcessCode(const ProcessCode&) = delete;
  ~ProcessCode() override;

  // Fills in `sample.frames`, and the stop and attributes of `sample.raw`.
  void Walk(SampleInFlight& sample);

  // Reads its runtimes before its first sample, so that the kernel can take frames from the heap,
  // and a late walk has counts to go by.
  void Prepare(const ProcessImage& image, uint64_t time);

  // For a dump. `stacks` gets the frames of each of its groups.
  Inspection Inspect(const ProcessImage& image, uint64_t time,
                     std::vector<std::vector<LocatedFrame>>& stacks);

  const std::shared_ptr<const Publication>& publication() const { return requests_->publication; }
  uint64_t last_used() const { return now_; }

 private:
  // A mapping of a file. It holds no descriptor; those come with each sample's image.
  struct Module {
    std::shared_ptr<const MemoryArea> area;  // the key, kept so that its address is not reused
    std::shared_ptr<LoadedBinary> loaded;    // null if the file is of no use
    uint64_t bias = 0;

    bool Covers(uint64_t address) const;
  };

  bool Locate(bz_walk& walk, uint64_t address, bz_rule& rule) override;
  void StepRuntime(bz_env& env, bz_walk& walk) override;
  bool ReadMemory(uint64_t address, void* out, size_t size) override;

  void TakeImage(const ProcessImage& image);
  void Find(const Runtime& runtime, ProcessRuntimes& runtimes);
  const Module& ModuleOf(const Mapping& mapping);
  void LoadTablesEarly();
  bool IsRoot(const bz_frame& frame);
  bool KernelStepsGeneratedCode() const {
    return generated_ != nullptr && generated_->is_left_to_kernel();
  }
  void ReviewGeneratedCode(RawSample& raw);
  void CutAtReplacedCode(RawSample& raw);
  void WalkLastingCallers(RawSample& raw);
  LocatedFrame LocateFrame(const bz_frame& frame);
  std::vector<bz_mapping> KernelMappings() const;
  void Publish(const bz_identity& identity);

  BinaryCache& binaries_;
  NameCache& names_;
  const int pid_;
  const ProcessImage* image_ = nullptr;  // these two are for Walk
  std::vector<bz_walk> steps_;
  uint64_t version_ = 0;
  uint64_t replaced_at_ = 0;  // when that image last had code replaced
  uint64_t now_ = 0;
  bool needs_tables_early_ = false;
  absl::flat_hash_map<const MemoryArea*, Module> modules_;
  ProcessRuntimes runtimes_;
  const std::unique_ptr<ProcessRequests> requests_;
  std::unique_ptr<GeneratedFrames> generated_;  // null until a walk has met such code

  // What the kernel has.
  std::vector<uint32_t> published_words_;
  bz_process published_{};
  std::unique_ptr<ArenaBlock> published_block_;
};

}  // namespace brazier
