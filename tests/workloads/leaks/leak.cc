// As leak.c. Its scratch() also throws out of operator new, which a return probe would break.
#include <chrono>
#include <cstdio>
#include <list>
#include <string>
#include <thread>

static std::list<std::string> sessions;
static char* volatile sink;
static volatile size_t too_much = size_t{1} << 60;

static double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

extern "C" __attribute__((noinline)) void scratch() {
  std::list<std::string> rows(30, std::string(1000, 'r'));
  sink = rows.back().data();
  try {
    sink = new char[too_much];
  } catch (const std::bad_alloc&) {
    sink = nullptr;
  }
}

extern "C" __attribute__((noinline)) void remember(bool keep) {
  sink = sessions.emplace_back(1000, 's').data();
  if (!keep) sessions.pop_back();
}

int main(int, char** words) {
  double bytes = 0, longest = 0, next = 0;
  for (const double end = Now() + 120; next < end;) {
    const double start = Now();
    scratch();
    remember(std::stoi(words[1]) != 0);
    bytes += 1001 + 48;
    longest = std::max(longest, Now() - start);
    if (Now() > next) {
      printf("%f %.0f %f\n", Now(), bytes, longest);
      fflush(stdout);
      next = Now() + 0.1, longest = 0;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(std::stoi(words[2])));
  }
}
