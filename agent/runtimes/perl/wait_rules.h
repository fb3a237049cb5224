#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

// With one of these further out, a request is in hand, even if it runs a loop of its own.
inline constexpr char kPerlAtWork[] =
    "Plack::Util::run_app (*|Mojolicious::handler (*|Mojo::UserAgent::start (*|"
    "Mojo::Promise::wait (*";

inline constexpr WaitRule kPerlWaitRules[] = {
    // Event loops. One that the program has started from deep in its own code is a call.
    {WaitReason::kWork,
     "Mojo::Reactor::*|AnyEvent::Loop::one_event (*|IO::Async::Loop::*loop_once (*|"
     "POE::Kernel::loop_do_timeslice (*;$",
     kPerlAtWork, kEventLoopCalls | CallBit(BZ_CALL_SLEEP), 2},
    {WaitReason::kWork, "Mojo::Server::Prefork::_wait (*"},

    // Servers that accept in a loop: Plack's own, Starman, Starlet and FastCGI.
    {WaitReason::kWork, "IO::Socket::accept (*|FCGI::Accept (*|Net::Server*::accept (*;$",
     kPerlAtWork},
    {WaitReason::kWork,
     "Net::Server::PreFork*::run_parent (*|Parallel::Prefork::_wait (*|FCGI::ProcManager::pm_wait "
     "(*"},

    // Threads that loop over a queue.
    {WaitReason::kWork, "^;*;Thread::Queue::dequeue* (*;$"},
};

}  // namespace brazier
