// Puts Ruby's frames in the place of the native frames that ran them.
//
// Each call of rb_vm_exec starts with a frame that is marked as entered, and runs those inside it
// up to the next such frame. So the two are paired in order.
#pragma once

#include "agent/runtimes/ruby/build.h"
#include "agent/runtimes/ruby/chain.h"

namespace brazier {

class RubyCalls {
 public:
  // The native frames of one call: rb_vm_exec's, and inside it the loop's and compiled code's.
  struct Call {
    size_t inner, outer;
  };

  RubyCalls(const RubyBuild& build, uint64_t bias)
      : places_(build.places), collector_(build.collector), bias_(bias) {}

  // The code that the process has generated, by address.
  void set_generated(std::vector<RuntimeLayout::Range> ranges) { generated_ = std::move(ranges); }

  // Innermost first. Valid until the next call.
  const std::vector<Call>& Find(absl::Span<const bz_frame> native);

  // Merges the chain into the frames that Find was last given. It marks a stack that lacks some.
  // False if the chain does not go with that stack.
  bool Place(const RubyChain& chain, uint8_t kind, std::vector<bz_frame>& frames, uint8_t& stop);

 private:
  bool IsIn(const bz_frame& frame, SymbolPlace place) const;
  bool IsGenerated(const bz_frame& frame) const;
  void MarkCollector(uint8_t kind);

  const RubyBuild::Places& places_;
  const std::vector<SymbolPlace>& collector_;
  const uint64_t bias_;
  std::vector<RuntimeLayout::Range> generated_;
  std::vector<Call> calls_;
  std::vector<bz_frame> merged_;
};

}  // namespace brazier
