# Removes from a list of paths those that cmake/Small.cmake leaves out.
function(brazier_drop_left_out paths)
  list(TRANSFORM BRAZIER_LEFT_OUT PREPEND ${PROJECT_SOURCE_DIR}/)
  list(REMOVE_ITEM ${paths} ${BRAZIER_LEFT_OUT})
  return(PROPAGATE ${paths})
endfunction()

# brazier_library(NAME DEPENDENCY...) makes one library of the sources in the current folder.
function(brazier_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc *.c)
  list(FILTER sources EXCLUDE REGEX "\\.bpf\\.c$")
  brazier_drop_left_out(sources)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  brazier_precompile(${name})
endfunction()

function(brazier_folders)
  list(TRANSFORM ARGV PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE folders)
  brazier_drop_left_out(folders)
  foreach(folder IN LISTS folders)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Adds every subfolder that has a CMakeLists.txt.
function(brazier_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  list(TRANSFORM lists REPLACE "/CMakeLists.txt$" "")
  brazier_folders(${lists})
endfunction()

# Every generated header is a dependency of this target, which the linter builds first.
add_custom_target(generated)

# brazier_embed(TARGET FILE SYMBOL) compiles FILE's bytes into TARGET.
# Read them with BRAZIER_EMBEDDED from base/embedded.h.
function(brazier_embed target file symbol)
  get_filename_component(file ${file} ABSOLUTE)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.s)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.o)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
.section .rodata.@symbol@,"a"
.balign 8
.globl @symbol@_begin, @symbol@_end
@symbol@_begin: .incbin "@file@"
@symbol@_end:
.section .note.GNU-stack,"",%progbits
]] @ONLY)
  if(CMAKE_C_COMPILER_TARGET)
    set(processor --target=${CMAKE_C_COMPILER_TARGET})
  endif()
  # A custom command, because ccache does not see through .incbin.
  add_custom_command(OUTPUT ${object} DEPENDS ${source} ${file}
                     COMMAND ${CMAKE_C_COMPILER} ${processor} -c ${source} -o ${object})
  target_sources(${target} PRIVATE ${object})
endfunction()
