// The linker sends zstd here in place of its searches for the levels above 3, which is our highest.
// They are a fifth of a megabyte. cmake/Small.cmake lists them.
#include <cstddef>

// It finds no match, which still makes a valid block.
// NOLINTNEXTLINE(readability-identifier-naming): the linker's name
extern "C" size_t brazier_zstd_no_search(void*, void*, void*, const void*, size_t size) {
  return size;
}
