// Takes a word on each line of standard input, calls the function of that name, and answers.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, SIZE = 32 * MIB };
static char* volatile held;

static char* fresh(size_t size, int advice) {
  char* area =
      mmap(NULL, size + 2L * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  area += -(size_t)area % (2L * MIB);
  madvise(area, size, advice);
  return area;
}

#define STEP(name) __attribute__((noipa)) static void name(void)

STEP(keep) { held = memset(fresh(SIZE, MADV_NOHUGEPAGE), 1, SIZE); }
STEP(unmap) { munmap(memset(fresh(SIZE, MADV_NOHUGEPAGE), 1, SIZE), SIZE); }
STEP(give_back) {
  held = memset(fresh(SIZE, MADV_NOHUGEPAGE), 1, SIZE);
  madvise(held, SIZE, MADV_DONTNEED);
}
STEP(touch_again) { memset(held, 2, SIZE); }
STEP(huge) {
  held = fresh(SIZE, MADV_HUGEPAGE);
  for (int at = SIZE - 77777; at > 0; at -= 4096) held[at] = 1;
}
STEP(only_read) {
  held = fresh(8L * SIZE, MADV_NOHUGEPAGE);
  for (int at = 0; at < 8 * SIZE; at += 4096) (void)((volatile char*)held)[at];
}
STEP(grow) {
  char* block = NULL;
  for (size_t size = 0; size < SIZE; size += MIB) {
    held = block = realloc(block, size + MIB);  // NOLINT(bugprone-suspicious-realloc-usage)
    memset(block + size, 1, MIB);
  }
}
STEP(child_writes) {
  int done[2];
  if (pipe(done) != 0) abort();
  if (fork() == 0) {
    memset(held, 3, SIZE);
    close(done[1]);
    sleep(60);
    _exit(0);
  }
  close(done[1]);
  char byte;
  if (read(done[0], &byte, 1) != 0) abort();
}
STEP(export_all) {
  for (int i = 0; i < 1024; ++i) {
    held = memset(malloc(MIB), 1, MIB);
    usleep(1000);
  }
}

int main(void) {
#define NAMED(name) {#name "\n", name}
  const struct {
    const char* line;
    void (*call)(void);
  } steps[] = {NAMED(keep),      NAMED(unmap), NAMED(give_back),    NAMED(touch_again), NAMED(huge),
               NAMED(only_read), NAMED(grow),  NAMED(child_writes), NAMED(export_all)};
  for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    for (size_t i = 0; i < sizeof steps / sizeof *steps; ++i) {
      if (strcmp(line, steps[i].line) == 0) steps[i].call();
    }
    puts("done");
  }
}
