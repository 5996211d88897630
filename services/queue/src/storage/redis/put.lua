-- ARGV: for each job its id, its body and its record.
local ids = {}
for i = 1, #ARGV, 3 do
  ids[#ids + 1] = ARGV[i]
end
local new_records, new_bodies, entering = {}, {}, {[0] = {}, {}, {}}
for n, old in ipairs(call_with('HMGET', records, ids)) do
  if not old then
    local state, at = struct.unpack(FIXED, ARGV[3 * n])
    append(new_records, ids[n], ARGV[3 * n])
    append(new_bodies, ids[n], ARGV[3 * n - 1])
    append(entering[state], score(at), ids[n])
  end
end
call_with('HSET', records, new_records)
call_with('HSET', bodies, new_bodies)
for state = 0, 2 do
  call_with('ZADD', order[state], entering[state])
end
