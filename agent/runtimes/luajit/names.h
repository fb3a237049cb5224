#pragma once

#include "absl/functional/function_ref.h"
#include "agent/runtimes/luajit/stored_names.h"
#include "agent/runtimes/named_frames.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

// Names the functions of one process, and remembers them for when they are gone.
class LuaNames {
 public:
  LuaNames(ProcessHandle& process, const bz_lua_settings& settings)
      : process_(process), settings_(settings) {}

  // For a frame of a function, in the VM whose state is at `global`. Ask for callers first, since
  // they may define their callees. Null if it is gone, or is in C and has no name.
  SharedNames Name(const bz_frame& frame, uint64_t global);

  // Without its file. Empty if it has none.
  std::string ShortName(const bz_frame& frame, uint64_t global);

 private:
  struct Function {
    std::string short_name;
    NamedFrame frame;
    std::vector<uint32_t> lines;
    bool is_final = false;    // otherwise its name may still turn up
    bool was_sought = false;  // so it is not worth another search
  };

  // Keeps one kind of search to its share of the time.
  class Budget {
   public:
    bool HasRoom() const;
    LuaStoredNames Spend(absl::FunctionRef<LuaStoredNames()> search);

   private:
    uint64_t paid_until_ = 0;  // by then, they will have had only that share
  };

  const Function* Find(const bz_frame& frame, uint64_t global);
  std::optional<std::string> StoredName(const LuaFunctionKey& key, uint64_t global);
  void Remember(const LuaStoredNames& names);

  ProcessHandle& process_;
  const bz_lua_settings& settings_;
  NameCache::Table<std::string> stored_{process_.cache()};
  NameCache::Table<Function> functions_{process_.cache()};
  NameCache::Table<SharedNames> frames_{process_.cache()};
  uint64_t searched_at_ = 0;
  uint64_t searched_global_ = 0;
  Budget for_tables_, for_definitions_;  // one search of the tables may take all of its own
};

}  // namespace brazier
