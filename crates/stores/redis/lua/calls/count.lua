-- Gives the number of scheduled messages, and for the named group or else for each its name and its
-- ready, leased, retrying and dead messages, and its lag.

local catch_up = require('catch_up')
local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve = require('serve')
local shard = require('shard')

local function ready_since(at)
  if position.time(at) <= shard.now then return position.time(at) end
  -- The clock was put back, so the position lies ahead of it.
  local message = record.load(position.serial(at))
  if not message then return shard.now end
  return math.max(message.due_at, message.created_at)
end

local function oldest_sorted(group)
  local first = open.list(group, open.SORTED, 1)[1]
  return math.min(first and ready_since(first:sub(#group.prefix + 2)) or shard.now,
    open.first_time(group, open.SORTED_REPEAT) or shard.now)
end

local function count(group)
  local now, queues, ahead = shard.now, shard.queues, ready.count_ahead(group)
  local repeats = queues:size(open.queue(group, open.REPEAT))
  local ready_again = repeats > 0 and queues:size(open.queue(group, open.REPEAT, now)) or 0
  local oldest = math.min(
    now,
    ahead > 0 and ready_since(ready.ahead(group, 1)[1]) or now,
    group.sorted > 0 and oldest_sorted(group) or now,
    ready_again > 0 and open.first_time(group, open.REPEAT) or now
  )
  return {
    group.name, ahead + ready_again + group.behind + group.sorted, group.leased,
    repeats - ready_again, queues:size(open.queue(group, open.DEAD)), now - oldest,
  }
end

return serve(function(name)
  local chosen, counts = name and { groups.load(name) or nil } or groups.load_all(), {}
  for index, group in ipairs(chosen) do
    if not catch_up.group(group) then return nil, 'again' end
    counts[index] = count(group)
  end
  return { shard.timeline:size(shard.frontier(), position.PAST_LAST), counts }
end)
