brazier_library(ingest access debug_files otlp proto store)
