-- Waking the polls that would sleep past a message that is added or moved.

local position = require('position')
local shard = require('shard')

local watch = {}
local earliest_due = math.huge

-- Call this before adding or moving messages.
function watch.begin()
  local frontier = shard.frontier()
  local first = shard.timeline:range(frontier, position.PAST_LAST, 1)[1]
  -- A group that starts in the future sleeps through the first scheduled message.
  local polls_wake_at = first and not position.precedes(frontier, shard.meta.latest_start)
    and position.due_time(first) or math.huge
  table.insert(shard.savers, function()
    if earliest_due < polls_wake_at then shard.wake(math.max(earliest_due, shard.now)) end
  end)
end

function watch.note_due(due_at)
  if due_at < earliest_due then earliest_due = due_at end
end

return watch
