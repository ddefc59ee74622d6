//! The queue's Lua. A message's business key is its member in all three Redis keys, so cancelling
//! needs no second index. Each script calls a fixed number of variadic commands per batch.

/// `KEYS` for every script: due times, bodies, lease ends.
pub fn keys(topic: &str) -> [String; 3] {
    ["due", "bodies", "leases"].map(|part| format!("{{{topic}}}:{part}"))
}

/// `ARGV`: pairs of due time and key, then as many pairs of key and body.
pub const PUBLISH: &str = "
local half = #ARGV / 2
redis.call('HSET', KEYS[2], unpack(ARGV, half + 1))
return redis.call('ZADD', KEYS[1], unpack(ARGV, 1, half))
";

/// One order of `checkout`. A fourth key is its dedup id.
/// `ARGV`: how long that is remembered, the due time, the key and the value.
pub const SEND: &str = "
if not redis.call('SET', KEYS[4], '1', 'NX', 'PX', ARGV[1]) then return 0 end
redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])
return redis.call('ZADD', KEYS[1], ARGV[2], ARGV[3])
";

/// `ARGV`: keys. A message that is leased keeps its body.
pub const CANCEL: &str = "
local removed = redis.call('ZREM', KEYS[1], unpack(ARGV))
if removed == #ARGV then
  redis.call('HDEL', KEYS[2], unpack(ARGV))
elseif removed > 0 then
  for i, lease in ipairs(redis.call('ZMSCORE', KEYS[3], unpack(ARGV))) do
    if not lease then redis.call('HDEL', KEYS[2], ARGV[i]) end
  end
end
return removed
";

/// `ARGV`: the most to take, and the lease in milliseconds. Ended leases go first.
/// Returns keys and bodies, or else the next due time, or else -1; then it has written nothing.
pub const RECEIVE: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local keys = redis.call('ZRANGEBYSCORE', KEYS[3], '-inf', now, 'LIMIT', 0, ARGV[1])
if #keys == 0 then
  keys = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[1])
  if #keys == 0 then
    return tonumber(redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]) or -1
  end
  redis.call('ZREMRANGEBYRANK', KEYS[1], 0, #keys - 1)
end
local ends, leases = string.format('%d', now + ARGV[2]), {}
for i = 1, #keys do
  leases[2 * i - 1] = ends
  leases[2 * i] = keys[i]
end
redis.call('ZADD', KEYS[3], unpack(leases))
return {keys, redis.call('HMGET', KEYS[2], unpack(keys))}
";

/// `ARGV`: keys.
pub const ACK: &str = "
redis.call('HDEL', KEYS[2], unpack(ARGV))
return redis.call('ZREM', KEYS[3], unpack(ARGV))
";
