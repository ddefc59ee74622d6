-- Schedules, each under the id `TOPIC NAME`, and the outbox in which their ticks wait.
--
-- A tick's shard is in another slot, so it cannot be published with the save. It is put in the
-- outbox instead, under its shard and a rising number by which that shard takes it only once.

local catalog = require('catalog')

local FIRST_TICK = 11

local calls = {}

-- Gives 1, 0 if `expected` is not the revision, -1 without the topic, -2 if there are too many, or
-- -3 for ticks during a move. After these arguments come each tick's shard, as one byte, and
-- its content.
function calls.save(topic, id, expected, next_at, valid_from, state, most_schedules, look_again_at)
  if not redis.call('ZSCORE', catalog.topic_names, topic) then return -1 end
  local is_moving = redis.call('HEXISTS', catalog.meta, catalog.moving_field(topic)) == 1
  if is_moving and ARGV[FIRST_TICK] then return -3 end
  local stored = redis.call('HGET', catalog.schedules, id)
  if (stored and struct.unpack('>I7', stored) or 0) ~= tonumber(expected) then return 0 end
  if not stored and redis.call('HLEN', catalog.schedules) >= tonumber(most_schedules) then
    return -2
  end

  local number = catalog.reserve(1 + (#ARGV - FIRST_TICK + 1) / 2)
  redis.call('HSET', catalog.schedules, id, struct.pack('>I7', number) .. state)
  redis.call('ZADD', catalog.schedule_names, 0, id)
  redis.call('ZADD', catalog.schedule_validity, valid_from, id)
  if next_at == '' then
    redis.call('ZREM', catalog.schedule_times, id)
  else
    redis.call('ZADD', catalog.schedule_times, next_at, id)
    catalog.wake('s ' .. next_at)
  end
  for index = FIRST_TICK, #ARGV, 2 do
    number = number + 1
    local entry = ARGV[index] .. struct.pack('>I7', number)
    redis.call('ZADD', catalog.outbox, 0, entry)
    redis.call('HSET', catalog.ticks, entry, ARGV[index + 1])
  end
  -- Other nodes empty the outbox if this one dies.
  if ARGV[FIRST_TICK] then catalog.wake('u ' .. look_again_at) end
  return 1
end

-- These two give nothing without the topic.

function calls.get(topic, id)
  return redis.call('ZSCORE', catalog.topic_names, topic)
    and { redis.call('HGET', catalog.schedules, id) }
end

function calls.list(topic, after, limit, room)
  return redis.call('ZSCORE', catalog.topic_names, topic)
    and catalog.page(catalog.schedules, catalog.schedule_names, topic .. ' ', after, limit, room)
end

-- Gives the revision that was stored, or 0, and whether the topic exists. The schedule is deleted
-- unless another revision is `expected`.
function calls.delete(topic, id, expected)
  local stored = redis.call('HGET', catalog.schedules, id)
  local revision = stored and struct.unpack('>I7', stored) or 0
  if expected == '' or revision == tonumber(expected) then catalog.remove_schedule(id) end
  return { revision, redis.call('ZSCORE', catalog.topic_names, topic) and true }
end

-- Gives the schedules that need the engine, and the earliest next tick.
function calls.due(now, limit)
  local ids = redis.call('ZRANGEBYSCORE', catalog.schedule_times, '-inf', now, 'LIMIT', 0, limit)
  local is_listed = {}
  for _, id in ipairs(ids) do is_listed[id] = true end
  local invalid =
    redis.call('ZRANGEBYSCORE', catalog.schedule_validity, '(' .. now, '+inf', 'LIMIT', 0, limit)
  for _, id in ipairs(invalid) do
    if not is_listed[id] and #ids < tonumber(limit) then table.insert(ids, id) end
  end
  local items = catalog.fetch(catalog.schedules, ids, catalog.remove_schedule)
  local earliest = redis.call('ZRANGE', catalog.schedule_times, 0, 0, 'WITHSCORES')[2]
  return { items, tonumber(earliest) or false }
end

function calls.read_outbox(shard, limit)
  return catalog.page(catalog.ticks, catalog.outbox, shard, '', limit)
end

function calls.clear_outbox()
  redis.call('ZREM', catalog.outbox, unpack(ARGV, 3))
  redis.call('HDEL', catalog.ticks, unpack(ARGV, 3))
end

return catalog.serve(calls)
