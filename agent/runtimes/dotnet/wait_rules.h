// .NET waits for nearly everything on a futex, and its library is stripped. So managed frames and
// the names of its threads must tell.
#pragma once

#include "agent/runtimes/wait_rule.h"

namespace brazier {

inline constexpr WaitRule kDotnetWaitRules[] = {
    {WaitReason::kGc,
     "?garbage collection?|?waiting for the collector?|System.GC.Collect|"
     "System.GC.WaitForPendingFinalizers"},

    // The runtime's own threads. The finalizer's runs the program's code too.
    {WaitReason::kWork,
     "thread:.NET Server GC|thread:.NET BGC|thread:.NET Background|thread:.NET Tiered*|"
     "thread:.NET SynchMana*|thread:.NET EventPipe|thread:.NET DebugPipe|thread:.NET Debugger|"
     "thread:.NET SigHandler|thread:.NET Finalizer",
     "kind:dotnet"},

    // The pool, timers, sockets' event loops, and the threads of ASP.NET and its logging.
    {WaitReason::kWork,
     "System.Threading.PortableThreadPool.WorkerThread.WorkerThreadStart;"
     "System.Threading.LowLevelLifoSemaphore.Wait*"},
    {WaitReason::kWork,
     "System.Threading.PortableThreadPool.GateThread.GateThreadStart|"
     "System.Threading.PortableThreadPool.WaitThread.WaitThreadStart|"
     "System.Threading.TimerQueue.TimerThread|System.Net.Sockets.SocketAsyncEngine.EventLoop|"
     "System.IO.FileSystemWatcher.RunningInstance.TryReadEvent|"
     "System.Diagnostics.Tracing.CounterGroup.PollForValues|"
     "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Infrastructure.Heartbeat.TimerLoop|"
     "Microsoft.Extensions.Logging.Console.ConsoleLoggerProcessor.TryDequeue"},
    // A main thread that has started a server, or that only awaits an `async Main`.
    {WaitReason::kWork,
     "Microsoft.Extensions.Hosting.HostingAbstractionsHostExtensions.Run|"
     "Microsoft.AspNetCore.Builder.WebApplication.Run;"
     "System.Runtime.CompilerServices.TaskAwaiter*|System.Threading.Tasks.Task.*"},
    {WaitReason::kWork, "^;*.Main;System.Runtime.CompilerServices.TaskAwaiter*"},
    // A thread whose first function loops over a queue.
    {WaitReason::kWork,
     "System.Collections.Concurrent.BlockingCollection<T>.TryTakeWithNoTimeValidation", nullptr,
     ~0U, 1},

    {WaitReason::kTimer, "System.Threading.Thread.Sleep*"},
    {WaitReason::kChild, "System.Threading.Thread.Join*|System.Diagnostics.Process.WaitForExit*"},
};

}  // namespace brazier
