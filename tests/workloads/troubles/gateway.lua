-- nginx's handler. TROUBLE in the environment says what is wrong with it.
local gateway = {}
local rounds = os.getenv("TROUBLE") == "throttled" and 20000 or 100

local function stretch_key(key)
  for _ = 1, rounds do key = ngx.sha1_bin(key) end
  return key
end

function gateway.serve()
  ngx.say(ngx.encode_base64(stretch_key(ngx.var.request_id)))
end

return gateway
