// An Erlang process that waits leaves its scheduler, so a thread without one waits for work.
#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

inline constexpr WaitRule kBeamWaitRules[] = {
    {WaitReason::kWork, "in:beam.*;in:libc[.-]*|in:libpthread*|in:ld-musl*;$",
     "kind:erlang|erts_beamasm:*|*lll_lock_wait*|*pthread_mutex_lock*",
     kEventLoopCalls | CallBit(BZ_CALL_FUTEX)},
    // It reads signals from a pipe. OTP 26 gave it a new name.
    {WaitReason::kWork, "thread:erts_ssig_disp|thread:sys_sig_dispatc"},
    // The VM's helper programs wait for its requests. The resolver polls for a name server.
    {WaitReason::kWork, "thread:erl_child_setup|thread:inet_gethost|thread:cpu_sup|thread:memsup",
     nullptr, CallBit(BZ_CALL_SELECT) | CallBit(BZ_CALL_FILE)},
};

}  // namespace brazier
