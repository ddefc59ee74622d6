-- Lists the records that a filter takes, in timeline order from a position on, each with whether it
-- is due.

local key_index = require('key_index')
local page = require('page')
local position = require('position')
local serve = require('serve')
local shard = require('shard')

return serve(function(from, reach, limit, room, filter)
  filter = cjson.decode(filter)
  local to, until_at = position.PAST_LAST, filter['until']
  -- A message may join the timeline after its due time, but only up to the watermark.
  if until_at then to = position.at(math.max(until_at, shard.meta.watermark + 1)) end
  if filter.state == rust.MessageState.Due then to = shard.frontier() end
  if filter.state == rust.MessageState.Scheduled then
    from = position.later(from, shard.frontier())
  end
  local wants_cancelled = filter.state == rust.MessageState.Cancelled
  local positions = filter.key and key_index.range(filter.key, from, to, reach)
    or shard.timeline:range(from, to, reach)
  return page.list(positions, page.bounds(reach, limit, room), function(message)
    local is_taken = page.has_labels(message, filter)
      and message.due_at >= (filter.from or -math.huge) and message.due_at < (until_at or math.huge)
      and (not filter.state or message.is_cancelled == wants_cancelled)
    if is_taken then return shard.is_due(message.position) end
  end)
end)
