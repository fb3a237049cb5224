// The input damages a saved process, whose runtime then walks and names it.
#include "tests/saved/saved_process.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto originals = [] {
    std::vector<brazier::SavedProcess> all;
    for (const std::string name : {"java",
                                   "python",
                                   "node",
                                   "dotnet-8",
                                   "dotnet-9",
                                   "dotnet-10",
                                   "erlang-bookworm",
                                   "erlang-29",
                                   "luajit-2022-joff",
                                   "luajit-2022-jon",
                                   "luajit-openresty-2026-jon",
                                   "php-8.0",
                                   "php-8.5",
                                   "php-8.2-jit",
                                   "php-zts-jit",
                                   "ruby-3.1",
                                   "ruby-3.2",
                                   "ruby-4.0",
                                   "perl-5.32",
                                   "perl-5.44",
                                   "perl-plain"})
      all.push_back(
          brazier::SavedProcess::Load("tests/fixtures/runtimes/" + name + ".saved").value());
    return all;
  }();
  if (size == 0) return 0;
  brazier::SavedProcess saved = originals[data[0] % originals.size()];
  saved.Damage({reinterpret_cast<const char*>(data + 1), size - 1});
  brazier::SavedWalker(saved).Walk(UINT64_MAX / 2);
  return 0;
}
