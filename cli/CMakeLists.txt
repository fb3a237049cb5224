file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
brazier_drop_left_out(sources)
add_executable(brazier ${sources})
brazier_precompile(brazier)
target_link_libraries(brazier PRIVATE
  base
  capture
  containers
  counting
  doctor
  dep::ncurses
  formats
  pipeline
  profile
  replay
  symbols
)
if(BRAZIER_SMALL)
  target_link_libraries(brazier PRIVATE small)
else()
  target_link_libraries(brazier PRIVATE collector daemon ui)
endif()
if(NOT BRAZIER_SANITIZE)
  target_link_options(brazier PRIVATE -static -Wl,--icf=all)  # identical functions are 0.7 MB
endif()
include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)
