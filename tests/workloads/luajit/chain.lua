-- One call chain, through each kind of frame that LuaJIT has. No call is a tail call.
local ffi = require "ffi"
ffi.cdef "void qsort(void* base, size_t count, size_t size, int (*)(const void*, const void*));"

local function work(rounds)
  local sum = 0
  for i = 1, rounds do sum = (sum + i) % 1000003 end -- LINE work
  return sum
end

local function descend(depth, rounds)
  if depth == 1 then return work(rounds) + 1 end
  return descend(depth - 1, rounds) + 1 -- LINE descend
end

local function compare()
  work(1e5)
  io.stderr:write("ready\n")
  return descend(20, 1e15) + 1 -- LINE compare
end

local Shop = {}

function Shop.sort(word)
  ffi.C.qsort(ffi.new("int[2]"), 2, 4, compare) -- LINE sort
end

function Shop.items(...)
  local text = table.concat({...}):gsub("%a+", Shop.sort) -- LINE items
  return text
end

local prices = setmetatable({}, {
  __index = function(_, key) return Shop.items(key, "s") .. "!" end,
})

function Shop:orders()
  coroutine.yield()
  self.price = prices.coal -- LINE orders
end

function Shop:open()
  local orders = coroutine.create(self.orders)
  coroutine.resume(orders, self)
  assert(coroutine.resume(orders)) -- LINE open
end

assert(pcall(function()
  Shop:open()
end))
