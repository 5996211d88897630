-- Grants calls and time from several quotas: from all of them, or from none.
-- KEYS: for each quota, the key's window and the count of the quota's new windows.
-- ARGV: the most windows a quota may start, then eight numbers for each quota. A limit of -1 is none.
-- Reply, for each quota: window (0 if there is no room), granted and left of calls, the same of
-- microseconds, milliseconds to the end, and whether it is used up.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local quotas, is_short = {}, false

for index = 1, #KEYS / 2 do
  local function arg(offset) return tonumber(ARGV[1 + (index - 1) * 8 + offset]) end
  local stored = redis.call('HMGET', KEYS[2 * index - 1], 'ends', 'calls', 'busy')
  local q = { per = arg(1), limit = arg(2), max_busy = arg(3), calls = arg(4), busy = arg(5), has_debt = arg(6) + arg(7) > 0 }
  q.is_new = not stored[1] or tonumber(stored[1]) <= now
  q.ends = q.is_new and now + q.per or tonumber(stored[1])
  q.used_calls = (q.is_new and 0 or tonumber(stored[2])) + arg(6)
  q.used_busy = (q.is_new and 0 or tonumber(stored[3])) + arg(7)
  q.has_room = not q.is_new or tonumber(redis.call('GET', KEYS[2 * index]) or 0) < tonumber(ARGV[1])
  q.is_spent = q.calls > 0 and q.limit >= 0 and q.used_calls >= q.limit
    or arg(8) == 1 and q.max_busy >= 0 and q.used_busy >= q.max_busy
  is_short = is_short or q.is_spent
  quotas[index] = q
end

local reply = {}
for index, q in ipairs(quotas) do
  local function grant(wanted, most, used)
    local left = most >= 0 and math.max(most - used, 0) or wanted
    local granted = (is_short or not q.has_room) and 0 or math.min(wanted, left)
    return granted, left - granted
  end
  local calls, calls_left = grant(q.calls, q.limit, q.used_calls)
  local busy, busy_left = grant(q.busy, q.max_busy, q.used_busy)
  if q.has_room and (calls + busy > 0 or q.has_debt) then
    redis.call('HSET', KEYS[2 * index - 1], 'ends', q.ends, 'calls', q.used_calls + calls, 'busy', q.used_busy + busy)
    if q.is_new then
      redis.call('PEXPIRE', KEYS[2 * index - 1], q.per)
      if redis.call('INCR', KEYS[2 * index]) == 1 then redis.call('PEXPIRE', KEYS[2 * index], q.per) end
    end
  end
  reply[index] = { q.has_room and q.ends or 0, calls, calls_left, busy, busy_left, q.ends - now, q.is_spent and 1 or 0 }
end
return reply
