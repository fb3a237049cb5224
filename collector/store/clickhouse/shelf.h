#pragma once

#include "collector/debug_files/shelf.h"
#include "collector/store/clickhouse/clickhouse_store.h"

namespace brazier {

// On the first shard. It is Unavailable until the store has made its tables.
absl::StatusOr<std::unique_ptr<Shelf>> OpenClickHouseShelf(const ClickHouseOptions& options);

}  // namespace brazier
