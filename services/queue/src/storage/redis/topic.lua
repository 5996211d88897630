-- KEYS: the topics. ARGV: a name, the buckets to make it with or 0, and the most topics.
local buckets = redis.call('HGET', KEYS[1], ARGV[1])
if ARGV[2] ~= '0' and (buckets or redis.call('HLEN', KEYS[1]) < tonumber(ARGV[3])) then
  buckets = buckets or ARGV[2]
  -- Also if it is there, so that WAIT covers it: a topic made twice could get other buckets.
  redis.call('HSET', KEYS[1], ARGV[1], buckets)
end
return buckets
