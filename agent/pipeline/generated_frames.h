// Walks generated code that no runtime has claimed. For one process and one thread.
//
// Its rules are derived from its instructions, where a return proves them. Any other step out of it
// is a guess, mostly by the frame pointer, and stands only if the walk then reaches a true root.
//
// The kernel can only guess. So it leaves such code to the host, unless the frame pointer has been
// seen to serve.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/pipeline/process_runtimes.h"
#include "agent/unwind/tables/traced_rules.h"

namespace brazier {

class GeneratedFrames {
 public:
  GeneratedFrames(ProcessRuntimes& runtimes, NameCache& cache)
      : runtimes_(runtimes), functions_(cache), places_(cache) {}

  // As CodeMap::Locate, for an address in generated code.
  bz_rule RuleAt(const ProcessImage& image, const bz_walk& walk);

  // Given a finished walk, it removes the frames that may be false. `is_whole` says whether their
  // last is a true root.
  void Review(const ProcessImage& image, std::vector<bz_frame>& frames, uint8_t& stop,
              absl::FunctionRef<bool()> is_whole);

  bool is_left_to_kernel() const { return !needs_rules_ && trials_left_ == 0; }

 private:
  struct Derived {
    bz_rule rule{};
    bool proven = false;
  };

  // An instruction of which nothing else is known.
  struct Place {
    bz_rule rule;
    std::string code;  // its first bytes
  };

  Derived Derive(const ProcessImage& image, uint64_t pc, bool after_call, bool rereads);
  bz_rule DeriveUnlisted(const Mapping& mapping, uint64_t pc, bool rereads);
  std::string Read(uint64_t start, uint64_t end) const;
  bool Spend(uint64_t bytes);
  bool FollowsCall(const ProcessImage& image, uint64_t address) const;

  ProcessRuntimes& runtimes_;
  NameCache::Table<TracedFunction> functions_;  // by start and entry
  NameCache::Table<Place, uint64_t> places_;
  int trials_left_ = 64;  // samples
  bool needs_rules_ = false;

  // These are of the sample in hand.
  std::optional<size_t> first_guess_;  // the frame, of those that the host walks
  bool has_met_code_ = false;
  uint64_t traced_bytes_ = 0;
};

}  // namespace brazier
