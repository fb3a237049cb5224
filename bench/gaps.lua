-- gaps.c in Lua: about as deep, and with the caches as cold.
local ffi = require "ffi"
ffi.cdef [[
  int clock_gettime(int, long[2]);
  void* memchr(const void*, int, size_t);
]]

local SIZE = 64 * 2 ^ 20
local memory, time, gaps = ffi.new("char[?]", SIZE, 1), ffi.new("long[2]"), {}

local function now()
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end

local function frame(stop)
  local at, before = 0, now()
  while before < stop do
    at = (at + 1024) % SIZE
    ffi.C.memchr(memory + at, 0, 1024)
    local after = now()
    if after - before > 2000 then gaps[#gaps + 1] = ("%.0f %.0f"):format(before, after - before) end
    before = after
  end
end

for _ = 1, 24 do frame = load("local inner = ... return function(stop) inner(stop) end")(frame) end
frame(now() + arg[1] * 1e9)
print(table.concat(gaps, "\n"))
