-- Lists records in line order from a place on, each with whether it is due. `state` and `until_at`
-- only narrow the range: the caller filters.

local key_index = require('key_index')
local page = require('page')
local place = require('place')
local serve = require('serve')
local shard = require('shard')

return serve(function(from, limit, room, state, until_at, has_key, key)
  local to = place.PAST_LAST
  -- A message may join the line after its due time, but only up to the watermark.
  if until_at ~= '' then to = place.at(math.max(until_at, shard.meta.watermark + 1)) end
  if state == 'due' then to = shard.frontier() end
  if state == 'scheduled' then from = place.later(from, shard.frontier()) end
  local places = has_key == '1' and key_index.range(key, from, to, limit)
    or shard.line:range(from, to, limit)
  return page(places, limit, room, function(message)
    return { message.text, shard.is_due(message.place) }
  end)
end)
