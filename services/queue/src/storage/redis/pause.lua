-- ARGV: whether the bucket is to be paused.
return ARGV[1] == '1' and redis.call('SET', paused, 1) or redis.call('DEL', paused)
