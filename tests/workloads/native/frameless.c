// main -> run -> outer -> inner. The last two are generated, and keep no frame pointer. All that
// they leave where a careless walk would look is a true return address into `decoy`.
//
// The words, any of them: "listed" writes a perf map; "endless" has neither of them return;
// "jumped" has `outer` jump into `inner`, which never returns; "late" first runs code with a frame
// pointer.
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

// Each outer one takes the decoy and an inner one.
#if defined(__x86_64__)
#define ENTER                                                                 \
  "push %rbp; push %rbx; sub $40, %rsp; mov %rdi, (%rsp); mov %rdi, 8(%rsp);" \
  "movq $0, 16(%rsp); movq $0, 24(%rsp); mov %rsp, %rbp;"
#define CALL "call *%rsi;"
#define JUMP "jmp *%rsi;"
#define LEAVE "add $40, %rsp; pop %rbx; pop %rbp; ret;"
#define COUNT "mov $1000000, %eax; 1: dec %eax; jnz 1b; ret;"
#define FOREVER "1: jmp 1b;"
#define FRAMED "push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret;"
#else
#define ENTER "sub sp, sp, 48; stp x29, x30, [sp, 32]; stp x0, x0, [sp]; stp xzr, xzr, [sp, 16];"
#define CALL "blr x1;"
#define JUMP "mov x29, sp; mov x30, x0; br x1;"
#define LEAVE "ldp x29, x30, [sp, 32]; add sp, sp, 48; ret;"
#define COUNT "mov x0, 0x100000; 1: subs x0, x0, 1; b.ne 1b; ret;"
#define FOREVER "1: b 1b;"
#define FRAMED "stp x29, x30, [sp, -16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], 16; ret;"
#endif

enum { OUTER, INNER, ENDLESS_OUTER, ENDLESS_INNER, JUMPING_OUTER, FRAMED_OUTER, FUNCTIONS };
enum { SIZE = 64 };
#define NEXT ".balign 64, 0;"
__asm__(".pushsection .rodata;" NEXT "templates:" ENTER CALL LEAVE NEXT COUNT NEXT ENTER CALL
            FOREVER NEXT FOREVER NEXT ENTER JUMP NEXT FRAMED NEXT ".popsection");
extern const char templates[] __attribute__((visibility("hidden")));

static char* code;
static void* planted;

FRAME void remember(void) { planted = __builtin_return_address(0); }

FRAME void decoy(void) {
  remember();
  KEEP_FRAME();
}

FRAME void leaf(void) { SPIN(1000000); }

FRAME void run(int outer, void* inner) {
  ((void (*)(void*, void*))(code + outer * SIZE))(planted, inner);
  KEEP_FRAME();
}

int main(int argc, char** argv) {
  const char* words = argc > 1 ? argv[1] : "";
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, templates, FUNCTIONS * SIZE);
  __builtin___clear_cache(code, code + FUNCTIONS * SIZE);
  if (strstr(words, "listed")) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE* map = fopen(path, "w");
    for (int i = 0; i < FUNCTIONS; ++i) {
      fprintf(map, "%lx %x %s\n", (unsigned long)code + i * SIZE, SIZE,
              i == INNER || i == ENDLESS_INNER ? "inner" : "outer");
    }
    fclose(map);
  }
  decoy();
  puts("ready");
  fflush(stdout);
  while (strstr(words, "late") && access("/gate", F_OK) != 0) run(FRAMED_OUTER, leaf);
  if (strstr(words, "endless")) run(ENDLESS_OUTER, code + ENDLESS_INNER * SIZE);
  if (strstr(words, "jumped")) run(JUMPING_OUTER, code + ENDLESS_INNER * SIZE);
  for (;;) run(OUTER, code + INNER * SIZE);
}
