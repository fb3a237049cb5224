// Makes frames of what step.h has taken from an Erlang process's stack.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "agent/runtimes/beam/code.h"

namespace brazier {

class BeamStacks {
 public:
  BeamStacks(ProcessHandle& process, const BeamVm& vm, uint8_t kind)
      : process_(process), vm_(vm), kind_(kind) {}

  BeamCode& code() { return code_; }

  // The host's build of the stepper. It reads a stack that is not the thread's own as it is now, so
  // the frames from there are left out unless `is_unchanged` afterwards.
  using Proof = absl::FunctionRef<bool()>;
  void Step(bz_env& env, bz_walk& walk, Proof is_unchanged);
  std::vector<bz_frame> OfDirtyScheduler(Proof is_unchanged);
  std::vector<bz_frame> OfWaitingProcess(uint64_t process);

  // Replaces all from a BZ_BEAM_BEGIN to a BZ_BEAM_END with the frames that it can prove, and gives
  // the reason why they end. `late` says that the host took them.
  uint8_t Prove(std::vector<bz_frame>& frames, bool late);

 private:
  void Begin();
  void Scan(bz_env& env, bz_walk& walk);

  ProcessHandle& process_;
  const BeamVm& vm_;
  const uint8_t kind_;
  bz_beam state_{};
  BeamCode code_{process_, vm_};
};

}  // namespace brazier
