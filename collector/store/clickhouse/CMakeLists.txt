brazier_library(clickhouse_store debug_files http store)
