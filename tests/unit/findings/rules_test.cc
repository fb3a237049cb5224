#include <random>

#include "absl/strings/str_split.h"
#include "profile/accounts.h"
#include "profile/dump.h"
#include "profile/findings/explain.h"
#include "profile/findings/regression.h"
#include "profile/findings/wording.h"
#include "profile/memory.h"
#include "profile/merge.h"
#include "profile/waits.h"
#include "tests/unit/support.h"

namespace brazier::findings {
namespace {

using enum Finding::Kind;

constexpr int64_t kMilli = 1'000'000, kLength = 15'000, kStart = 1'800'000'000'000;
constexpr char kRequest[] = "net/http.serverHandler.ServeHTTP;";

// Fifteen seconds of one container. Times are in milliseconds.
class Rules : public testing::Test {
 protected:
  Rules() {
    profile_.start_time = kStart * kMilli, profile_.end_time = (kStart + kLength) * kMilli;
    Wait(99, "main;epoll_wait;[for work];[sleeping]", 0, kLength);
  }

  void Add(const char* event, int tid, const std::string& stack, int64_t time, int64_t weight,
           Labels attributes = {}) {
    std::vector<FrameId> frames;
    for (const absl::string_view name : absl::StrSplit(stack, ';'))
      frames.push_back(profile_.AddFrame({.name = profile_.AddString(name)}));
    const bool timed = event == absl::string_view("cpu") || IsWaitEvent(event);
    profile_.samples.push_back(
        {(kStart + time) * kMilli, timed ? weight * kMilli : weight, 1, profile_.AddStack(frames),
         profile_.AddThread({1, tid, profile_.AddString(tid != 0 ? "worker" : "goroutine")}),
         profile_.AddSeries({event, timed ? "nanoseconds" : "count"}),
         profile_.AddAttributes(std::move(attributes))});
  }
  void Wait(int tid, const std::string& stack, int64_t from, int64_t until,
            Labels attributes = {}) {
    Add("off-cpu", tid, stack, until, until - from, std::move(attributes));
  }
  // For `length` in each `period`.
  void Waits(int tid, const std::string& stack, int64_t length, int64_t period,
             const Labels& attributes = {}) {
    for (int64_t at = 0; at < kLength; at += period) {
      Wait(tid, stack, at, at + length, attributes);
      Add("off-cpu", tid, "main;[run queue]", at + length, 0);
    }
  }
  void Runs(int tid, const std::string& stack, int64_t length, int64_t period) {
    for (int64_t at = 0; at < kLength; at += 10) {
      if (at % period < length) Add("cpu", tid, stack, at + 10, 10);
    }
  }
  void Memory(int64_t bytes_a_second, int64_t limit) {
    for (int64_t at = 0; at < kLength; at += 500) {
      Add(kMemoryUsed, 0, "[anonymous]", at, (100 << 20) + bytes_a_second * at / 1000);
      if (limit != 0) Add(kMemoryLimit, 0, "[limit]", at, limit);
    }
  }

  Explanation Explained() {
    Explanation explanation = Explain(profile_, {});
    Rank(explanation);
    return explanation;
  }
  void ExpectNone() { EXPECT_TRUE(Explained().findings.empty()) << Text(); }
  void ExpectOnly(Finding::Kind kind, const std::string& function, const std::string& words) {
    const Explanation explanation = Explained();
    ASSERT_EQ(explanation.findings.size(), 1) << Text();
    EXPECT_EQ(explanation.findings[0].kind, kind) << Text();
    EXPECT_EQ(explanation.findings[0].culprit.name, function);
    ExpectWords(words);
  }
  std::string Text() { return ExplanationAsText(Explained(), false); }
  void ExpectWords(const std::string& words) {
    EXPECT_NE(Text().find(words), words.npos) << Text();
  }

