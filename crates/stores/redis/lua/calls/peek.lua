-- Shows what a receive would come to first, so that a node can choose among shards.
--
-- Gives when to ask again, the number of leases, whether there is a rate, the ready repeats as time
-- and position, the due positions, and the size of the first of all these.

local groups = require('group')
local open = require('open')
local position = require('position')
local ready = require('ready')
local record = require('record')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, max)
  if group.is_paused then return { false, 0, false, {}, {}, 0 } end
  local next_at = ready.next_at(group)
  if not next_at or next_at > shard.for_nodes(shard.now) then
    return { next_at, group.leased, false, {}, {}, 0 }
  end
  local repeats = open.list(group, open.REPEAT, max, shard.now)
  for index, entry in ipairs(repeats) do repeats[index] = entry:sub(#group.prefix + 2) end
  local has_rate = groups.rules(group).rate ~= nil
  local positions = ready.ahead(group, max)
  local first = repeats[1] or positions[1]
  local message = first and record.load(position.serial(first))
  return { next_at, group.leased, has_rate, repeats, positions, message and message.size or 0 }
end)
