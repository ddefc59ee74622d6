-- Lists records in timeline order from a position on, each with whether it is due. `state` and
-- `until_at` only narrow the range: the caller filters.

local key_index = require('key_index')
local page = require('page')
local position = require('position')
local serve = require('serve')
local shard = require('shard')

return serve(function(from, limit, room, state, until_at, has_key, key)
  local to = position.PAST_LAST
  -- A message may join the timeline after its due time, but only up to the watermark.
  if until_at ~= '' then to = position.at(math.max(until_at, shard.meta.watermark + 1)) end
  if tonumber(state) == rust.MessageState.Due then to = shard.frontier() end
  if tonumber(state) == rust.MessageState.Scheduled then
    from = position.later(from, shard.frontier())
  end
  local positions = has_key == '1' and key_index.range(key, from, to, limit)
    or shard.timeline:range(from, to, limit)
  return page(positions, limit, room, function(message)
    return { message.text, shard.is_due(message.position) }
  end)
end)
