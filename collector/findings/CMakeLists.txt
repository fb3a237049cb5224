brazier_library(stored_findings findings ingest query)
