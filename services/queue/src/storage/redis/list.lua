-- ARGV: a cursor, and about how many jobs to give. Gives the next cursor, the ids, and the bodies' sizes.
local cursor, found = unpack(redis.call('HSCAN', records, ARGV[1], 'COUNT', ARGV[2]))
local ids, sizes = {}, {}
for i = 1, #found, 2 do
  local _, _, _, _, _, body_bytes = struct.unpack(FIXED, found[i + 1])
  ids[#ids + 1], sizes[#sizes + 1] = found[i], body_bytes
end
return {cursor, ids, sizes}
