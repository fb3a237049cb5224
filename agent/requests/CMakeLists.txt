brazier_library(requests runtimes)
