brazier_library(pipeline bpf_sampler heaps perf_sampler profile runtimes symbols unwind_tables waits)
if(NOT BRAZIER_SMALL)
  target_link_libraries(pipeline PUBLIC requests)
endif()
