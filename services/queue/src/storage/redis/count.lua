local ready = redis.call('ZCOUNT', order[0], '-inf', score(now))
local delayed = redis.call('ZCARD', order[0]) - ready
return {delayed, ready, redis.call('ZCARD', order[1]), redis.call('ZCARD', order[2]), redis.call('EXISTS', paused)}
