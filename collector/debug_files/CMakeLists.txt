brazier_library(debug_files proto)
