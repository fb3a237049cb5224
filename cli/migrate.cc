#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/support/clickhouse_flags.h"
#include "collector/store/clickhouse/shelf.h"
#include "collector/store/copy.h"
#include "collector/store/sqlite/sqlite_store.h"

namespace brazier {
namespace {

absl::Status Migrate(const std::string& folder, const ClickHouseOptions& clickhouse) {
  // Expiry and limits are the collectors' business.
  const StoreOptions options = {.retention = kEndOfTime, .max_series = SIZE_MAX};
  if (std::error_code error; !std::filesystem::exists(folder + "/brazier.db", error)) {
    return absl::NotFoundError("there is no store in " + folder + "; see --data");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Store> source, OpenSqliteStore(folder, options));
  ASSIGN_OR_RETURN(const std::unique_ptr<Store> target, OpenClickHouseStore(clickhouse, options));

  // Two stores may hold the same series in the same minute, and neither must replace the other's.
  const std::string name_file = folder + "/name";
  if (std::error_code error; !std::filesystem::exists(name_file, error)) {
    RETURN_IF_ERROR(WriteFile(name_file, absl::StrCat(arc4random(), "-", arc4random())));
  }
  ASSIGN_OR_RETURN(const std::string name, ReadFile(name_file));

  // The mark holds the target's address, and how far the copy to it has got.
  const std::string mark = folder + "/migrated",
                    address = absl::StrJoin(clickhouse.urls, ",") + "\n";
  const std::string marked = ReadFile(mark).value_or("");
  Millis resume = 0;
  if (absl::string_view rest = marked;
      absl::ConsumePrefix(&rest, address) && absl::SimpleAtoi(rest, &resume)) {
    LogInfo("resuming; remove %s to start over", mark);
  }
  RETURN_IF_ERROR(CopyStore(*source, name, *target, resume, [&](const CopyProgress& progress) {
    const auto [from, until] = progress.range;
    LogInfo("%d%%: %s samples",
            100 * (std::min(progress.done_until, until) - from) / (until - from),
            FormatCount(progress.samples));
    // The last minute may yet grow, if a collector is started on the store again.
    return WriteFile(mark, absl::StrCat(address, progress.done_until - kMinute, "\n"));
  }));
  ASSIGN_OR_RETURN(const std::unique_ptr<Shelf> shelf, OpenClickHouseShelf(clickhouse));
  RETURN_IF_ERROR(CopyShelf(*OpenFolderShelf(folder), *shelf));
  LogInfo("done");
  return absl::OkStatus();
}

}  // namespace

int RunMigrate(const Arguments& arguments) {
  std::string folder = "brazier-data";
  ClickHouseOptions clickhouse;
  Flags flags("migrate",
              "Copies a stopped collector's store into ClickHouse. Run it again to resume.");
  flags.UseEnvironment();
  flags.Add("--data", "DIR", &folder, "The store to copy");
  AddClickHouseFlags(flags, &clickhouse);
  if (const auto status = flags.Parse(arguments)) return *status;
  if (clickhouse.urls.empty()) return UsageError("give --clickhouse URL");
  return Finish(Migrate(folder, clickhouse));
}

}  // namespace brazier
