brazier_library(runtimes jit processes profile unwind unwind_tables)
if(NOT BRAZIER_SMALL)
  target_link_libraries(runtimes PUBLIC source_maps)
endif()

# brazier_runtime(FOLDER [FULL_BPF] [ON PROCESSOR...]) builds a runtime, with FOLDER.bpf.c if that is
# there. With FULL_BPF, it has no program for the kernels that need agent/bpf/baseline.h.
function(brazier_runtime name)
  cmake_parse_arguments(ARG "FULL_BPF" "" "ON" ${ARGN})
  if(ARG_ON AND NOT CMAKE_SYSTEM_PROCESSOR IN_LIST ARG_ON
     OR agent/runtimes/${name} IN_LIST BRAZIER_LEFT_OUT)
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  brazier_drop_left_out(sources)
  target_sources(runtimes PRIVATE ${sources})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/${name}.bpf.c)
    brazier_bpf(runtimes ${name}/${name}.bpf.c ${ARG_FULL_BPF})
  endif()
  set(table "${table}BRAZIER_LISTED(${name})\n" PARENT_SCOPE)
endfunction()

# The table of runtimes. Earlier ones are asked for names first.
brazier_runtime(hotspot ON x86_64 aarch64)
brazier_runtime(cpython ON x86_64 aarch64)
brazier_runtime(v8 ON x86_64 aarch64)
brazier_runtime(ruby ON x86_64 aarch64)
brazier_runtime(perl ON x86_64 aarch64)
brazier_runtime(dotnet ON x86_64 aarch64)
brazier_runtime(beam ON x86_64 aarch64)
brazier_runtime(luajit ON x86_64 aarch64)
brazier_runtime(php ON x86_64 aarch64)  # last with a stepper: it takes all other generated code
brazier_runtime(golang ON x86_64 aarch64)
brazier_runtime(perf_map)

file(CONFIGURE OUTPUT ${BRAZIER_GENERATED}/agent/runtimes/table.inc CONTENT "${table}")
