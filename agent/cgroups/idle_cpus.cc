#include "agent/cgroups/idle_cpus.h"

#include <unistd.h>

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/file.h"

namespace brazier {

void IdleCpus::Read() {
  constexpr size_t kIdle = 4, kAwaitingIo = 5;
  before_ = std::exchange(last_, {absl::Now()});
  const std::string text = ReadFile("/proc/stat").value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, "cpu")) break;
    const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
    int cpu = 0;
    double idle = 0, awaiting = 0;
    if (words.size() > kAwaitingIo && absl::SimpleAtoi(words[0], &cpu) &&
        absl::SimpleAtod(words[kIdle], &idle) && absl::SimpleAtod(words[kAwaitingIo], &awaiting))
      last_.seconds[cpu] = (idle + awaiting) / static_cast<double>(sysconf(_SC_CLK_TCK));
  }
}

std::optional<double> IdleCpus::Among(const cpu_set_t& cpus) const {
  double seconds = 0;
  int found = 0;
  for (const auto& [cpu, now] : last_.seconds) {
    const auto earlier = before_.seconds.find(cpu);
    if (!CPU_ISSET(cpu, &cpus) || earlier == before_.seconds.end()) continue;
    seconds += now - earlier->second;
    ++found;
  }
  if (found == 0 || found != CPU_COUNT(&cpus)) return std::nullopt;
  return std::max(seconds, 0.0) / absl::ToDoubleSeconds(last_.time - before_.time);
}

}  // namespace brazier
