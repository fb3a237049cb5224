brazier_library(formats perf_formats $<TARGET_NAME_IF_EXISTS:foreign_formats>)
brazier_subfolders()
