// What a function's name says of the stack that it is in.
#pragma once

#include <cstdint>

#include "profile/frame_kinds.h"

namespace brazier::findings {

enum class Sign : uint8_t {
  kMutex,      // a wait for a lock is for one that excludes, and not for a condition or a queue
  kMutexCall,  // the same, but only of the innermost frame of a language, since it may run a block
  kFileLock,   // another process holds it, as it does the next
  kDatabaseLock,
  kPythonWait,  // on a lock, or in a queue that is written in C
  kPythonLock,  // which it is, unless the interpreter is stripped
  kPythonQueue,
  kRequest,    // a server has a request in hand
  kEventLoop,  // nothing else is served on this thread meanwhile
  kWorker,     // but it is there to take long jobs off another
  kPoll,
  kStream,        // an asyncio task reads from a connection
  kClient,        // a call awaits its reply
  kSubscription,  // the peer is meant to answer only when it has news
  kDiskIo,
  kYield,
  kAllocation,
  kSafepoint,  // the thread only stands by for the collector
};

// Regular expressions, by Sign.
inline constexpr const char* kSigns[] = {
    R"(pthread_(mutex_(timed|clock)?lock|rwlock_\w*(rd|wr)lock)|_lock_wait_private$|)"
    R"(::(lock|read|write)_contended$|^parking_lot::raw_\w+::\w+::lock\w*_slow|)"
    R"(^absl::.*Mutex::LockSlow|^LWLockAcquire|)"
    R"(^ObjectMonitor::[eE]nter|monitorenter|complete_monitor_locking|HikariPool\.getConnection|)"
    R"(^java\.util\.concurrent\.locks\.(Reentrant\S+\.lock|StampedLock\.(read|write)Lock)|)"
    R"(^sync\.\(\*(RW)?Mutex\)\.(R?Lock|lockSlow)$|)"
    R"(^System\.Threading\.(Monitor|Lock|ReaderWriterLockSlim)\.\w*Enter|^AwareLock::Enter)",

    R"(^(Thread::Mutex|Monitor)#(lock|synchronize|enter)|^Lock\.acquire \(locks\.py\)$|)"
    R"(^(Handler\.)?(acquire|handle) \(__init__\.py\)$)",

    R"(^(locks_lock_inode_wait|flock_lock_inode_wait|do_lock_file_wait|fcntl_setlk)|_sys_flock$)",

    R"(^(ProcSleep|LockAcquire\w*|Lock(Tuple|Relation\w*)|XactLockTableWait|)"
    R"(MDL_wait::timed_wait|lock_wait|sqlite3InvokeBusyHandler)$)",

    R"(^(PyThread_acquire_lock|_PyParkingLot_Park|_PyMutex_Lock))",

    R"(^(lock_PyThread_acquire_lock|rlock_acquire|_thread_(lock|RLock)_(acquire|__enter__)))",

    R"(^_queue_SimpleQueue_get)",

    R"((handle_request \((sync|gthread)|finish_request \(socketserver|_get_response \(base|)"
    R"(wsgi_app \(app|service \(task|trace_task \(trace|run_asgi \(\w+|)"
    R"(_handle_request \(web_protocol)\.py\)$|^net/http\.(serverHandler|HandlerFunc)\.ServeHTTP$|)"
    R"(grpc\.\(\*Server\)\.processUnaryRPC$|HttpServlet\.service$|\.Filter\$Chain\.doFilter$|)"
    R"(^org\.eclipse\.jetty\.server\.Server\.handle$|CoyoteAdapter\.service$|)"
    R"(^Puma::\w+#handle_request |^WEBrick::HTTPServer#service |^php_execute_script|)"
    R"(\.HttpProtocol\S*\.ProcessRequests|^(exec_simple_query|PortalRun|dispatch_command)$)",

    R"(^(uv_run|aeMain|ngx_process_events_and_timers|run_poll_loop|event_base_loop|ev_run)$|)"
    R"(_run_once \(base_events\.py\)$|^io\.netty\.channel\.\S*EventLoop\.run$)",

    R"(^node::worker::Worker::Run$)",

    R"(^(do_sys_poll|do_select|core_sys_select|do_epoll_wait|ep_poll)\b)",

    R"(^((StreamReader\.)?_wait_for_data|open_connection) \(streams\.py\)$)",

    R"(^(net/http\.\(\*persistConn\)\.roundTrip|database/sql\.|net\.\(\*Dialer\)\.Dial)|)"
    R"(grpc\.\(\*ClientConn\)\.Invoke$|go-redis/redis\S*\.process$|/pgconn\.|)"
    R"(^((HTTPConnection\.)?getresponse \(client|(Connection\.)?query \(connections)\.py\)$|)"
    R"(^(PQ(exec\w*|getResult)|mysql_real_query|curl_easy_perform)$|^Net::HTTP#request |)"
    R"(^(sun\.net\.www\.http\.HttpClient\.parseHTTP|org\.postgresql\.core\.\S+\.execute|)"
    R"(com\.mysql\.\S+\.execSQL|okhttp3\.\S+\.execute|org\.apache\.h\S+Executor\.execute)$|)"
    R"(^(ClientSession\._request \(client|AsyncClient\.send \(_client|)"
    R"(Redis\.execute_command \(client|Connection\._(do_)?execute \(connection)\.py\)$)",

    R"((?i)subscri|pubsub|listen|consum|watch|notif|long_?poll|b[lrz]pop|blmove|xread|)"
    R"(retrieve_work|drain_events|receive_?message|replica|binlog|websocket|(\b|_)tail|monitor|)"
    R"(heartbeat|read(er)?_?loop|main_?loop)",

    R"(^(io_schedule|blk_|submit_bio|folio_wait|wait_on_page|jbd2_|xlog_|nfs_|rpc_wait|fuse_|)"
    R"(balance_dirty_pages|file_write_and_wait|iomap_dio|__iomap_dio|vfs_fsync|do_fsync|ext4_|)"
    R"(xfs_|btrfs_|swap_read|filemap_))",

    R"(sched_yield$)",

    R"(^runtime\.mallocgc|::attempt_allocation|::mem_allocate|^MemAllocator::|AllocateRaw)",

    R"(^SafepointSynchronize::block$|^\[waiting for the collector\]$)",
};

// For a runtime whose library is stripped.
inline constexpr char kCollectorThreads[] =
    R"(^(GC Thread|G1 (Conc|Main|Refine)|ZWorker|Shenandoah|\.NET (Server GC|BGC)))";

// In these, `synchronized` and `lock` make no frame, while a library's queues and conditions do.
inline constexpr FrameKind kHaveBareLocks[] = {FrameKind::kJava, FrameKind::kDotnet};
// Nor does `with lock`, but then neither does a call of C.
inline constexpr FrameKind kHasLocksInC = FrameKind::kPython;

// A task that awaits is in a dump in the first, and in the second is not, nor on an event loop.
inline constexpr FrameKind kShowsItsTasks = FrameKind::kPython, kHidesItsTasks = FrameKind::kDotnet;

}  // namespace brazier::findings
