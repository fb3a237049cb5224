set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# -g1 keeps lines and inlining, which is all that a profile of Brazier needs.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fstack-protector-strong
                    -ffunction-sections -fdata-sections -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these falsely inside std::string and std::optional (GCC bugs 105329, 80635).
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
else()
  # Clang 19 reports libstdc++ 12's own use of get_temporary_buffer.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(BRAZIER_WERROR)
  add_compile_options(-Werror)
endif()
add_link_options(-Wl,--gc-sections -Wl,--build-id)

if(BRAZIER_SANITIZE)
  add_compile_options(-O1 -fsanitize=${BRAZIER_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BRAZIER_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let checkouts share one cache, but see Precompile.cmake.
  set(launcher env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${launcher})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
endif()

# Both are quick, and do not mind the order of static archives.
set(BRAZIER_LINKER mold CACHE STRING "mold or lld")
add_link_options(-fuse-ld=${BRAZIER_LINKER})
if(CMAKE_CROSSCOMPILING AND BRAZIER_LINKER STREQUAL "mold")
  # A cross compiler does not look for it on the PATH.
  find_program(MOLD mold REQUIRED)
  cmake_path(GET MOLD PARENT_PATH mold_folder)
  add_link_options(-B${mold_folder})
endif()

# Generated headers live here; as a system folder it is exempt from our warnings.
set(BRAZIER_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${BRAZIER_GENERATED})
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${BRAZIER_GENERATED})

# Text is parsed alike on every processor.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fsigned-char)
endif()
