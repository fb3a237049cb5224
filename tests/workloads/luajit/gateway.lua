-- nginx's handlers, which do what an API gateway's do, with Debian's libraries.
local cjson = require "cjson"
local dkjson = require "dkjson"
local lrucache = require "resty.lrucache"
local markdown = require "markdown"

local gateway = {}
local sessions = lrucache.new(50)

local function authenticate(user)
  local token = sessions:get(user)
  if not token then
    token = user
    for _ = 1, 20 do token = ngx.encode_base64(ngx.hmac_sha1("not a secret", token)) end
    sessions:set(user, token)
  end
  return token
end

function gateway.access()
  local found = ngx.re.match(ngx.var.uri, [[^/users/(\d+)/(\w+)$]], "jo")
  if not found then return ngx.exit(404) end
  ngx.ctx.user, ngx.ctx.token = tonumber(found[1]), authenticate(found[1])
end

local function orders_of(user)
  local orders = {}
  for i = 1, 20 do
    orders[i] = {id = user * 100 + i, name = "coal " .. i, price = i * 7 % 13 + 0.5, tags = {"a"}}
  end
  return orders
end

local function describe(orders)
  local lines = {"# Orders\n"}
  for i = 1, 3 do lines[i + 1] = ("* **%s** at _%g_"):format(orders[i].name, orders[i].price) end
  return markdown(table.concat(lines, "\n"))
end

local function redact(text)
  return (ngx.re.gsub(text, [[(?:\w+\W{1,3}){1,6}?\d{9}]], "***", "jo"))
end

function gateway.content()
  local orders = dkjson.decode(cjson.encode(orders_of(ngx.ctx.user)))
  ngx.sleep(0)
  local thread = ngx.thread.spawn(describe, orders)
  local _, page = ngx.thread.wait(thread)
  ngx.say(redact(dkjson.encode({orders = orders, page = page})))
end

function gateway.header_filter()
  ngx.header["X-Token"] = ngx.ctx.token
end

function gateway.log()
  ngx.shared.counts:incr(ngx.var.status, 1, 0)
end

-- Starts LuaJIT's own profiler in this worker, as -jp does, or stops it and answers with its stacks.
local counts

function gateway.profile()
  local profile = require "jit.profile"
  if counts then
    profile.stop()
    for stack, count in pairs(counts) do ngx.say(stack, " ", count) end
    return
  end
  counts = {}
  profile.start("fi1", function(thread, samples)
    local stack = ""
    for level = 0, math.huge do
      local frame = debug.getinfo(thread, level, "S")
      if not frame then break end
      stack = frame.source .. ":" .. frame.linedefined .. ";" .. stack
    end
    counts[stack] = (counts[stack] or 0) + samples
  end)
end

return gateway
