-- When a group may next be handed something.

local groups = require('group')
local open = require('open')
local position = require('position')
local shard = require('shard')

local ready = {}

-- The due positions from the group's cursor on.
function ready.ahead(group, limit)
  return shard.timeline:range(group.cursor, shard.frontier(), limit)
end

-- How many due messages the cursor has yet to take up. A replay passes dead and discarded letters.
function ready.count_ahead(group)
  local count = shard.timeline:size(group.cursor, shard.frontier())
  if groups.is_replaying(group) then
    for _, stage in ipairs({ open.DEAD, open.DONE }) do
      local start, to = open.queue(group, stage)
      count = count - shard.queues:size(start .. group.cursor, to)
    end
  end
  return math.max(count, 0)
end

-- It may be early. `false` means only after a wake.
function ready.next_at(group)
  local first = shard.timeline:range(group.cursor, position.PAST_LAST, 1)[1]
  local at = math.min(
    first and (shard.is_due(first) and shard.now or position.due_time(first)) or math.huge,
    open.first_time(group, open.REPEAT) or math.huge,
    group.leased > 0 and open.first_time(group, open.LEASED) or math.huge,
    groups.uses_lanes(group) and require('lanes').next_at(group) or math.huge
  )
  return at < math.huge and shard.for_nodes(at)
end

return ready
