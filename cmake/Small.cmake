# The small build is for boards. It has the one-shot commands, without gRPC, the agent, the
# collector, the web UI, TLS or libpfm4. small/ stands in for these, and says what is missing.
option(BRAZIER_SMALL "Build only the one-shot commands, for size" OFF)
if(NOT BRAZIER_SMALL)
  return()
endif()

# Folders, files and dependencies.
set(BRAZIER_LEFT_OUT
  agent/daemon agent/pods agent/uplink collector proto
  profile/findings profile/formats/foreign profile/otlp
  agent/events/processor_events.cc agent/requests
  agent/pipeline/detour.cc agent/runtimes/v8/script_maps.cc agent/symbols/source_maps
  agent/runtimes/beam agent/runtimes/dotnet agent/runtimes/luajit agent/runtimes/perl
  agent/runtimes/php agent/runtimes/ruby
  base/log.cc base/http/client_tls.cc base/http/multipart.cc
  base/http/server.cc base/http/server_tls.cc base/http/server_types.cc
  cli/agent.cc cli/annotate.cc cli/collector.cc cli/support/html_output.cc cli/migrate.cc
  cli/explain.cc cli/query.cc cli/upload.cc cli/support/grpc_plugins.cc
  cli/support/debug_upload.cc cli/delete.cc cli/support/perf_advice.cc cli/view.cc
  dep::grpc dep::pfm dep::protobuf dep::sqlite)
set(BRAZIER_TESTS OFF)

set(CMAKE_C_FLAGS_RELWITHDEBINFO "-Oz -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-Oz -DNDEBUG")
add_compile_options(-flto)  # which lets -Oz share code between files, and saves a tenth
add_link_options(-flto -Wl,--icf=all)

# Sends zstd's slower searches to small/zstd_parts.cc. It takes every entry to their two objects to
# drop those. A name that this release of zstd lacks does no harm.
set(entries ZSTD_dedicatedDictSearch_lazy_loadDictionary ZSTD_insertAndFindFirstIndex
  ZSTD_row_update ZSTD_updateTree)
foreach(search greedy lazy lazy2 btlazy2 btopt btultra btultra2)
  foreach(mode "" _extDict _dictMatchState _dedicatedDictSearch)
    list(APPEND entries ZSTD_compressBlock_${search}${mode} ZSTD_compressBlock_${search}${mode}_row)
  endforeach()
endforeach()
foreach(entry IN LISTS entries)
  add_link_options(-Wl,--wrap=${entry},--defsym=__wrap_${entry}=brazier_zstd_no_search)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # Otherwise a function's exception table keeps the linker from dropping the function.
  add_compile_options(-fbinutils-version=2.36)
endif()
