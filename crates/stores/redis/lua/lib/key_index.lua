-- The positions of the messages with a key. Most keys have one, which a hash holds more cheaply
-- than the sorted set that holds those of the others.
--
-- Once `keep` or `replace` meets a key with many, that set also lists them by tag.

local position = require('position')
local record = require('record')
local shard = require('shard')

local CROWDED, LISTED_BY_TAG = '*', '+'
-- Up to this many messages of a key are simply read to find those with a tag.
local FEW = 32
local STEP = 500

local key_index = {}
local keys, crowds, shrunk = shard.keys, shard.crowds, {}

local function is_crowd(known)
  return known == CROWDED or known == LISTED_BY_TAG
end

local function tag_prefix(message)
  local tag = message.tag and position.of_key(message.tag) or '\255'
  return '\255' .. position.of_key(message.key) .. tag
end

-- Holds the position from which the key's messages are yet to be listed by tag.
local function unlisted_field(key)
  return 't' .. key
end

local function list_by_tag(message)
  if not message or message.is_cancelled then return end
  crowds:add(tag_prefix(message) .. message.position)
end

local function positions_under(prefix, from, to, limit)
  local positions = crowds:range(prefix .. from, prefix .. to, limit)
  for index, member in ipairs(positions) do positions[index] = member:sub(#prefix + 1) end
  return positions
end

-- The message's record must be stored first.
function key_index.add(key, at)
  local known = keys:get(key)
  if not known then return keys:set(key, at) end
  local prefix = position.of_key(key)
  if known == LISTED_BY_TAG then
    list_by_tag(record.load(position.serial(at)))
  elseif known ~= CROWDED then
    crowds:add(prefix .. known)
    keys:set(key, CROWDED)
  end
  crowds:add(prefix .. at)
end

function key_index.remove(message)
  local key = message.key
  local known = keys:get(key)
  if not is_crowd(known) then return keys:set(key, false) end
  local prefix = position.of_key(key)
  crowds:set(prefix .. message.position, false)
  if known == LISTED_BY_TAG then crowds:set(tag_prefix(message) .. message.position, false) end
  shrunk[key] = prefix
end

-- The position of the key's message, if it has exactly one.
function key_index.only(key)
  local known = keys:get(key)
  return not is_crowd(known) and known
end

function key_index.is_listed_by_tag(key)
  return keys:get(key) == LISTED_BY_TAG
end

function key_index.range(key, from, to, limit)
  local known = keys:get(key)
  if is_crowd(known) then return positions_under(position.of_key(key), from, to, limit) end
  local is_within = known and not position.precedes(known, from) and position.precedes(known, to)
  return is_within and { known } or {}
end

-- Returns false if it takes another call.
local function finish_listing(key)
  local field, step = unlisted_field(key), shard.step(STEP)
  local from = shard.state:get(field)
  while from do
    local positions = key_index.range(key, from, position.PAST_LAST, step)
    for _, serial in ipairs(record.prefetch(positions)) do list_by_tag(record.load(serial)) end
    from = #positions == step and position.after(positions[step])
    shard.state:set(field, from)
    if from and shard.must_stop() then return false end
  end
  return true
end

-- Gives the scheduled messages with the key and the tag of `message`, in timeline order, and
-- whether there may be more beyond `limit`. Gives nothing if it takes another call to find them.
function key_index.twins(message, limit)
  local key, frontier, twins = message.key, shard.frontier(), {}
  if keys:get(key) ~= LISTED_BY_TAG then
    local few = shard.step(FEW)
    local positions = key_index.range(key, frontier, position.PAST_LAST, few + 1)
    if #positions <= few then
      for _, at in ipairs(positions) do
        local twin = record.load(position.serial(at))
        if twin and not twin.is_cancelled and twin.tag == message.tag then
          twins[#twins + 1] = twin
        end
      end
      return twins, false
    end
    keys:set(key, LISTED_BY_TAG)
    shard.state:set(unlisted_field(key), frontier)
  end
  if not finish_listing(key) then return nil end
  local prefix = tag_prefix(message)
  local positions = positions_under(prefix, frontier, position.PAST_LAST, limit + 1)
  local has_more = #positions > limit
  positions[limit + 1] = nil
  for index, serial in ipairs(record.prefetch(positions)) do
    local twin = record.load(serial)
    if twin then twins[#twins + 1] = twin else crowds:set(prefix .. positions[index], false) end
  end
  return twins, has_more
end

table.insert(shard.savers, function()
  for key, prefix in pairs(shrunk) do
    if crowds:size(prefix, prefix .. position.PAST_LAST) == 0 then
      if keys:get(key) == LISTED_BY_TAG then shard.state:set(unlisted_field(key), false) end
      keys:set(key, false)
    end
  end
end)

return key_index
