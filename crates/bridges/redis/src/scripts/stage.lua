-- Moves elements from the head of a list to the bridge's stream, once that is empty.
-- KEYS: the stream, the list, and for a Redisson queue its set of due times.
-- ARGV: how many at most, and the bytes after which it stops.
local stream, list, due_times = KEYS[1], KEYS[2], KEYS[3]
local bytes_left = tonumber(ARGV[2])

if redis.call('XLEN', stream) > 0 then
  return
end
for _ = 1, ARGV[1] do
  local element = redis.call('LINDEX', list, 0)
  if not element or bytes_left <= 0 then
    return
  end
  -- A script that fails is not undone, so each element is added before it is removed.
  if due_times then
    local due = redis.call('ZSCORE', due_times, element) or ''
    redis.call('XADD', stream, '*', 'entry', element, 'due', due)
    redis.call('ZREM', due_times, element)
  else
    redis.call('XADD', stream, '*', 'body', element)
  end
  redis.call('LPOP', list)
  bytes_left = bytes_left - #element
end
