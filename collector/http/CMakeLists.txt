brazier_library(routes formats ingest query stored_findings ui)
brazier_subfolders()
