#include "collector/store/clickhouse/shelf.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "collector/store/clickhouse/shard.h"

namespace brazier {
namespace {

// An agent's acknowledgement may wait for it.
constexpr absl::Duration kListingTimeout = absl::Seconds(3);

// In hex, since a partition can only be named within a statement.
std::string FileColumn(const DebugFileName& name) { return absl::BytesToHexString(name.Text()); }

class ClickHouseShelf final : public Shelf {
 public:
  explicit ClickHouseShelf(Shard shard) : shard_(std::move(shard)) {}

  absl::Status Put(const DebugFileName& name, uint32_t part, absl::string_view bytes) override {
    Statement insert = {"INSERT INTO debug_files FORMAT RowBinary"};
    PutText(insert.rows, FileColumn(name));
    PutFixed(insert.rows, part, absl::GetCurrentTimeNanos());
    PutText(insert.rows, bytes);
    return shard_.Run(insert).status();
  }

  absl::StatusOr<std::string> Get(const DebugFileName& name, uint32_t part) override {
    ASSIGN_OR_RETURN(
        const std::string rows,
        shard_.Run({absl::StrCat("SELECT data FROM debug_files WHERE file = '", FileColumn(name),
                                 "' AND part = ", part, " ORDER BY written DESC LIMIT 1")}));
    if (rows.empty()) return absl::NotFoundError("there is no such debug file");
    return std::string(ByteCursor(rows).Text());
  }

  absl::Status Remove(const DebugFileName& name) override {
    return shard_.Run({"ALTER TABLE debug_files DROP PARTITION '" + FileColumn(name) + "'"})
        .status();
  }

  absl::StatusOr<std::vector<Entry>> List() override {
    ASSIGN_OR_RETURN(const std::string rows,
                     shard_.Run({"SELECT unhex(file), toUInt32(uniqExact(part)), max(written) "
                                 "FROM debug_files GROUP BY file"},
                                {.timeout = kListingTimeout}));
    std::vector<Entry> entries;
    for (ByteCursor in(rows); !in.done();) {
      const absl::StatusOr<DebugFileName> name = DebugFileName::Parse(in.Text());
      const auto parts = in.Fixed<uint32_t>();
      const absl::Time time = absl::FromUnixNanos(in.Fixed<int64_t>());
      if (name.ok()) entries.push_back({*name, parts, time});
    }
    return entries;
  }

  bool shared() const override { return true; }

 private:
  const Shard shard_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Shelf>> OpenClickHouseShelf(const ClickHouseOptions& options) {
  ASSIGN_OR_RETURN(Shard shard, Shard::For(options.urls.front(), options));
  return std::make_unique<ClickHouseShelf>(std::move(shard));
}

}  // namespace brazier
