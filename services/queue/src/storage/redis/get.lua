-- ARGV: whether to give the bodies, and then the ids.
local ids = {unpack(ARGV, 2)}
return {now, call_with('HMGET', records, ids), ARGV[1] == '1' and call_with('HMGET', bodies, ids) or {}}
