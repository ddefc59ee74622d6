-- Draws on the rate of a sharded group, which its first shard keeps. A negative number gives back.
--
-- Gives how many messages may go out, and when the next may.

local groups = require('group')
local ready = require('ready')
local serve_group = require('serve_group')

return serve_group(function(group, wanted)
  if not groups.rules(group).rate then return { tonumber(wanted), 0 } end
  local allowance, next_at = ready.allowance(group)
  local granted = math.min(wanted, allowance)
  ready.spend(group, granted)
  return { granted, next_at }
end)
