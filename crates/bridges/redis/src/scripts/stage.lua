-- Moves elements from the head of a list to the bridge's stream, once that is empty.
-- KEYS: the stream, the list, and for a Redisson queue its set of due times. ARGV: how many.
-- Returns the length of the stream.
local stream, list, due_times = KEYS[1], KEYS[2], KEYS[3]

if redis.call('XLEN', stream) == 0 then
  for _, element in ipairs(redis.call('LRANGE', list, 0, ARGV[1] - 1)) do
    -- A script that fails is not undone, so each element is added before it is removed.
    if due_times then
      local due = redis.call('ZSCORE', due_times, element) or ''
      redis.call('XADD', stream, '*', 'entry', element, 'due', due)
      redis.call('ZREM', due_times, element)
    else
      redis.call('XADD', stream, '*', 'body', element)
    end
    redis.call('LPOP', list)
  end
end
return redis.call('XLEN', stream)
