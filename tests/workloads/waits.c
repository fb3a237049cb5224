// Waits in known places.
//
//   waits naps ROUNDS MICROSECONDS   sleeps that long in short_nap() and three times as long in
//                                    long_nap(), and prints the microseconds that each took in all
//   waits threads N                  N threads block in parked() for ever, one naps and one spins
//   waits vfork ROUNDS               waits uninterruptibly, for 50 ms each time, in held()
//   waits rally N                    for each byte of input, two threads on one CPU pass a byte to
//                                    and fro N times; prints the CPU nanoseconds for each switch
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile long sink;

static long microseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

// perf's task clock starts at the switch to a thread. CLOCK_THREAD_CPUTIME_ID can start at its
// wake-up, which in a virtual machine can hide over ten microseconds of each wait.
static int task_clock;

static void open_task_clock(void) {
  struct perf_event_attr event = {
      .type = PERF_TYPE_SOFTWARE, .size = sizeof event, .config = PERF_COUNT_SW_TASK_CLOCK};
  task_clock = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
}

// Inlined, so that its system calls count for the caller.
static inline long time_off_cpu(void) {
  long running;
  if (read(task_clock, &running, sizeof running) != sizeof running) exit(1);
  return microseconds(CLOCK_MONOTONIC) - running / 1000;
}

KEEP static long short_nap(long length) {
  const long start = time_off_cpu();
  usleep(length);
  return time_off_cpu() - start;
}

KEEP static long long_nap(long length) {
  const long start = time_off_cpu();
  usleep(3 * length);
  return time_off_cpu() - start;
}

KEEP static void* parked(void* unused) {
  for (;;) pause();
}

KEEP static void* napping(void* unused) {
  for (;;) usleep(700);
}

KEEP static void* spinning(void* unused) {
  for (;;) ++sink;
}

static void start(void* (*run)(void*), const char* name) {
  pthread_t thread;
  pthread_create(&thread, NULL, run, NULL);
  pthread_setname_np(thread, name);
}

static int child(void* unused) { return usleep(50000); }

KEEP static void held(void) {
  static char stack[1 << 16];
  waitpid(clone(child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, NULL), NULL, 0);
  ++sink;
}

static int pipes[2][2];

static void* echo(void* unused) {
  for (char byte; read(pipes[0][0], &byte, 1) == 1 && write(pipes[1][1], &byte, 1) == 1;) {
  }
  return NULL;
}

static void rally(long count) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (sched_setaffinity(0, sizeof one, &one) || pipe(pipes[0]) || pipe(pipes[1])) exit(1);
  start(echo, "echo");
  for (char byte = 0; getchar() != EOF; fflush(stdout)) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    const long began = microseconds(CLOCK_PROCESS_CPUTIME_ID);
    for (long i = 0; i < count; ++i) {
      if (write(pipes[0][1], &byte, 1) != 1 || read(pipes[1][0], &byte, 1) != 1) exit(1);
    }
    const long used = microseconds(CLOCK_PROCESS_CPUTIME_ID) - began;
    getrusage(RUSAGE_SELF, &after);
    printf("%ld\n",
           1000 * used / (after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw));
  }
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const long count = atol(argv[2]);
  if (strcmp(argv[1], "naps") == 0) {
    open_task_clock();
    long totals[2] = {};
    for (long i = 0; i < count; ++i) {
      totals[0] += short_nap(atol(argv[3]));
      totals[1] += long_nap(atol(argv[3]));
    }
    printf("took %ld %ld\n", totals[0], totals[1]);
  } else if (strcmp(argv[1], "threads") == 0) {
    for (long i = 0; i < count; ++i) start(parked, "parked");
    start(napping, "napping");
    start(spinning, "spinning");
    puts("ready");
    fflush(stdout);
    parked(NULL);
  } else if (strcmp(argv[1], "rally") == 0) {
    rally(count);
  } else {
    for (long i = 0; i < count; ++i) held();
  }
  return 0;
}
