// Leaks 10,000 bytes a turn through each of the allocator's functions, in a function named for it.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIZE = 10000 };
static void* volatile sink;
static char text[SIZE];

#define WAY(name) __attribute__((noipa)) static void name(void)

// NOLINTBEGIN(clang-analyzer-unix.Malloc)
WAY(by_malloc) { sink = malloc(SIZE); }
WAY(by_calloc) { sink = calloc(100, SIZE / 100); }
WAY(by_realloc) { sink = realloc(sink = malloc(10), SIZE); }
WAY(by_aligned_alloc) { sink = aligned_alloc(16, SIZE); }
WAY(by_strdup) { sink = strdup(text); }
WAY(by_posix_memalign) {
  void* block = NULL;
  if (posix_memalign(&block, 256, SIZE) == 0) sink = block;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
WAY(not_at_all) {
  sink = realloc(sink = calloc(1, SIZE), 2L * SIZE);
  free(sink);
}

int main(void) {
  memset(text, 'x', SIZE - 1);
  for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    for (int turn = 0; turn < 20; ++turn, usleep(20000)) {
      by_malloc(), by_calloc(), by_realloc(), by_aligned_alloc(), by_strdup(), by_posix_memalign();
      not_at_all();
    }
    puts("done");
  }
}
