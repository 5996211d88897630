-- ARGV: for each edit its id, and its eight numbers. A new reason follows them, after its length.
local ids = {}
for i = 1, #ARGV, 2 do
  ids[#ids + 1] = ARGV[i]
end
local removed, new_records, results = {}, {}, {}
local leaving, entering = {[0] = {}, {}, {}}, {[0] = {}, {}, {}}
for n, record in ipairs(call_with('HMGET', records, ids)) do
  results[n] = false
  if record then
    local id, edit = ids[n], ARGV[2 * n]
    local state, at, token, attempt, ttr, body_bytes, reason_bytes = struct.unpack(FIXED .. 'I2', record)
    local states, wanted_token, side, to, time, nows, ttrs, forgiven, rest = struct.unpack('>dddddddd', edit)
    if bit.band(states, bit.lshift(1, state)) ~= 0 and (wanted_token == 0 or wanted_token == token)
        and (side == 0 or (side > 0) == (at > now)) then
      append(leaving[state], id)
      results[n] = time + nows * now + ttrs * ttr
      if to < 0 then
        append(removed, id)
      else
        local reason = edit:sub(rest)
        local tail = reason .. record:sub(FIXED_BYTES + 1 + (reason == '' and 0 or 2 + reason_bytes))
        local fixed = struct.pack(FIXED, to, results[n], token, math.max(0, attempt - forgiven), ttr, body_bytes)
        append(new_records, id, fixed .. tail)
        append(entering[to], score(results[n]), id)
      end
    end
  end
end
-- Once a script has removed something, even a full Redis lets it finish.
for state = 0, 2 do
  call_with('ZREM', order[state], leaving[state])
end
call_with('HDEL', records, removed)
call_with('HDEL', bodies, removed)
call_with('HSET', records, new_records)
for state = 0, 2 do
  call_with('ZADD', order[state], entering[state])
end
return results
