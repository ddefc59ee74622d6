-- Hashes and sorted sets whose writes are gathered, so that a batch costs few commands.

local buffer = {}

-- `unpack` has room for about 8,000 values. An even number keeps pairs together.
local WORDS_PER_COMMAND = 2000

local opened = {}

local function send(command, key, words)
  for first = 1, #words, WORDS_PER_COMMAND do
    redis.call(command, key, unpack(words, first, math.min(first + WORDS_PER_COMMAND - 1, #words)))
  end
end

-- `false` removes.
local function set(self, name, value)
  if self.pending[name] == nil then
    local count = self.count + 1
    self.count, self.names[count] = count, name
  end
  self.pending[name] = value
end

local function flush(self)
  if self.count == 0 then return end
  local names, pending, put, removed, length = self.names, self.pending, {}, {}, 0
  local name_at, value_at = self.name_at, 3 - self.name_at
  for index = 1, self.count do
    local name = names[index]
    local value = pending[name]
    if value then
      put[length + name_at], put[length + value_at] = name, value
      length = length + 2
    else
      removed[#removed + 1] = name
    end
  end
  send(self.put, self.key, put)
  send(self.remove, self.key, removed)
  self.names, self.pending, self.count, buffer.has_written = {}, {}, 0, true
end

local function open(self)
  self.names, self.pending, self.count, self.set = {}, {}, 0, set
  opened[#opened + 1] = self
  return self
end

local function get(self, field)
  local value = self.pending[field]
  if value == nil then value = self.stored[field] end
  if value == nil then
    value = redis.call('HGET', self.key, field)
    self.stored[field] = value
  end
  return value
end

local function prefetch(self, fields)
  local stored = self.stored
  for first = 1, #fields, WORDS_PER_COMMAND do
    local last = math.min(first + WORDS_PER_COMMAND - 1, #fields)
    local values = redis.call('HMGET', self.key, unpack(fields, first, last))
    for index = first, last do
      stored[fields[index]] = values[index - first + 1]
    end
  end
end

-- Ranges include `from` and exclude `to`.
local function range(self, from, to, limit)
  flush(self)
  return redis.call('ZRANGEBYLEX', self.key, '[' .. from, '(' .. to, 'LIMIT', 0, limit)
end

local function size(self, from, to)
  flush(self)
  return redis.call('ZLEXCOUNT', self.key, '[' .. from, '(' .. to)
end

local function add(self, member)
  set(self, member, '0')
end

local function up_to(self, time, limit)
  flush(self)
  return redis.call('ZRANGEBYSCORE', self.key, '-inf', time, 'LIMIT', 0, limit)
end

local function earliest(self)
  flush(self)
  return tonumber(redis.call('ZRANGE', self.key, 0, 0, 'WITHSCORES')[2])
end

function buffer.hash(key)
  return open({
    key = key, put = 'HSET', remove = 'HDEL', name_at = 1,
    stored = {}, get = get, prefetch = prefetch,
  })
end

-- A set in the order of its members' bytes.
function buffer.sorted(key)
  return open({
    key = key, put = 'ZADD', remove = 'ZREM', name_at = 2,
    add = add, range = range, size = size,
  })
end

-- A set whose members each have a time.
function buffer.timed(key)
  return open({
    key = key, put = 'ZADD', remove = 'ZREM', name_at = 2,
    up_to = up_to, earliest = earliest,
  })
end

-- Ends the script's work: hashes must not be read afterwards.
function buffer.flush_all()
  for _, each in ipairs(opened) do flush(each) end
end

return buffer
