# brazier_fuzzer(NAME DEPENDENCY...) makes the target NAME_fuzzer of NAME_fuzzer.cc, for
# scripts/fuzz. Other builds only offer the object, so that the linter sees the source.
function(brazier_fuzzer name)
  if(BRAZIER_SANITIZE MATCHES fuzzer)
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzzer OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
endfunction()

foreach(reader bcc bpftrace cpuprofile data dtrace folded jfr perf_data perf_script pprof speedscope)
  brazier_fuzzer(${reader} formats)
endforeach()

foreach(reader elf go_table risc x86)
  brazier_fuzzer(${reader} symbols unwind_tables)
endforeach()
brazier_fuzzer(perf_map jit)
brazier_fuzzer(source_map source_maps)
brazier_fuzzer(assembly runtimes)
brazier_fuzzer(runtime saved_process)
brazier_fuzzer(otlp otlp)
