// A name that starts with a star stands for a method's blocks too.
#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

inline constexpr WaitRule kRubyWaitRules[] = {
    // The global VM lock. From 3.3, a thread that is woken from a queue or a mutex waits for that
    // lock in the same call, so the time is the queue's.
    {WaitReason::kGil, "gvl_acquire_common*|thread_sched_to_running*|rb_thread_schedule_limits*"},
    {WaitReason::kGil, "nt_start*;thread_sched_wait_running_turn*"},
    // Those are stripped from some builds. Any other wait has a core method's frame, or these.
    {WaitReason::kGil, "* (*.rb)|* (*.erb);$",
     R"(rb_autoload_load|rb_vm_lock_enter*|rb_ractor_sched_barrier*|*lll_lock_wait*|\[garbage*)",
     CallBit(BZ_CALL_FUTEX)},
    {WaitReason::kGil,
     "rb_thread_io_blocking_region|rb_threadptr_execute_interrupts;"
     "rb_native_cond_*wait|pthread_cond_*wait"},

    // Ruby's own timer thread and Timeout's, and threads that loop over a queue.
    {WaitReason::kWork, "in:libruby*|in:ruby", "kind:ruby", CallBit(BZ_CALL_EPOLL)},
    {WaitReason::kWork,
     "*Timeout*create_timeout_thread (timeout.rb)|*Reaper.spawn_thread (*|"
     "*Automaton#start! (thread_pool.rb)|*#create_worker (ruby_thread_pool_executor.rb);"
     "Kernel#sleep|Thread::Queue#pop|Thread::ConditionVariable#wait"},
    {WaitReason::kWork, "^;block *|Kernel#loop;Thread::Queue#pop|Thread::SizedQueue#pop"},

    // A native thread that has no Ruby thread to run, with RUBY_MN_THREADS or Ractors.
    {WaitReason::kWork, "nt_start*|ractor_sched_deq*;rb_native_cond_wait"},

    // Puma.
    {WaitReason::kWork, "*Puma::ThreadPool#spawn_thread (*;Thread::ConditionVariable#wait"},
    {WaitReason::kWork, "Puma::Client#reset (*;IO#wait_readable"},  // for the same client's next
    {WaitReason::kWork,
     "*Puma::Server#handle_servers (*|*Puma::Reactor#select_loop (*|*Puma::Single#run (*|"
     "*Puma::Cluster#run (*|*Puma::Cluster::Worker#run (*;"
     "IO.select|IO#wait_readable|NIO::Selector#select|Kernel#sleep|Thread#join"},

    // Before 3.3, one of the threads that wait does so in a poll, to take signals.
    {WaitReason::kLock,
     "Thread::Mutex#*|Monitor#*|Thread::Queue#pop|Thread::SizedQueue#p*|"
     "Thread::ConditionVariable#wait;$"},
    {WaitReason::kChild, "Thread#join|Thread#value;$"},
    {WaitReason::kTimer, "Kernel#sleep|Kernel.sleep;$"},
};

}  // namespace brazier
