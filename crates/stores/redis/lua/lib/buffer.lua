-- Hashes and sorted sets whose writes are gathered, so that a batch costs few commands.

local buffer = { has_written = false }

-- `unpack` has room for about 8,000 values. An even number keeps pairs together.
local WORDS_PER_COMMAND = 2000

local changed = {}
local Buffer = {}
Buffer.__index = Buffer

local function send(command, key, words)
  for first = 1, #words, WORDS_PER_COMMAND do
    redis.call(command, key, unpack(words, first, math.min(first + WORDS_PER_COMMAND - 1, #words)))
    buffer.has_written = true
  end
end

function buffer.hash(key)
  return setmetatable({ key = key, is_hash = true, pending = false, stored = {} }, Buffer)
end

-- Its members are either all in the order of their bytes, or each have a time.
function buffer.sorted(key)
  return setmetatable({ key = key, is_hash = false, pending = false }, Buffer)
end

-- Ends the script's work: hashes must not be read afterwards.
function buffer.flush_all()
  for _, each in ipairs(changed) do each:flush() end
end

-- The values that are yet to be written, by name. `false` removes.
function Buffer:changes()
  if not self.pending then self.pending, changed[#changed + 1] = {}, self end
  return self.pending
end

function Buffer:set(name, value)
  (self.pending or self:changes())[name] = value
end

-- Writes at once, which is quicker for many new entries. `words` are as the command takes them.
function Buffer:put_all(words)
  send(self.is_hash and 'HSET' or 'ZADD', self.key, words)
end

function Buffer:flush()
  if not self.pending then return end
  local put, removed, length = {}, {}, 0
  local name_at = self.is_hash and 1 or 2
  for name, value in pairs(self.pending) do
    if value then
      put[length + 1], put[length + 2] = value, value
      put[length + name_at], length = name, length + 2
    else
      removed[#removed + 1] = name
    end
  end
  self:put_all(put)
  send(self.is_hash and 'HDEL' or 'ZREM', self.key, removed)
  self.pending = false
end

-- For hashes.

function Buffer:get(field)
  local value
  if self.pending then value = self.pending[field] end
  if value == nil then value = self.stored[field] end
  if value == nil then
    value = redis.call('HGET', self.key, field)
    self.stored[field] = value
  end
  return value
end

-- Gives the values as they are in Redis, without what is pending.
function Buffer:fetch(fields)
  return #fields > 0 and redis.call('HMGET', self.key, unpack(fields)) or {}
end

function Buffer:prefetch(fields)
  local stored, values = self.stored, self:fetch(fields)
  for index = 1, #fields do stored[fields[index]] = values[index] end
end

-- For sets in the order of their bytes. Ranges include `from` and exclude `to`.

function Buffer:add(member)
  self:set(member, '0')
end

function Buffer:range(from, to, limit)
  self:flush()
  return redis.call('ZRANGEBYLEX', self.key, '[' .. from, '(' .. to, 'LIMIT', '0', limit)
end

function Buffer:size(from, to)
  self:flush()
  return redis.call('ZLEXCOUNT', self.key, '[' .. from, '(' .. to)
end

-- For sets with times.

function Buffer:up_to(time, limit)
  self:flush()
  return redis.call('ZRANGEBYSCORE', self.key, '-inf', time, 'LIMIT', '0', limit)
end

-- Gives the members after `member` at `time`, which need not be there, and their times.
function Buffer:after(time, member, limit)
  local precedes = require('position').precedes
  local low = redis.call('ZCOUNT', self.key, '-inf', '(' .. time)
  local high = redis.call('ZCOUNT', self.key, '-inf', time)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local found = redis.call('ZRANGE', self.key, middle, middle)[1]
    if precedes(member, found) then high = middle else low = middle + 1 end
  end
  local words = redis.call('ZRANGE', self.key, low, low + limit - 1, 'WITHSCORES')
  local members, times = {}, {}
  for index = 1, #words / 2 do
    members[index], times[index] = words[2 * index - 1], tonumber(words[2 * index])
  end
  return members, times
end

function Buffer:earliest()
  self:flush()
  return tonumber(redis.call('ZRANGE', self.key, '0', '0', 'WITHSCORES')[2])
end

return buffer
