-- Runs the function that its argument names, for ever.
local ffi = require "ffi"
ffi.cdef [[
  int usleep(unsigned);
  void* memchr(const void*, int, size_t);
  void* mmap(void*, size_t, int, int, int, long);
]]

local modes = {}

local function spin(rounds)
  local sum = 0
  for i = 1, rounds do sum = (sum + i) % 1000003 end
  return sum
end

local function fib(n)
  if n < 2 then return n end
  return fib(n - 1) + fib(n - 2)
end

local function total(...)
  local sum = 0
  for _, each in ipairs({...}) do sum = sum + each end
  return sum
end

local function forward(...) return total(...) end

local Money = {}
function Money.__add(a, b) return setmetatable({a[1] + b[1]}, Money) end

local function add()
  local sum, one = setmetatable({0}, Money), setmetatable({1}, Money)
  for _ = 1, 30 do sum = sum + one end
  return sum
end

local function less(a, b) return a < b end

local function words(n)
  local list = {}
  for word in ("ember ash coal " .. n):rep(3, " "):gmatch("%w+") do list[#list + 1] = word:upper() end
  table.sort(list, less)
  return #table.concat(list)
end

local function produce()
  for i = 1, 30 do coroutine.yield(math.floor(math.sin(i) * 9)) end
end

local function consume()
  local sum = 0
  for each in coroutine.wrap(produce) do sum = sum + each end
  return sum
end

local function check(n)
  if n % 8 == 0 then error("no coal") end
end

-- Brief calls of every kind, so that samples find the VM halfway through them.
function modes.juggling()
  for n = 1, 200 do
    fib(10)
    for i = 1, 10 do forward(i, n, 3) end
    add()
    words(n)
    consume()
    pcall(check, n)
  end
end

-- The comparisons make snapshots, and the sines are most of the work.
local function heavy(x)
  if x < 0 then return 0 end
  local y = math.sin(math.sin(math.sin(x)))
  if y > 2 then return 0 end
  return y
end

-- This has none, so a trace does not show where it starts and ends.
local function straight(x)
  return math.cos(math.cos(math.cos(x))) + 1
end

local function branching()
  local sum = 0
  for i = 1, 1e5 do sum = sum + heavy(i) end
  return sum
end

local function unbranching()
  local sum = 0
  for i = 1, 1e5 do sum = sum + straight(i) end
  return sum
end

function modes.inlining()
  branching()
  unbranching()
end

-- One function under several names, and another under one, from a chunk that is gone.
local store = load([[
  local store, spin = {}, ...
  function store.run() return spin(1e6) + 1 end
  for _, command in ipairs {"append", "del", "get"} do
    store[command] = function() return store.run() + #command end
  end
  return store]], "@store.lua")

function modes.sharing()
  if type(store) == "function" then
    store = store(spin)
    collectgarbage()
  end
  store.get()
end

local buffer = ffi.new("char[?]", 1e6)

function modes.searching()
  for i = 1, 1000 do assert(ffi.C.memchr(buffer, 1 + i % 2, 1e6) == nil) end
end

-- For x86-64: a function with a frame pointer, which counts down from 65,536.
function modes.generating()
  local code = ffi.C.mmap(nil, 4096, 7, 0x22, -1, 0)
  ffi.copy(code, "\x55\x48\x89\xe5\xb9\x00\x00\x01\x00\xff\xc9\x75\xfc\x5d\xc3")
  local count = ffi.cast("void (*)(void)", code)
  for _ = 1, 1e15 do count() end
end

function modes.allocating()
  local kept = {}
  for i = 1, 1e5 do kept[i % 5000] = {i, {}} end
end

function modes.touching()
  ffi.new("char[?]", 1e7)
  collectgarbage()
end

local function deep(depth)
  return (depth == 0 and spin(1e15) or deep(depth - 1)) + 1
end

function modes.deep() deep(300) end

function modes.waiting()
  ffi.C.usleep(1e9) -- LINE waiting
end

function modes.accepting()
  assert(require("socket").bind("127.0.0.1", 0)):accept()
end

function modes.looping()
  local uv = require "luv"
  uv.new_timer():start(1e6, 0, print)
  uv.run()
end

-- Functions that are freed with their traces, and whose addresses the next ones take. Function N
-- runs in lane N % 3.
local lanes = {}
function lanes.lane0(f) return f() + 1 end
function lanes.lane1(f) return f() + 1 end
function lanes.lane2(f) return f() + 1 end

local SOURCE = [[
  local function gN() local s = 0 for i = 1, 3e5 do s = (s + i) % 1000003 end return s end
  local function fN() return gN() + 1 end
  return (...)(fN) + 1]]

function modes.churning()
  local n = math.random(100000, 999999)
  load(SOURCE:gsub("N", n), "@made" .. n .. ".lua")(lanes["lane" .. n % 3])
  if n % 4 == 0 then jit.flush() end
  collectgarbage()
end

io.stderr:write("ready\n")
while true do modes[arg[1]]() end
