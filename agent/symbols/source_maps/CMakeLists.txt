brazier_library(source_maps elf http)
