-- ARGV: the most jobs, the most bytes, and the token.
if redis.call('EXISTS', paused) == 1 then
  return {now, false, first_time(1), {}, {}, {}}
end
local due = redis.call('ZRANGEBYSCORE', order[0], '-inf', score(now), 'LIMIT', 0, ARGV[1])
local room, token = tonumber(ARGV[2]), tonumber(ARGV[3])
local ids, taken, new_records, reserved = {}, {}, {}, {}
for n, record in ipairs(call_with('HMGET', records, due)) do
  if room <= 0 then
    break
  end
  local _, _, _, attempt, ttr, body_bytes, reason_bytes = struct.unpack(FIXED .. 'I2', record)
  room = room - 2 * #due[n] - body_bytes - reason_bytes
  ids[n], taken[n] = due[n], record
  local held = struct.pack(FIXED, 1, now + ttr, token, attempt + 1, ttr, body_bytes)
  append(new_records, due[n], held .. record:sub(FIXED_BYTES + 1))
  append(reserved, score(now + ttr), due[n])
end
if #ids > 0 then
  -- Once a script has removed something, even a full Redis lets it finish.
  redis.call('ZREMRANGEBYRANK', order[0], 0, #ids - 1)
  call_with('HSET', records, new_records)
  call_with('ZADD', order[1], reserved)
end
return {now, first_time(0), first_time(1), ids, taken, call_with('HMGET', bodies, ids)}
