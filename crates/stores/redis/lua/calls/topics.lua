-- The store's identity and clock, and the definitions of topics.
--
-- A definition is stored after its version and that of the last deletion. A topic is unsettled
-- until every shard follows its version; a deleted one is kept, with no definition, until then.

local catalog = require('catalog')

local VERSIONS = '>I7I7'
local SCHEDULES_PER_CALL = 500

local calls = {}

local function store(name, version, cleared, definition, look_again_at)
  local stored = struct.pack(VERSIONS, version, cleared) .. definition
  redis.call('HSET', catalog.topics, name, stored)
  redis.call('SADD', catalog.unsettled, name)
  -- Other nodes finish the work if this one dies.
  catalog.wake('u ' .. look_again_at)
  return stored
end

local function versions(name)
  local stored = redis.call('HGET', catalog.topics, name)
  if not stored then return 0, 0 end
  return struct.unpack(VERSIONS, stored)
end

local function exists(name)
  return redis.call('ZSCORE', catalog.topic_names, name)
end

-- Creates the store with these terms if there is none. Gives its terms and the time.
function calls.greet(format, shards, test_clock)
  if redis.call('HEXISTS', catalog.meta, 'format') == 0 then
    redis.call('HSET', catalog.meta, 'format', format, 'shards', shards, 'test_clock', test_clock,
      'offset_micros', 0)
  end
  local terms = redis.call('HMGET', catalog.meta, 'format', 'shards', 'test_clock', 'offset_micros')
  return { terms, redis.call('TIME') }
end

function calls.move_clock(step_micros)
  redis.call('HINCRBY', catalog.meta, 'offset_micros', step_micros)
  catalog.wake('*')
  return redis.call('HGET', catalog.meta, 'offset_micros')
end

function calls.get(name)
  return redis.call('HGET', catalog.topics, name)
end

function calls.list(after, limit)
  return catalog.page(catalog.topics, catalog.topic_names, '', after, limit)
end

-- Gives what it has stored, 0 if the version is not `expected`, or -1 if there are too many topics.
function calls.put(name, expected, definition, most_topics, look_again_at)
  local version, cleared = versions(name)
  if version ~= tonumber(expected) then return 0 end
  if not exists(name) then
    if redis.call('ZCARD', catalog.topic_names) >= tonumber(most_topics) then return -1 end
    redis.call('ZADD', catalog.topic_names, 0, name)
  end
  return store(name, catalog.reserve(1), cleared, definition, look_again_at)
end

-- Gives what it has stored, 0 if it takes another call, or -1 if there is no such topic.
function calls.delete(name, look_again_at)
  if not exists(name) then return -1 end
  local schedules = redis.call('ZRANGEBYLEX', catalog.schedule_names, '(' .. name .. ' ',
    '(' .. name .. ' \255', 'LIMIT', 0, SCHEDULES_PER_CALL)
  for _, id in ipairs(schedules) do catalog.remove_schedule(id) end
  if #schedules == SCHEDULES_PER_CALL then return 0 end
  redis.call('ZREM', catalog.topic_names, name)
  local version = catalog.reserve(1)
  return store(name, version, version, '', look_again_at)
end

-- `news` tells the nodes whose settings have changed.
function calls.settle(name, version, news)
  if versions(name) == tonumber(version) then
    redis.call('SREM', catalog.unsettled, name)
    if not exists(name) then redis.call('HDEL', catalog.topics, name) end
  end
  if news ~= '' then catalog.wake(news) end
end

-- Gives some unsettled topics, and whether any tick waits in the outbox.
function calls.leftovers(limit)
  local names = redis.call('SRANDMEMBER', catalog.unsettled, limit)
  return { catalog.fetch(catalog.topics, names), redis.call('EXISTS', catalog.outbox) }
end

return catalog.serve(calls)
