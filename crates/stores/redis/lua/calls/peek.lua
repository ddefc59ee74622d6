-- Shows what a receive would come to first, so that a node can choose among shards.
--
-- Gives when to ask again, the number of leases, whether there is a rate, the ready repeats as time
-- and place, and the due places.

local groups = require('group')
local open = require('open')
local ready = require('ready')
local serve_group = require('serve_group')
local shard = require('shard')

return serve_group(function(group, max)
  if group.is_paused then return { false, 0, false, {}, {} } end
  local next_at = ready.next_at(group)
  if not next_at or next_at > shard.for_nodes(shard.now) then
    return { next_at, group.leased, false, {}, {} }
  end
  local repeats = open.list(group, open.REPEAT, max, shard.now)
  for index, entry in ipairs(repeats) do repeats[index] = entry:sub(#group.prefix + 2) end
  local has_rate = groups.rules(group).rate ~= nil
  return { next_at, group.leased, has_rate, repeats, ready.ahead(group, max) }
end)
