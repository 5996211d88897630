-- ARGV: the state, the time and the id to start after, and the limit. Gives ids, each before its time.
local key, time, id = order[tonumber(ARGV[1])], ARGV[2], ARGV[3]

-- Lua's own comparison follows the locale, and a sorted set's does not.
local function is_after(text, other)
  for i = 1, #text do
    if text:byte(i) ~= other:byte(i) then
      return text:byte(i) > (other:byte(i) or -1)
    end
  end
  return false
end

-- Any number of jobs can share a time, so the start among them is found by halving.
local low, high = redis.call('ZCOUNT', key, '-inf', '(' .. time), redis.call('ZCOUNT', key, '-inf', time)
while low < high do
  local middle = math.floor((low + high) / 2)
  if is_after(redis.call('ZRANGE', key, middle, middle)[1], id) then
    high = middle
  else
    low = middle + 1
  end
end
local stop = math.min(low + ARGV[4], redis.call('ZCOUNT', key, '-inf', score(now)))
return stop > low and redis.call('ZRANGE', key, low, stop - 1, 'WITHSCORES') or {}
