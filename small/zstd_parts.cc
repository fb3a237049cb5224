// The linker sends zstd here in place of a quarter of a megabyte that Brazier does not use.
// cmake/Small.cmake lists those functions.
#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): the linker's names

// For the levels above 3, which is our highest. It finds no match, and that is still a valid block.
extern "C" size_t brazier_zstd_only_literals(void*, void*, void*, const void*, size_t size) {
  return size;
}

// For the formats from before zstd 0.8, of 2016. This is its general error.
extern "C" size_t brazier_zstd_refuse() { return static_cast<size_t>(-1); }

// NOLINTEND(readability-identifier-naming)
