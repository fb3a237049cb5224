#include "agent/runtimes/perl/interpreters.h"

namespace brazier {
namespace {

constexpr int64_t kControlBlockBytes = 2560;  // at most
constexpr int32_t kMostStackTypes = 16;
constexpr uint64_t kMostKeyGenerations = 1 << 10;

}  // namespace

bool IsPerlInterpreter(RemoteMemory& memory, const bz_pl_settings& settings, uint64_t address) {
  const uint64_t place = memory.Get(address + settings.stack);
  const auto stack = memory.Get<bz_pl_stack>(place);
  return static_cast<uint8_t>(memory.Get<bz_pl_value>(stack.values).flags) == BZ_PL_ARRAY &&
         stack.top_call >= -1 && stack.top <= stack.capacity && stack.type < kMostStackTypes &&
         (stack.previous == 0 ? stack.type == BZ_PL_MAIN_STACK
                              : memory.Get<bz_pl_stack>(stack.previous).next == place);
}

std::optional<bz_thread_local> FindPerlKey(RemoteMemory& memory, const bz_pl_settings& settings,
                                           uint64_t thread_pointer) {
#ifdef BZ_X86_64
  constexpr int64_t kStart = 0;
#else
  constexpr int64_t kStart = -kControlBlockBytes;
#endif
  // A value follows its key's generation, which is odd while the key is in use.
  for (int64_t offset = kStart + 8; offset < kStart + kControlBlockBytes; offset += 8) {
    const uint64_t generation = memory.Get(thread_pointer + offset - 8);
    if (generation % 2 == 1 && generation < kMostKeyGenerations &&
        IsPerlInterpreter(memory, settings, memory.Get(thread_pointer + offset)))
      return bz_thread_local{.offset = offset};
  }
  return std::nullopt;
}

}  // namespace brazier
