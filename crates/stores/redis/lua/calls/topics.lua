-- The store's identity and clock, and the definitions of topics.
--
-- A definition is stored after its version and that of the last deletion. A topic is unsettled
-- until every shard follows its version; a deleted one is kept, with no definition, until then.

local catalog = require('catalog')

local VERSIONS = '>I7I7'
local NAMES_PER_CALL = 500
local FIRST_DELETED_GROUP = 9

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

-- The first members of a set whose names begin with a topic's.
local function some_of(set, topic)
  return redis.call('ZRANGEBYLEX', set, '(' .. topic .. ' ', '(' .. topic .. ' \255', 'LIMIT', 0,
    NAMES_PER_CALL)
end

-- Creates the store with these properties if there is none. Gives its properties and the time.
function calls.open(format, shards, test_clock)
  if redis.call('HEXISTS', catalog.meta, 'format') == 0 then
    redis.call('HSET', catalog.meta, 'format', format, 'shards', shards, 'test_clock', test_clock,
      'offset_micros', 0)
  end
  local found = redis.call('HMGET', catalog.meta, 'format', 'shards', 'test_clock', 'offset_micros')
  return { found, redis.call('TIME') }
end

-- Shards and definitions take the new format as they are written.
function calls.upgrade(format)
  local stored = tonumber(redis.call('HGET', catalog.meta, 'format'))
  if stored and stored < tonumber(format) then
    redis.call('HSET', catalog.meta, 'format', format)
  end
end

function calls.move_clock(step_micros)
  redis.call('HINCRBY', catalog.meta, 'offset_micros', step_micros)
  catalog.wake('*')
  return { redis.call('HGET', catalog.meta, 'offset_micros'), redis.call('TIME') }
end

-- Gives the entry, whether it is unsettled, and whether a group of this name was ever deleted.
function calls.get(name, group)
  return {
    redis.call('HGET', catalog.topics, name),
    redis.call('SISMEMBER', catalog.unsettled, name),
    redis.call('ZSCORE', catalog.deleted_groups, name .. ' ' .. group) and true,
  }
end

function calls.list(after, limit, room)
  return catalog.page(catalog.topics, catalog.topic_names, '', after, limit, room)
end

function calls.deleted_groups(topic, after, limit)
  local start = topic .. ' '
  local names = redis.call('ZRANGEBYLEX', catalog.deleted_groups, '(' .. start .. after,
    '(' .. start .. '\255', 'LIMIT', 0, limit)
  for index, name in ipairs(names) do names[index] = name:sub(#start + 1) end
  return names
end

-- Gives what it has stored, 0 if the version is not `expected`, or -1 if there are too many topics.
-- After these arguments come the groups that it deletes.
function calls.put(name, expected, definition, most_topics, is_moving, look_again_at)
  local version, cleared = versions(name)
  if version ~= tonumber(expected) then return 0 end
  if not exists(name) then
    if redis.call('ZCARD', catalog.topic_names) >= tonumber(most_topics) then return -1 end
    redis.call('ZADD', catalog.topic_names, 0, name)
  end
  for index = FIRST_DELETED_GROUP, #ARGV do
    redis.call('ZADD', catalog.deleted_groups, 0, name .. ' ' .. ARGV[index])
  end
  redis.call('HDEL', catalog.meta, catalog.moving_field(name))
  if is_moving == '1' then redis.call('HSET', catalog.meta, catalog.moving_field(name), '') end
  return store(name, catalog.reserve(1), cleared, definition, look_again_at)
end

-- Gives what it has stored, or 0 if the version is not `expected` or it takes another call.
function calls.delete(name, expected, look_again_at)
  if versions(name) ~= tonumber(expected) then return 0 end
  local schedules = some_of(catalog.schedule_names, name)
  for _, id in ipairs(schedules) do catalog.remove_schedule(id) end
  if #schedules == NAMES_PER_CALL then return 0 end
  local groups = some_of(catalog.deleted_groups, name)
  if groups[1] then redis.call('ZREM', catalog.deleted_groups, unpack(groups)) end
  if #groups == NAMES_PER_CALL then return 0 end
  redis.call('ZREM', catalog.topic_names, name)
  redis.call('HDEL', catalog.meta, catalog.moving_field(name))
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
  local function forget(name) redis.call('SREM', catalog.unsettled, name) end
  return { catalog.fetch(catalog.topics, names, forget), redis.call('EXISTS', catalog.outbox) }
end

return catalog.serve(calls)
