brazier_test(collector clickhouse_store ingest query sqlite_store)
