-- For `wrk -t1 ... -- RATE`: sends RATE requests a second, however slowly they are answered.
--
-- Left to itself, wrk sends on a connection as soon as that has its answer, so the server sets the
-- pace. Here each free connection takes the next place in one timetable and waits for it. That
-- keeps the rate for as long as there are more connections than requests inside the server.

local ffi = require("ffi")
ffi.cdef [[
  struct timespec { long seconds, nanoseconds; };
  int clock_gettime(int clock, struct timespec *time);
]]
local MONOTONIC, time = 1, ffi.new("struct timespec")

local function now_ms()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanoseconds) / 1e6
end

local gap_ms, next_ms, text, sender

function setup(thread)
  sender = thread
end

function init(args)
  gap_ms = 1000 / tonumber(args[1])
  text = wrk.format("POST", nil, nil, string.rep("x", 1000))
  -- Globals, which `done` can read from its own interpreter.
  sent, answered, refused, expired, other = 0, 0, 0, 0, 0
end

function delay()
  local now = now_ms()
  next_ms = (next_ms or now) + gap_ms
  return math.max(0, math.floor(next_ms - now))
end

function request()
  sent = sent + 1
  return text
end

function response(status)
  if status == 200 then
    answered = answered + 1
  elseif status == 503 then
    refused = refused + 1
  elseif status == 408 then
    expired = expired + 1
  else
    other = other + 1
  end
end

-- One line of JSON, after wrk's own report.
function done(summary)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + sender:get("other")
  print(string.format(
    '{"seconds": %f, "sent": %d, "answered": %d, "refused": %d, "expired": %d, "broken": %d}',
    summary.duration / 1e6, sender:get("sent"), sender:get("answered"), sender:get("refused"),
    sender:get("expired"), broken))
end
