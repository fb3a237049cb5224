brazier_library(bpf_sampler perf_sampler dep::bpf)
brazier_bpf(bpf_sampler ${PROJECT_SOURCE_DIR}/agent/bpf/entry.bpf.c)
brazier_bpf(bpf_sampler ${PROJECT_SOURCE_DIR}/agent/bpf/memory.bpf.c)
brazier_bpf(bpf_sampler ${PROJECT_SOURCE_DIR}/agent/bpf/native.bpf.c)
