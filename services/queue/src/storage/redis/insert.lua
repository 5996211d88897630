-- ARGV: whether to replace; then for each job its id, its body, and its time's two terms before its record.
local replace, ids = ARGV[1] == '1', {}
for i = 2, #ARGV, 3 do
  ids[#ids + 1] = ARGV[i]
end
local old = call_with('HMGET', records, ids)
local new_records, new_bodies, waiting, leaving, results = {}, {}, {}, {[0] = {}, {}, {}}, {now}
for n, id in ipairs(ids) do
  results[n + 1] = old[n] and 1 or 0
  if old[n] and not replace then
    -- Written again, so that WAIT covers a job whose first push was never acknowledged.
    append(new_records, id, old[n])
  else
    local time, nows, ttr, rest = struct.unpack('>dBd', ARGV[3 * n + 1])
    local due, body = time + nows * now, ARGV[3 * n]
    append(new_records, id, struct.pack(FIXED, 0, due, 0, 0, ttr, #body) .. ARGV[3 * n + 1]:sub(rest))
    append(new_bodies, id, body)
    append(waiting, score(due), id)
    if old[n] then
      append(leaving[old[n]:byte()], id)
    end
  end
end
-- A full Redis refuses a script's first write if that adds data, and then none of it has happened.
call_with('HSET', records, new_records)
call_with('HSET', bodies, new_bodies)
call_with('ZREM', order[1], leaving[1])
call_with('ZREM', order[2], leaving[2])
call_with('ZADD', order[0], waiting)
return results