  Profile profile_;
};

TEST_F(Rules, AThreadThatNeverRests) {
  Runs(1, "main;serve;parse;memcpy", 100, 100);
  ExpectOnly(kCpu, "parse", "100% of its CPU time is in parse");
}

TEST_F(Rules, WorkThatIsSpreadIsBlamedOnItsCommonCaller) {
  for (int64_t at = 0; at < kLength; at += 10)
    Add("cpu", 1, "main;serve;render;part" + std::to_string(at / 10 % 5), at + 10, 10);
  ExpectOnly(kCpu, "render", "uses 1 core");
}

TEST_F(Rules, AStrippedProgramIsToldByItsLibrary) {
  Runs(1, "[db+0x10];std::sort;[db+0x20]", 100, 100);
  ExpectOnly(kCpu, "std::sort", "is in std::sort");
  EXPECT_EQ(ExplanationAsJson(Explained()).find("\"function\""), std::string::npos);
}

TEST_F(Rules, ManyThreadsThatShareACoreAreHealthy) {
  for (int tid = 1; tid <= 4; ++tid) Runs(tid, "main;serve", 250, 1000);
  Add(kCpusAllowed, 0, "[CPUs]", 0, 8000);
  ExpectNone();
}

TEST_F(Rules, ThrottlingExplainsABusyLimit) {
  Runs(1, "main;crunch", 30, 100);
  Waits(1, "main;crunch;[throttled]", 70, 100);
  Add(kCpuLimit, 0, "[limit]", 0, 300);
  ExpectOnly(kThrottled, "crunch", "limit of 0.3 cores holds it back: 0.7 threads");
}

TEST_F(Rules, AQueueBehindOthersOutranksItsOwnWork) {
  Runs(1, "main;crunch", 20, 100);
  Waits(1, "main;crunch;[run queue]", 60, 100);
  Add(kCpusAllowed, 0, "[CPUs]", 0, 2000);
  ExpectOnly(kRunQueue, "crunch", "0.6 threads ready to run");
  Add(kCpusIdle, 0, "[idle]", 0, 100);
  ExpectOnly(kRunQueue, "crunch", "Other work takes 1.7 of the 2 cores");
}

TEST_F(Rules, AThreadThatYieldsIsNotHeldUp) {
  Runs(1, "main;spin", 20, 100);
  Waits(1, "main;spin;sched_yield;[run queue]", 80, 100);
  ExpectNone();
}

TEST_F(Rules, AQueueOnAnIdleNodeIsNotBlamedOnOthers) {
  Runs(1, "main;crunch", 60, 100);
  Waits(2, "main;crunch;[run queue]", 50, 100);
  Add(kCpusAllowed, 0, "[CPUs]", 0, 2000);
  Add(kCpusIdle, 0, "[idle]", 0, 1300);
  ExpectNone();
}

TEST_F(Rules, AQueueBehindItselfIsABusyCpu) {
  for (int tid = 1; tid <= 4; ++tid) {
    Runs(tid, "main;crunch", 50, 100);
    Waits(tid, "main;crunch;[run queue]", 50, 100);
  }
  Add(kCpusAllowed, 0, "[CPUs]", 0, 2000);
  ExpectOnly(kCpu, "crunch", "all of its CPUs");
}

TEST_F(Rules, CollectionIsBlamedOnWhoAllocates) {
  const auto go = [&](int tid, const std::vector<const char*>& names, int64_t length) {
    std::vector<FrameId> frames;
    for (const char* name : names)
      frames.push_back(profile_.AddFrame({profile_.AddString(name), profile_.AddString("a.go")}));
    const size_t first = profile_.samples.size();
    Runs(tid, "x", length, 100);
    for (size_t i = first; i < profile_.samples.size(); ++i)
      profile_.samples[i].stack = profile_.AddStack(frames);
  };
  go(1, {"runtime.gcBgMarkWorker"}, 50);
  go(2, {"main.split", "runtime.mallocgc"}, 20);
  go(3, {"main.hash"}, 30);
  ExpectOnly(kGc, "main.split", "0.5 cores, 50%");
}

constexpr char kMutexWait[] = "main;post;pthread_mutex_lock;";

TEST_F(Rules, ALockIsBlamedOnItsHolderAndNotOnTheHelperThatReleasesIt) {
  for (int tid = 1; tid <= 4; ++tid) {
    Waits(tid,
          std::string(kMutexWait) +
              "[released by job];[in main];[in reconcile];[in unlock];[on lock];[sleeping]",
          190, 200);
  }
  Waits(5, "main;reconcile;recv;[on network];[sleeping]", 190, 200, {{kPeer, "10.0.0.9:5432"}});
  ExpectOnly(kLock, "reconcile",
             "3.8 threads, in post.\n   It is held by reconcile, which waits on 10.0.0.9:5432");
}

TEST_F(Rules, AWaiterThatPassesALockOnIsNotItsHolder) {
  for (int tid = 1; tid <= 4; ++tid) {
    Waits(tid,
          std::string(kMutexWait) + "[released by job];[in " + (tid == 1 ? "reconcile" : "post") +
              "];[on lock];[sleeping]",
          190, 200);
  }
  Waits(5, "main;reconcile;[on timer];[sleeping]", 190, 200);
  ExpectOnly(kLock, "reconcile", "It is held by reconcile, which sleeps");
}

TEST_F(Rules, FollowersOfAnIdleLeaderAreHealthy) {
  for (int tid = 1; tid <= 4; ++tid) {
    Waits(tid, std::string(kMutexWait) + "[released by worker];[in post];[on lock];[sleeping]", 150,
          200);
    Waits(tid, "main;post;accept;[for work];[sleeping]", 50, 200);
  }
  ExpectNone();
}

TEST_F(Rules, AConditionIsNoLock) {
  for (int tid = 1; tid <= 4; ++tid)
    Wait(tid, "main;rest;pthread_cond_wait;[on lock];[sleeping]", 0, kLength);
  ExpectNone();
}

TEST_F(Rules, ACycleIsADeadlock) {
  for (const int tid : {1, 2}) {
    const std::string stack = std::string(kMutexWait) + "[on lock];[sleeping]";
    Wait(tid, stack, 0, kLength);
    for (const int64_t time : {0, 5000})
      Add(kDumpEvent, tid, stack, time, 1, {{kLockOwner, std::to_string(3 - tid)}});
  }
  ExpectOnly(kDeadlock, "post", "2 threads wait for each other's locks");
}

TEST_F(Rules, ARequestThatNeverGetsItsLock) {
  Wait(1, std::string(kRequest) + kMutexWait + "[on lock];[sleeping]", 0, kLength);
  ExpectOnly(kDeadlock, "post", "for all of 15s");
}

TEST_F(Rules, WorkersThatWaitInOnePlaceAreOnlyNoted) {
  for (int tid = 1; tid <= 4; ++tid)
    Wait(tid, std::string(kMutexWait) + "[on lock];[sleeping]", 0, kLength);
  ExpectNone();
  ExpectWords("Note: Waiting for a lock throughout");
}

TEST_F(Rules, GoroutinesThatSomebodyMayReleaseAreNotCalledStuck) {
  for (int64_t time = 0; time < kLength; time += 1500) {
    Add(kDumpEvent, 0, "post;sync.(*Mutex).Lock;[on lock];[sleeping]", time, 1);
    Add(kDumpEvent, 0, "reconcile;time.Sleep;[on timer];[sleeping]", time, 1);
  }
  ExpectOnly(kLock, "post", "1 goroutine, in post.\n   Its holder is not known");
}

TEST_F(Rules, ASlowPeer) {
  Waits(1, std::string(kRequest) + "ask;__recv;[on network];[sleeping]", 200, 250,
        {{kPeer, "10.0.0.9:5432"}, {kPeerName, "service shop/db"}});
  ExpectOnly(kNetwork, "ask", "Requests wait on 10.0.0.9:5432 (service shop/db): 0.8 threads");
}

TEST_F(Rules, QuickRepliesClientsAndSubscriptionsAreNoSlowPeer) {
  Waits(1, std::string(kRequest) + "ask;__recv;[on network];[sleeping]", 10, 12,
        {{kPeer, "10.0.0.9:5432"}});
  Waits(2, "main;read_command;[on network];[sleeping]", 900, 1000, {{kPeer, "10.0.0.8:41000"}});
  Waits(5, "std::thread::run;__recv;[on network];[sleeping]", 990, 1000,
        {{kPeer, "10.0.0.5:27017"}});
  Waits(3, "main;brpop;recv;[on network];[sleeping]", 990, 1000, {{kPeer, "10.0.0.7:6379"}});
  Wait(4, "main;follow;recv;[on network];[sleeping]", 0, kLength, {{kPeer, "10.0.0.6:4222"}});
  ExpectNone();
}

TEST_F(Rules, AConsumerThatPollsIsOnlyNoted) {
  Waits(1, "main;next_job;__recv;[on network];[sleeping]", 990, 1000, {{kPeer, "10.0.0.7:6379"}});
  Waits(2, "main;next_job;__recv;[on network];[sleeping]", 190, 200, {{kPeer, "10.0.0.7:6379"}});
  Waits(3, "main;next_job;__recv;[on network];[sleeping]", 990, 1000, {{kPeer, "10.0.0.7:443"}});
  ExpectNone();
  ExpectWords("Note: Threads wait the most in next_job, perhaps for work");
  Waits(4, "main;ask;__recv;[on network];[sleeping]", 190, 200, {{kPeer, "10.0.0.9:5432"}});
  ExpectOnly(kNetwork, "ask", "Threads wait on 10.0.0.9:5432");
}

TEST_F(Rules, ACallThatNeverReturns) {
  Wait(1, "main;fetch_details;PQexec;poll;[on network];[sleeping]", 0, kLength,
       {{kPeer, "10.0.0.9:5432"}});
  ASSERT_EQ(Explained().findings.size(), 1) << Text();
  ExpectWords("Threads wait on 10.0.0.9:5432");
}

TEST_F(Rules, AnEventLoopsRepliesAreNotChecked) {
  EXPECT_TRUE(Explained().checked.contains(Subject::kReplies));
  Wait(1, "main;uv_run;epoll_wait;[for work];[sleeping]", 0, kLength);
  ExpectWords("Not checked: slow replies from peers: it may await them without a thread");
}

TEST_F(Rules, ALockOfAnotherSessionIsNoDeadlock) {
  Wait(1, "PortalRun;heap_update;LockTuple;ProcSleep;WaitLatch;[on lock];[sleeping]", 0, kLength);
  ExpectOnly(kLock, "heap_update", "Another session holds it");
}

TEST_F(Rules, NorIsAFilesLock) {
  Wait(1, std::string(kRequest) + "open_cart;__x64_sys_flock;[on lock];[sleeping]", 0, kLength);
  ASSERT_EQ(Explained().findings.size(), 1) << Text();
  EXPECT_EQ(Explained().findings[0].kind, kLock);
  ExpectWords("lslocks");
}

TEST_F(Rules, PythonsQueueIsNoLockButItsLockIs) {
  const auto wait = [&](int tid, const char* function, const char* in_c) {
    Wait(tid, std::string("x;") + in_c + ";PyThread_acquire_lock_timed;[on lock];[sleeping]", 0,
         kLength);
    const auto old = profile_.stack(profile_.samples.back().stack);
    std::vector<FrameId> frames(old.begin(), old.end());
    frames[0] = profile_.AddFrame({.name = profile_.AddString(function),
                                   .file = profile_.AddString("/app/a.py"),
                                   .kind = FrameKind::kPython});
    profile_.samples.back().stack = profile_.AddStack(frames);
  };
  wait(1, "mail (a.py)", "_queue_SimpleQueue_get");
  wait(2, "text (a.py)", "_queue_SimpleQueue_get");
  ExpectNone();
  wait(3, "debit (a.py)", "lock_PyThread_acquire_lock");
  wait(4, "credit (a.py)", "lock_PyThread_acquire_lock");
  ASSERT_EQ(Explained().findings.size(), 1) << Text();
  ExpectWords("for all of 15s: 2 threads");
}

TEST_F(Rules, AStoppedProcess) {
  for (const int64_t time : {0, 5000}) Add(kDumpEvent, 1, "main;serve;[stopped]", time, 1);
  ExpectOnly(kDeadlock, "", "kill -CONT 1");
  Add(kDumpEvent, 1, "main;serve;[sleeping]", 10000, 1);
  ExpectNone();
}

TEST_F(Rules, ALoopThatIsBlockedAtNoRegularTimes) {
  for (const int64_t at : {0, 900, 4000, 4900, 9000, 14000})
    Wait(1, "uv_run;thumbnail;[on child];[sleeping]", at, at + 750);
  ExpectOnly(kStall, "thumbnail", "held up for 30% of the time");
}

TEST_F(Rules, ALoopsOwnPollAndAWorkersJobsHoldNothingUp) {
  Waits(1, "main;ev_run;backend_poll;do_sys_poll;[on network];[sleeping]", 900, 1000);
  Waits(2, "node::worker::Worker::Run;uv_run;thumbnail;[on child];[sleeping]", 900, 1000);
  ExpectNone();
}

TEST_F(Rules, ASmallBaselineCountsOnlyUnderTheSameLoad) {
  const auto runs = [&](int64_t serving, int64_t validating) {
    profile_.samples.clear();
    Runs(1, "main;serve", serving, 1000);
    Runs(1, "main;serve;validate", validating, 1000);
    Profile copy;
    Merge(profile_, copy);
    return copy;
  };
  const Profile before = runs(40, 0), slower = runs(40, 100), busier = runs(200, 100);
  EXPECT_TRUE(FindRegression({before, 0.04}, {slower, 0.14}, "then", {}));
  EXPECT_FALSE(FindRegression({before, 0.04}, {busier, 0.3}, "then", {}));
}

TEST_F(Rules, TheDiskNeedsTheKernelsWord) {
  Waits(1, "main;spawn;wait_for_vfork_done;[disk]", 90, 100);
  ExpectNone();
  Waits(2, "main;commit;__iomap_dio_rw;[disk]", 90, 100);
  ExpectOnly(kDisk, "commit", "0.9 threads");
}

TEST_F(Rules, AStallHasItsPeriod) {
  Runs(1, "uv_run;tick;rebuild", 300, 2000);
  ExpectOnly(kStall, "rebuild", "for about 300ms every 2s");
}

TEST_F(Rules, ATimerThatBeatsAgainstTheSamplerIsNoStall) {
  Runs(1, "uv_run;tick", 90, 870);
  ExpectOnly(kStall, "tick", "for about 90ms every 870ms");
  Waits(1, "uv_run;epoll_wait;[for work];[sleeping]", 9, 10);
  ExpectNone();
}

TEST_F(Rules, RequestsThatAwaitAStream) {
  for (int64_t time = 0; time < kLength; time += 1500) {
    for (int task = 0; task < 3; ++task) {
      Add(kDumpEvent, 0,
          std::string(kRequest) + "ask;StreamReader._wait_for_data (streams.py);[sleeping]", time,
          1);
    }
  }
  ASSERT_EQ(Explained().findings.size(), 1) << Text();
  ExpectWords("Requests wait on a peer: 3 ");
}

TEST_F(Rules, WaitsThatWereAddedUpAreNoStall) {
  Waits(1, "uv_run;serve;[run queue]", 250, 3000);
  ExpectOnly(kStall, "serve", "every 3s");
  profile_.notes[kCoarseWaits] = "";
  ExpectNone();
}

TEST_F(Rules, APeriodicJobOnItsOwnThreadIsNoStall) {
  Runs(1, "main;tick;rebuild", 300, 2000);
  ExpectNone();
}

TEST_F(Rules, RandomLoadOnAnEventLoopIsNoStall) {
  std::mt19937 random(1);
  for (int run = 0; run < 50; ++run) {
    profile_.samples.resize(1);
    for (int64_t at = 0; at < kLength; at += 10) {
      if (random() % 100 < 45) Add("cpu", 1, "uv_run;serve", at + 10, 10);
    }
    ExpectNone();
  }
}

TEST_F(Rules, GrowthThatProbesConfirm) {
  Memory(1 << 20, 1 << 30);
  EXPECT_EQ(Explained().growing.size(), 1);
  Add(kRetained, 1, "main;remember;malloc", kLength, 10 << 20);
  profile_.notes[kRetained] = "10 MiB";
  ExpectOnly(kMemoryGrowth, "remember", "limit of 1.0 GiB within 15m10s");
}

TEST_F(Rules, GrowthThatProbesRefuteIsOnlyNoted) {
  Memory(1 << 20, 1 << 30);
  Add(kRetained, 1, "main;serve;malloc", kLength, 50'000);
  profile_.notes[kRetained] = "50 kB";
  ExpectNone();
  ExpectWords("Note: Memory grows");
}

TEST_F(Rules, OneStepIsNoGrowth) {
  for (int64_t at = 0; at < kLength; at += 500)
    Add(kMemoryUsed, 0, "[anonymous]", at, at < 3000 ? 100 << 20 : 900 << 20);
  EXPECT_TRUE(Explained().growing.empty());
  EXPECT_TRUE(Explained().checked.contains(Subject::kMemory));
}

TEST_F(Rules, AKillIsBlamedOnWhatGrewLast) {
  profile_.notes[brazier::kOomKill] =
      "cart (PID 1) was killed with 200 MiB. In use: 1 MiB of files";
  Add(kResident, 1, "main;load", kLength, 120 << 20);
  for (const char* event : {kResident, kResidentGrowth})
    Add(event, 1, "main;export", kLength, 80 << 20);
  ExpectOnly(Finding::Kind::kOomKill, "export",
             "killed with 200 MiB.\n   export took 80.0 MiB. In use");
}

TEST_F(Rules, SumsWithoutTimesDoNotPassForACheck) {
  profile_.samples.clear();
  Add("cpu", 0, "main;spin", -kStart, kLength);
  EXPECT_EQ(Explained().checked, std::set{Subject::kGc});
}

TEST_F(Rules, TooLittleIsSaid) {
  profile_.samples.clear();
  Wait(1, "main;commit;io_schedule;[disk]", 0, 1000);
  ExpectNone();
  ExpectWords("too little evidence");
}

}  // namespace
}  // namespace brazier::findings
