// leak KEEP PAUSE [mmap]. Each request makes 30 times as much garbage in scratch() as remember()
// allocates, in blocks of the same size and content. With KEEP at 1, remember() leaks. PAUSE is in
// microseconds. Ten times a second it prints the time, the bytes that remember() has allocated, and
// the longest request since the last line. The other programs here do the same. This one and
// leak.py add the time so far in requests that took far longer than the quickest.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void* volatile sink;
static int keep, maps;
static size_t size;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) void scratch(int count) {
  void* blocks[300];
  const size_t each = maps ? 64 : size;
  for (int i = 0; i < count; i++) sink = blocks[i] = memset(malloc(each), 1, each);
  for (int i = 0; i < count; i++) free(blocks[i]);
}

__attribute__((noinline)) void remember(void) {
  void* block = maps ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : malloc(size);
  sink = memset(block, 1, size);
  if (keep) return;
  if (maps) {
    munmap(block, size);
  } else {
    free(block);
  }
}

int main(int count, char** words) {
  keep = (int)strtol(words[1], NULL, 10);
  const useconds_t pause = strtol(words[2], NULL, 10);
  maps = count > 3;
  size = maps ? 8192 : pause != 0 ? 2000 : 72;
  double bytes = 0, longest = 0, next = 0, quickest = 1, slow = 0;
  for (const double end = now() + 120; next < end;) {
    const double start = now();
    scratch(pause != 0 ? 30 : 300);
    remember();
    bytes += (double)size;
    const double done = now();
    if (done - start > longest) longest = done - start;
    if (done - start < quickest) quickest = done - start;
    if (done - start > 20 * quickest) slow += done - start;
    if (done > next) {
      printf("%f %.0f %f %f\n", done, bytes, longest, slow);
      fflush(stdout);
      next = done + 0.1, longest = 0;
    }
    if (pause != 0) usleep(pause);
  }
}
