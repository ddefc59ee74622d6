-- The places of the messages with a key. Most keys have one, which a hash holds more cheaply than
-- the sorted set that holds those of the others.

local place = require('place')
local shard = require('shard')

local CROWDED = '*'

local key_index = {}
local keys, crowds, thinned = shard.keys, shard.crowds, {}

function key_index.add(key, at)
  local known = keys:get(key)
  if not known then return keys:set(key, at) end
  local prefix = place.of_key(key)
  if known ~= CROWDED then
    crowds:add(prefix .. known)
    keys:set(key, CROWDED)
  end
  crowds:add(prefix .. at)
end

function key_index.add_all(list, places)
  local known, pending = keys:fetch(list), keys:changes()
  for index = 1, #list do
    local key = list[index]
    if known[index] or pending[key] ~= nil then
      keys.stored[key] = known[index]
      key_index.add(key, places[index])
    else
      pending[key] = places[index]
    end
  end
end

function key_index.remove(key, at)
  if keys:get(key) ~= CROWDED then return keys:set(key, false) end
  local prefix = place.of_key(key)
  crowds:set(prefix .. at, false)
  thinned[key] = prefix
end

function key_index.range(key, from, to, limit)
  local known = keys:get(key)
  if known ~= CROWDED then
    return known and not place.precedes(known, from) and place.precedes(known, to) and { known }
      or {}
  end
  local prefix = place.of_key(key)
  local places = crowds:range(prefix .. from, prefix .. to, limit)
  for index, member in ipairs(places) do places[index] = member:sub(#prefix + 1) end
  return places
end

table.insert(shard.savers, function()
  for key, prefix in pairs(thinned) do
    if crowds:size(prefix, prefix .. place.PAST_LAST) == 0 then keys:set(key, false) end
  end
end)

return key_index
