// Looks like a single-file program with a .NET that does not exist.
#include <string.h>
#include <sys/mman.h>

void* g_dacTable[4];
char version[] = "@(#)Version 99.0.1 @Commit: 0";

int main(void) {
#ifdef __x86_64__
  static const unsigned char spin[] = {0x31, 0xed, 0xeb, 0xfe};  // loses the frame pointer
#else
  static const unsigned spin[] = {0xd280001d, 0x14000000};
#endif
  char* code =
      mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, spin, sizeof spin);
  __builtin___clear_cache(code, code + sizeof spin);
  ((void (*)(void))code)();
}
