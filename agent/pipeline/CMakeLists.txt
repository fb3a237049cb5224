brazier_library(pipeline bpf_sampler heaps perf_sampler profile runtimes symbols unwind_tables waits)
