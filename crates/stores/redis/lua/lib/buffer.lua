-- Hashes and sorted sets whose writes are gathered, so that a batch costs few commands.

local buffer = { has_written = false }

-- `unpack` has room for about 8,000 values. An even number keeps pairs together.
local WORDS_PER_COMMAND = 2000

local NOTHING = {}

local changed = {}
local Buffer = {}
Buffer.__index = Buffer

local function send(command, key, words)
  local count = 0
  for first = 1, #words, WORDS_PER_COMMAND do
    local last = math.min(first + WORDS_PER_COMMAND - 1, #words)
    count, buffer.has_written = count + redis.call(command, key, unpack(words, first, last)), true
  end
  return count
end

-- An empty list with room for so many values. Growing a list costs more than filling it.
function buffer.list(room)
  return { unpack(NOTHING, 1, room) }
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

-- This and the next write at once, which is quicker for many entries. None of them may be pending.
-- `values` is a list, or one value for all. Gives how many are new.
function Buffer:put_all(names, values)
  local words, name_at = buffer.list(2 * #names), self.is_hash and -1 or 0
  local value_at, common = -1 - name_at, type(values) == 'string' and values
  for index = 1, #names do
    words[2 * index + name_at], words[2 * index + value_at] = names[index], common or values[index]
  end
  return send(self.is_hash and 'HSET' or 'ZADD', self.key, words)
end

function Buffer:remove_all(names)
  send(self.is_hash and 'HDEL' or 'ZREM', self.key, names)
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
  send(self.is_hash and 'HSET' or 'ZADD', self.key, put)
  self:remove_all(removed)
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

-- Gives the values without keeping them for `get`.
function Buffer:fetch(fields)
  local values = #fields > 0 and redis.call('HMGET', self.key, unpack(fields)) or {}
  local pending = self.pending
  for index = 1, pending and #fields or 0 do
    if pending[fields[index]] ~= nil then values[index] = pending[fields[index]] end
  end
  return values
end

function Buffer:prefetch(fields)
  local stored, values = self.stored, self:fetch(fields)
  for index = 1, #fields do stored[fields[index]] = values[index] end
  return values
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
