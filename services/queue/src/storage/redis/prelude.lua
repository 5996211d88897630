-- Comes before every script of a bucket. A record is a stored format: state, at, token, attempt, ttr, the
-- body's length, the reason after its length, and then the header.
local records, bodies, paused = KEYS[1], KEYS[2], KEYS[3]
local order = {[0] = KEYS[4], KEYS[5], KEYS[6]}
local FIXED, FIXED_BYTES = '>BddI4dI4', 33
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local function call_with(command, key, arguments)
  return #arguments > 0 and redis.call(command, key, unpack(arguments)) or {}
end

local function append(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

-- Redis would print a number as a double, which takes several times as long.
local function score(time)
  return string.format('%d', time)
end

local function first_time(state)
  return tonumber(redis.call('ZRANGE', order[state], 0, 0, 'WITHSCORES')[2]) or false
end

