-- When a group may next be handed something, and its rate.

local groups = require('group')
local open = require('open')
local position = require('position')
local shard = require('shard')

local ready = {}

-- The due positions from the group's cursor on.
function ready.ahead(group, limit)
  return shard.timeline:range(group.cursor, shard.frontier(), limit)
end

-- It may be early. `false` means only after a wake.
function ready.next_at(group)
  local first = shard.timeline:range(group.cursor, position.PAST_LAST, 1)[1]
  local at = math.min(
    first and (shard.is_due(first) and shard.now or position.due_time(first)) or math.huge,
    open.first_time(group, open.REPEAT) or math.huge,
    group.leased > 0 and open.first_time(group, open.LEASED) or math.huge
  )
  return at < math.huge and shard.for_nodes(at)
end

-- How many messages the rate lets out now, and when it next lets out one. See `RateLimiter`.
function ready.allowance(group)
  local rate, now = groups.rules(group).rate, shard.now + shard.micros / 1000
  group.is_changed = group.is_changed or now < group.filled_at - 1
  local elapsed_seconds = math.max(now - group.filled_at, 0) / 1000
  group.tokens = math.min(group.tokens + elapsed_seconds * rate, 1 + rate * rust.RATE_SAVED_SECONDS)
  -- Readings from two nodes may be out of order, and must not count the same time twice.
  if now > group.filled_at or now < group.filled_at - 1 then group.filled_at = now end
  local wait_ms = math.ceil((1 - group.tokens) / rate * 1000)
  return math.floor(group.tokens), shard.for_nodes(shard.after(wait_ms))
end

function ready.spend(group, messages)
  if messages ~= 0 then group.tokens, group.is_changed = group.tokens - messages, true end
end

return ready
